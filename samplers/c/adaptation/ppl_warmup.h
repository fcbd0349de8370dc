/* What warm-up does after every transition. What it does after a window is in refit.c. */
#ifndef PPL_WARMUP_H
#define PPL_WARMUP_H

#include "adaptation/ppl_step_size.h"

PPL_INLINE int ppl_depth_limit(const ppl_chain *chain) {
  const ppl_plan *plan = &chain->plan;
  if (!chain->state.window_end) return (int)plan->max_depth;
  const ppl_int haste = ppl_imaximum(PPL_USUAL_WARMUP / plan->longest_warmup, 1);
  const ppl_int progress = ppl_since_start(&chain->state) * haste;
  ppl_int limit = PPL_FIRST_DEPTH;
  for (ppl_int next = PPL_FIRST_DEPTH_LENGTH; next <= progress; next *= 2) limit++;
  if (progress < PPL_EARLY_LENGTH) limit = ppl_iminimum(limit, plan->early_max_depth);
  return (int)ppl_iminimum(limit, plan->max_depth);
}

PPL_INLINE ppl_limits ppl_limits_now(const ppl_chain *chain) {
  const ppl_state *state = &chain->state;
  /* In a transient, large energy errors are the rule and do no harm. */
  const int has_arrived = ppl_age(state) >= PPL_RECENTLY_TRANSIENT || !ppl_is_tuning(chain);
  const int has_scales = ppl_since_start(state) >= PPL_LEAST_TIME_LENGTH;
  const int has_least_time = has_scales && !state->stride_time && !chain->plan.is_textbook;
  return PPL_STRUCT(ppl_limits){ppl_depth_limit(chain),
                                chain->plan.adapts_path && has_arrived,
                                has_least_time * PPL_HALF_CYCLE};
}

/* A chain in its transient ends a transition with a speed that equilibrium never gives. */
PPL_INLINE void ppl_note_transient(ppl_chain *chain) {
  const ppl_tree *tree = &chain->tree;
  double kinetic_energy = tree->energies[tree->choice] + tree->logps[tree->choice];
  if (kinetic_energy > (double)chain->plan.dimension + PPL_KINETIC_MARGIN)
    chain->state.last_transient = chain->state.tuned;
}

PPL_INLINE void ppl_store_in_window(ppl_chain *chain) {
  ppl_state *state = &chain->state;
  const ppl_vectors *vectors = &chain->vectors;
  const ppl_int width = chain->plan.width, row = state->window_rows;
  int choice = chain->tree.choice;
  if (!chain->tree.has_moved || state->tuned % state->window_thinning) return;
  if (row == chain->plan.window_room) return;
  ppl_copy(vectors->window_positions + row * width, vectors->position, width);
  ppl_copy(vectors->window_gradients + row * width, ppl_point(chain, choice, PPL_GRADIENT), width);
  ppl_store(vectors->window_logps + row, chain->tree.logps[choice]);
  state->window_rows++;
}

/* A chain can settle on a plateau, and find the way down from it only once its metric is final. */
PPL_INLINE void ppl_reopen_after_transient(ppl_chain *chain) {
  ppl_state *state = &chain->state;
  int has_time = 100 * state->tuned < PPL_REOPEN_PERCENT * chain->plan.longest_warmup;
  if (ppl_age(state) || !chain->plan.ends_warmup_early || !has_time) return;
  state->warmup_length = chain->plan.longest_warmup;
  state->window_start = state->tuned;
  state->window_end = state->tuned + PPL_REOPENED_WINDOW;
  state->window_thinning = 1;
  state->gradients_before_window = state->gradients;
  state->step_size_updates = 0;
  state->stride_time = 0;
  state->repeats = 1;
}

PPL_INLINE void ppl_adapt(ppl_chain *chain) {
  chain->state.jumps += chain->tree.has_jumped;
  chain->state.walls += chain->tree.has_exited;
  ppl_note_transient(chain);
  if (chain->plan.adapts_step_size) ppl_tune_step_size(chain);
  if (chain->state.window_end) ppl_store_in_window(chain);
  else ppl_reopen_after_transient(chain);
}

/* A first mass matrix from the gradient at the start (Seyboldt, Carlson and Carpenter 2026). */
PPL_INLINE void ppl_begin_warmup(ppl_chain *chain) {
  const ppl_plan *plan = &chain->plan;
  ppl_state *state = &chain->state;
  state->starts++;
  state->next_start = PPL_NO_NEW_START;
  state->last_start = state->last_transient = state->window_start = state->tuned;
  state->step_size = plan->first_step_size;
  state->stride_time = 0;
  state->repeats = 1;
  state->step_size_updates = state->rank = state->is_dense = state->jumps = state->walls = 0;
  state->window_end =
      plan->longest_warmup >= PPL_SHORTEST_WARMUP ? state->tuned + PPL_SHORTEST_WINDOW : 0;
  state->window_thinning = 1;
  state->window_rows = state->window_older_rows = 0;
  state->gradients_before_window = state->gradients;
  PPL_EACH_BLOCK(i, plan->width) {
    ppl_vd steepness = ppl_vabs(ppl_vload(chain->vectors.gradient + i)), one = ppl_vsplat(1);
    ppl_vd scale = state->window_end ? 1 / ppl_vsqrt(ppl_vat_least(steepness, one)) : one;
    scale = ppl_vat_least(scale, ppl_vabs(ppl_vload(chain->vectors.position + i)) * PPL_RESOLUTION);
    ppl_vb is_real = ppl_vbfirst(plan->dimension - i);
    ppl_vstore(chain->vectors.scale + i, ppl_vselect(is_real, scale, ppl_vsplat(0)));
  }
}

#endif
