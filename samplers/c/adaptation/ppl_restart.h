/* Whether a chain starts again, at the end of a window. It goes by the chain's own counts. */
#ifndef PPL_RESTART_H
#define PPL_RESTART_H

#include "adaptation/ppl_start.h"

PPL_INLINE double ppl_latest_logp(const ppl_chain *chain) {
  const ppl_int rows = chain->state.window_rows;
  return rows ? chain->vectors.window_logps[rows - 1] : -PPL_INF;
}

PPL_INLINE int ppl_is_below_origin(const ppl_chain *chain) {
  return ppl_latest_logp(chain) < chain->state.origin_logp - ppl_logp_margin(&chain->plan);
}

/* Whether some coordinate has one value in this window and the one before. It would keep it for
 * good, since a scale is only ever refitted to movement. */
PPL_INLINE int ppl_is_frozen(const ppl_chain *chain) {
  const ppl_int width = chain->plan.width, rows = chain->state.window_rows;
  const double *positions = chain->vectors.window_positions;
  if (rows < 2) return !rows;
  for (ppl_int i = 0; i < chain->plan.dimension; i++) {
    ppl_int row = 1;
    while (row < rows && positions[row * width + i] == positions[i]) row++;
    if (row == rows) return 1;
  }
  return 0;
}

PPL_INLINE int ppl_is_stuck(const ppl_chain *chain) {
  const ppl_state *state = &chain->state;
  if (ppl_since_start(state) < PPL_STUCK_LENGTH) return 0;
  int never_arrives =
      ppl_since_start(state) > PPL_LONGEST_TRANSIENT && ppl_age(state) < PPL_STILL_TRANSIENT;
  return ppl_is_frozen(chain) || (never_arrives && ppl_is_below_origin(chain));
}

/* A start can lie in the basin of a mode with next to no mass, which the chain would never leave.
 * So it sets out from several starts in turn, and returns to the best if that led much higher than
 * the last. Modes of like height are left for the diagnostics to find. */
PPL_INLINE void ppl_compare_starts(ppl_chain *chain) {
  const ppl_plan *plan = &chain->plan;
  const ppl_vectors *vectors = &chain->vectors;
  ppl_state *state = &chain->state;
  const double logp = ppl_latest_logp(chain), margin = ppl_logp_margin(plan);
  const double lead = plan->trials > 2 ? PPL_SEARCH_MARGIN + (double)plan->dimension : margin;
  if (state->starts < plan->trials) {
    if (state->starts == 1 || logp > state->trial_logp) {
      ppl_copy(vectors->trial_position, vectors->position, plan->width);
      state->trial_logp = logp;
    }
    state->next_start = PPL_START_NEAR_ORIGIN;
    if (state->starts + 1 == plan->trials && state->trial_logp < state->origin_logp - margin)
      state->reach *= PPL_STUCK_NARROWING;
  } else if (state->starts == plan->trials && state->trial_logp > logp + lead) {
    ppl_copy(vectors->position, vectors->trial_position, plan->width);
    state->next_start = PPL_START_AT_POSITION;
  }
}

PPL_INLINE int ppl_starts_again(ppl_chain *chain) {
  const ppl_plan *plan = &chain->plan;
  ppl_state *state = &chain->state;
  int ends_trial = state->window_start - state->last_start < PPL_TRIAL_LENGTH &&
                   ppl_since_start(state) >= PPL_TRIAL_LENGTH;
  int has_time = PPL_RESTART_ONE_IN * (state->warmup_length - state->tuned) >= state->warmup_length;
  if (ends_trial) {
    if (plan->trials > 1) ppl_compare_starts(chain);
  } else if (has_time && state->starts < plan->trials + PPL_MOST_RESTARTS && ppl_is_stuck(chain)) {
    state->next_start = PPL_START_NEAR_ORIGIN;
    state->reach *= PPL_STUCK_NARROWING;
  }
  return state->next_start != PPL_NO_NEW_START;
}

#endif
