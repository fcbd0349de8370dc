/* What warm-up does after every transition. What it does after a window is in refit.c. */
#ifndef PPL_WARMUP_H
#define PPL_WARMUP_H

#include "ppl_trajectory.h"

/* Until there is a metric, long trajectories cost much and teach no more than short ones. The
 * limit rises by one as the transitions double, and sooner where warm-up is short. */
PPL_INLINE int ppl_depth_limit(const ppl_chain *chain) {
  const ppl_plan *plan = &chain->plan;
  if (!chain->state.window_end) return (int)plan->max_depth;
  ppl_int age = chain->state.tuned * ppl_imaximum(500 / plan->longest_warmup, 1);
  ppl_int limit = (ppl_int)KNOB(6);
  for (ppl_int next = 10; next <= age; next *= 2) limit++;
  if (age < 200) limit = ppl_iminimum(limit, plan->early_max_depth);
  return (int)ppl_iminimum(limit, plan->max_depth);
}

/* A chain still on its way down ends a transition with a speed that equilibrium never gives. */
PPL_INLINE void ppl_note_fall(ppl_chain *chain) {
  const ppl_tree *tree = &chain->tree;
  double kinetic_energy = tree->energies[tree->choice] + tree->logps[tree->choice];
  if (kinetic_energy > (double)chain->plan.dimension + 20) chain->state.last_fall = chain->state.tuned;
}

/* Robbins and Monro's method on the log step size. Rejection grows as the step's square, which
 * gives the slope. */
PPL_INLINE void ppl_tune_step_size(ppl_chain *chain) {
  ppl_state *state = &chain->state;
  const ppl_tree *tree = &chain->tree;
  double excess = tree->rejection_sum / ppl_proposal_count(chain) / (1 - chain->plan.target_accept);
  if (state->tuned - state->last_fall < 3)
    excess = (1 - tree->acceptance_sum / ppl_proposal_count(chain)) / (1 - chain->plan.target_accept);
  excess *= KNOB(7);
  /* Once the chain has arrived, a divergence says more than its one rejected step. */
  if (tree->diverged && state->tuned - state->last_fall > 30) excess += KNOB(8);
  double gain = KNOB(9) / (double)(state->step_size_updates++ + 2);
  double change = ppl_maximum(gain * (1 - excess), -1.5);
  /* Far from the target the slope says little: keep the gain high. */
  if (state->step_size_updates < 4 && (excess < 0.01 || tree->rejection_sum > 0.99 * ppl_proposal_count(chain)))
    state->step_size_updates = 0;
  state->step_size = ppl_minimum(ppl_maximum(state->step_size * ppl_exp(change), 1e-100), 1e100);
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
  vectors->window_logps[row] = chain->tree.logps[choice];
  state->window_rows++;
}

/* A first metric from the gradient at the start (Seyboldt, Carlson and Carpenter 2026). */
PPL_INLINE void ppl_begin_warmup(ppl_chain *chain) {
  const ppl_plan *plan = &chain->plan;
  ppl_state *state = &chain->state;
  state->step_size = plan->first_step_size;
  state->window_end = plan->longest_warmup >= 10 ? 3 : 0;
  state->window_stride = 1;
  PPL_EACH_BLOCK(i, plan->width) {
    ppl_vd steepness = ppl_vabs(ppl_vload(chain->vectors.gradient + i)), one = ppl_vsplat(1);
    ppl_vd scale = state->window_end ? 1 / ppl_vsqrt(ppl_vat_least(steepness, one)) : one;
    ppl_vb is_real = ppl_vbfirst(plan->dimension - i);
    ppl_vstore(chain->vectors.scale + i, ppl_vselect(is_real, scale, ppl_vsplat(0)));
  }
}

#endif
