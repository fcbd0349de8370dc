/* What warm-up does after every transition. What it does after a window is in refit.c. */
#ifndef PPL_WARMUP_H
#define PPL_WARMUP_H

#include "ppl_trajectory.h"

/* Until there is a metric, long trajectories cost much and teach no more than short ones. The
 * limit rises by one as the transitions double, and sooner where warm-up is short. */
PPL_INLINE int ppl_depth_limit(const ppl_chain *chain) {
  const ppl_plan *plan = &chain->plan;
  if (!chain->state.window_end) return (int)plan->max_depth;
  ppl_int progress = ppl_since_start(&chain->state) * ppl_imaximum(500 / plan->longest_warmup, 1);
  ppl_int limit = 3;
  for (ppl_int next = 10; next <= progress; next *= 2) limit++;
  if (progress < 200) limit = ppl_iminimum(limit, plan->early_max_depth);
  return (int)ppl_iminimum(limit, plan->max_depth);
}

/* A chain still on its way down ends a transition with a speed that equilibrium never gives. */
PPL_INLINE void ppl_note_fall(ppl_chain *chain) {
  const ppl_tree *tree = &chain->tree;
  double kinetic_energy = tree->energies[tree->choice] + tree->logps[tree->choice];
  if (kinetic_energy > (double)chain->plan.dimension + 20)
    chain->state.last_fall = chain->state.tuned;
}

/* Large energy errors come before divergences and are less rare, so warm-up can count them. Each
 * makes the chain more cautious, and a long calm undoes that. Returns the change. */
PPL_INLINE double ppl_update_caution(ppl_chain *chain) {
  ppl_state *state = &chain->state;
  int hit_wall = chain->tree.logps[chain->tree.newest] == -PPL_INF; /* as any step size would */
  if (state->step_size_updates < 8 || hit_wall || chain->tree.has_jumped) return 0;
  double large = ppl_maximum(15 * (1 - chain->plan.target_accept), 3), before = state->caution;
  state->caution += 0.15 * ((chain->tree.worst_error > large) + 2 * chain->tree.diverged - 0.002);
  state->caution = ppl_minimum(ppl_maximum(state->caution, 0), 3);
  return state->caution - before;
}

/* Robbins and Monro's method on the log step size, with the slope that comes from rejection
 * growing as the step's square. */
PPL_INLINE void ppl_tune_step_size(ppl_chain *chain) {
  ppl_state *state = &chain->state;
  const ppl_tree *tree = &chain->tree;
  double rejection = tree->rejection_sum / ppl_proposal_count(chain);
  /* In a fall, errors that lose energy are large and harmless. */
  if (ppl_age(state) < 3) rejection = 1 - tree->acceptance_sum / ppl_proposal_count(chain);
  double change = -0.5 * ppl_update_caution(chain);
  /* Dual averaging, from which users know their targets, also ends with less than it allows. */
  double allowed = 0.7 * (1 - chain->plan.target_accept) * ppl_exp(-state->caution);
  change += 1.5 / (double)(state->step_size_updates++ + 2) * (1 - rejection / allowed);
  if (state->step_size_updates < 4 && (rejection < 0.01 * allowed || rejection > 0.99))
    state->step_size_updates = 0; /* still far off, so keep taking long strides */
  state->step_size *= ppl_exp(ppl_maximum(change, -1.5));
  state->step_size = ppl_minimum(ppl_maximum(state->step_size, 1e-100), 1e100);
}

PPL_INLINE void ppl_store_in_window(ppl_chain *chain) {
  ppl_state *state = &chain->state;
  const ppl_vectors *vectors = &chain->vectors;
  const ppl_int width = chain->plan.width, row = state->window_rows;
  int choice = chain->tree.choice;
  if (chain->tree.indices[choice] == 0 || state->tuned % state->window_stride) return;
  if (row == chain->plan.window_capacity) return;
  ppl_copy(vectors->window_positions + row * width, vectors->position, width);
  ppl_copy(vectors->window_gradients + row * width, ppl_point(chain, choice, PPL_GRADIENT), width);
  ppl_store(vectors->window_logps + row, chain->tree.logps[choice]);
  state->window_rows++;
}

/* A chain can settle on a plateau, and find the way down from it only once its metric is final. */
PPL_INLINE void ppl_reopen_after_fall(ppl_chain *chain) {
  ppl_state *state = &chain->state;
  int has_time = 4 * state->tuned < 3 * chain->plan.longest_warmup;
  if (ppl_age(state) || !chain->plan.ends_warmup_early || !has_time) return;
  state->warmup_length = chain->plan.longest_warmup;
  state->window_start = state->tuned;
  state->window_end = state->tuned + 10;
  state->window_stride = 1;
  state->gradients_before_window = state->gradients;
  state->step_size_updates = 0;
}

/* A first metric from the gradient at the start (Seyboldt, Carlson and Carpenter 2026). */
PPL_INLINE void ppl_begin_warmup(ppl_chain *chain) {
  const ppl_plan *plan = &chain->plan;
  ppl_state *state = &chain->state;
  state->starts++;
  state->next_start = PPL_NO_NEW_START;
  state->last_start = state->last_fall = state->window_start = state->tuned;
  state->step_size = plan->first_step_size;
  state->caution = state->least_time = 0;
  state->step_size_updates = state->rank = state->is_dense = state->jumps = 0;
  state->window_end = plan->longest_warmup >= 10 ? state->tuned + 3 : 0;
  state->window_stride = 1;
  state->window_rows = state->window_older_rows = 0;
  state->gradients_before_window = state->gradients;
  PPL_EACH_BLOCK(i, plan->width) {
    ppl_vd steepness = ppl_vabs(ppl_vload(chain->vectors.gradient + i)), one = ppl_vsplat(1);
    ppl_vd scale = state->window_end ? 1 / ppl_vsqrt(ppl_vat_least(steepness, one)) : one;
    /* A step that is lost in rounding would teach nothing. */
    scale = ppl_vat_least(scale, ppl_vabs(ppl_vload(chain->vectors.position + i)) * 1e-12);
    ppl_vb is_real = ppl_vbfirst(plan->dimension - i);
    ppl_vstore(chain->vectors.scale + i, ppl_vselect(is_real, scale, ppl_vsplat(0)));
  }
}

#endif
