/* Adapting the step size to the rejection rate. */
#ifndef PPL_STEP_SIZE_H
#define PPL_STEP_SIZE_H

#include "transition/ppl_trajectory.h"

/* Jumps matter only once they have made the steps shrink. */
PPL_INLINE int ppl_looks_for_jumps(const ppl_chain *chain) {
  const int is_short = chain->state.step_size <= PPL_SHORT_STEP;
  return is_short && ppl_is_tuning(chain) && !chain->plan.max_steps;
}

/* The weight by which warm-up judges the newest point. No step size mends a jump, so it counts
 * against the leapfrog step that crosses it and not against those that follow: else steps would
 * shrink until no trajectory reached it. */
PPL_INLINE double ppl_weight_for_tuning(ppl_chain *chain, double weight) {
  ppl_tree *tree = &chain->tree;
  const double jump = tree->leaf.jump;
  if (tree->diverged || !tree->leaf.is_reversible) return weight;
  tree->jumps[tree->is_forward] += jump;
  tree->has_jumped |= jump != 0;
  if (!tree->has_jumped) return weight;
  const double error = tree->energies[tree->newest] - tree->first_energy;
  const int is_charged = jump != 0 && tree->leaf_steps == 1;
  return ppl_exp(-ppl_abs(is_charged ? jump : error + tree->jumps[tree->is_forward]));
}

/* At equilibrium this has the mean of 1 - acceptance, with less noise. Steps that had to be halved
 * count as rejected, since they cost as much. */
PPL_INLINE void ppl_count_rejection(ppl_chain *chain, double weight) {
  weight = ppl_weight_for_tuning(chain, weight);
  const int was_halved = chain->tree.leaf.halvings && chain->tree.leaf.jump == 0;
  chain->tree.rejection_sum += was_halved ? 1 : ppl_abs(1 - weight) / (1 + weight);
}

/* Robbins and Monro's method on the log step size. Rejection grows as the step's square. */
PPL_INLINE void ppl_tune_step_size(ppl_chain *chain) {
  ppl_state *state = &chain->state;
  const ppl_tree *tree = &chain->tree;
  double rejection = tree->rejection_sum / (double)tree->proposals;
  if (ppl_age(state) < PPL_JUST_TRANSIENT)
    rejection = 1 - tree->acceptance_sum / (double)tree->proposals;
  double allowed = PPL_REJECTION_SHARE * (1 - chain->plan.target_accept);
  double gain = PPL_STEP_GAIN / (double)(state->step_size_updates++ + PPL_STEP_DELAY);
  double change = gain * (1 - rejection / allowed);
  int is_far_off = rejection < PPL_SEARCH_BELOW * allowed || rejection > PPL_SEARCH_ABOVE;
  if (is_far_off && state->step_size_updates < PPL_SEARCH_UPDATES) state->step_size_updates = 0;
  state->step_size *= ppl_exp(ppl_maximum(change, -PPL_LARGEST_LOG_CUT));
  const double largest = state->stride_time > 0 ? PPL_LARGEST_STAGE : PPL_LARGEST_SCALE;
  state->step_size = ppl_minimum(ppl_maximum(state->step_size, PPL_LEAST_SCALE), largest);
}

#endif
