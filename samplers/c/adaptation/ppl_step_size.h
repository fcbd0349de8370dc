/* Adapting the step size to the rejection rate. */
#ifndef PPL_STEP_SIZE_H
#define PPL_STEP_SIZE_H

#include "transition/ppl_trajectory.h"

/* By how much the log density jumped in the last step, as at a `switch`; or 0. Where it is smooth,
 * the forces at both ends give its change to within half of their difference times the distance. */
PPL_FUNCTION double ppl_jump(const ppl_chain *chain) {
  const ppl_tree *tree = &chain->tree;
  const ppl_int width = chain->plan.width;
  const double *a = ppl_point(chain, tree->previous, 0), *b = ppl_point(chain, tree->newest, 0);
  ppl_vd work = ppl_vsplat(0), distance = work, bend = work;
  PPL_EACH_BLOCK(i, width) {
    ppl_vd move = ppl_vload(b + i) - ppl_vload(a + i);
    ppl_vd before = ppl_vload(a + PPL_FORCE * width + i);
    ppl_vd after = ppl_vload(b + PPL_FORCE * width + i);
    work = ppl_vfma(move, before + after, work);
    distance = ppl_vfma(move, move, distance);
    bend = ppl_vfma(after - before, after - before, bend);
  }
  double change = tree->logps[tree->newest] - tree->logps[tree->previous];
  double rest = change - 0.5 * ppl_vreduce_add(work);
  return rest * rest > ppl_vreduce_add(distance) * ppl_vreduce_add(bend) ? rest : 0;
}

/* The weight by which warm-up judges the newest point. No step size mends a jump, so it counts
 * against the step that crosses it and not against those that follow: else steps would shrink
 * until no trajectory reached it. */
PPL_INLINE double ppl_weight_for_tuning(ppl_chain *chain, double weight) {
  ppl_tree *tree = &chain->tree;
  if (tree->step_size > PPL_SHORT_STEP || tree->diverged || chain->plan.max_steps) return weight;
  const double energy = tree->energies[tree->newest];
  const int is_abrupt = ppl_abs(energy - tree->energies[tree->previous]) > PPL_LEAST_JUMP;
  const double jump = is_abrupt ? ppl_jump(chain) : 0;
  tree->jumps[tree->is_forward] += jump;
  tree->has_jumped |= jump != 0;
  if (!tree->has_jumped) return weight;
  double error = jump != 0 ? jump : energy - tree->first_energy + tree->jumps[tree->is_forward];
  return ppl_exp(-ppl_abs(error));
}

/* At equilibrium this has the mean of 1 - acceptance, with less noise. */
PPL_INLINE void ppl_count_rejection(ppl_chain *chain, double weight) {
  weight = ppl_weight_for_tuning(chain, weight);
  chain->tree.rejection_sum += ppl_abs(1 - weight) / (1 + weight);
}

/* Each large energy error lowers the rejection that is aimed for. Returns the change. */
PPL_INLINE double ppl_update_rejection_cut(ppl_chain *chain) {
  ppl_state *state = &chain->state;
  const ppl_tree *tree = &chain->tree;
  int left_support = tree->logps[tree->newest] == -PPL_INF; /* as any step size would */
  if (state->step_size_updates < PPL_CUT_AFTER_UPDATES || left_support || tree->has_jumped)
    return 0;
  double large = PPL_ERROR_PER_REJECTION * (1 - chain->plan.target_accept);
  int errors = tree->worst_error > ppl_maximum(large, PPL_LEAST_LARGE_ERROR);
  errors += PPL_ERRORS_PER_DIVERGENCE * tree->diverged;
  const double before = state->rejection_cut;
  state->rejection_cut += PPL_CUT_PER_ERROR * (errors - PPL_TOLERATED_ERRORS);
  state->rejection_cut = ppl_minimum(ppl_maximum(state->rejection_cut, 0), PPL_LARGEST_CUT);
  return state->rejection_cut - before;
}

/* Robbins and Monro's method on the log step size. Rejection grows as the step's square. */
PPL_INLINE void ppl_tune_step_size(ppl_chain *chain) {
  ppl_state *state = &chain->state;
  const ppl_tree *tree = &chain->tree;
  double rejection = tree->rejection_sum / ppl_proposal_count(chain);
  if (ppl_age(state) < PPL_JUST_TRANSIENT)
    rejection = 1 - tree->acceptance_sum / ppl_proposal_count(chain);
  double change = -0.5 * ppl_update_rejection_cut(chain);
  double allowed = PPL_REJECTION_SHARE * (1 - chain->plan.target_accept);
  allowed *= ppl_exp(-state->rejection_cut);
  double gain = PPL_STEP_GAIN / (double)(state->step_size_updates++ + PPL_STEP_DELAY);
  change += gain * (1 - rejection / allowed);
  int is_far_off = rejection < PPL_SEARCH_BELOW * allowed || rejection > PPL_SEARCH_ABOVE;
  if (is_far_off && state->step_size_updates < PPL_SEARCH_UPDATES) state->step_size_updates = 0;
  state->step_size *= ppl_exp(ppl_maximum(change, -PPL_LARGEST_LOG_CUT));
  state->step_size = ppl_minimum(ppl_maximum(state->step_size, PPL_LEAST_SCALE), PPL_LARGEST_SCALE);
}

#endif
