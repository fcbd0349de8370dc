/* Whether a chain starts again, at the end of a window. It goes by the chain's own counts. */
#ifndef PPL_RESTART_H
#define PPL_RESTART_H

#include "ppl_start.h"

enum {
  PPL_TRIAL_LENGTH = 16, /* transitions from a start, after which it is judged */
  PPL_SHORTEST_WARMUP_WITH_RIVAL = 200,
  PPL_LONGEST_FALL = 100,
  PPL_MOST_STARTS = 8
};
/* A start that came to nothing is followed by one so much nearer the origin. */
#define PPL_NARROWING 0.03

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
  if (ppl_since_start(state) < 2 * PPL_TRIAL_LENGTH) return 0;
  int falls_for_ever = ppl_since_start(state) > PPL_LONGEST_FALL && ppl_age(state) < 10;
  return ppl_is_frozen(chain) || (falls_for_ever && ppl_is_below_origin(chain));
}

/* A start can lie in the basin of a mode with next to no mass, which the chain would never leave.
 * So it falls from two starts in turn, and returns to the first if that led much higher. Modes of
 * like height are left for the diagnostics to find. */
PPL_INLINE void ppl_compare_starts(ppl_chain *chain) {
  const ppl_vectors *vectors = &chain->vectors;
  ppl_state *state = &chain->state;
  const double logp = ppl_latest_logp(chain);
  if (state->starts == 1) {
    ppl_copy(vectors->rival, vectors->position, chain->plan.width);
    state->rival_logp = logp;
    state->next_start = PPL_START_NEAR_ORIGIN;
    if (ppl_is_below_origin(chain)) state->reach *= PPL_NARROWING;
  } else if (state->starts == 2 && state->rival_logp > logp + ppl_logp_margin(&chain->plan)) {
    ppl_copy(vectors->position, vectors->rival, chain->plan.width);
    state->next_start = PPL_START_AT_POSITION;
  }
}

PPL_INLINE int ppl_starts_again(ppl_chain *chain) {
  const ppl_plan *plan = &chain->plan;
  ppl_state *state = &chain->state;
  int ends_trial = state->window_start - state->last_start < PPL_TRIAL_LENGTH &&
                   ppl_since_start(state) >= PPL_TRIAL_LENGTH;
  int has_time = 3 * (state->warmup_length - state->tuned) >= state->warmup_length;
  if (ends_trial) {
    if (!plan->changes_density && plan->longest_warmup >= PPL_SHORTEST_WARMUP_WITH_RIVAL)
      ppl_compare_starts(chain);
  } else if (has_time && state->starts < PPL_MOST_STARTS && ppl_is_stuck(chain)) {
    state->next_start = PPL_START_NEAR_ORIGIN;
    state->reach *= PPL_NARROWING;
  }
  return state->next_start != PPL_NO_NEW_START;
}

#endif
