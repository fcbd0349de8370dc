/* One transition, a point at a time.
 *
 * NUTS is Hoffman and Gelman's (2014) with multinomial weights and biased progressive sampling
 * (Betancourt 2017). Points stay in the slots where they were made; spans hold their numbers.
 *
 * Points lie a leapfrog step apart, or a stride: steps enough for a nearly independent draw. Then a
 * tree seldom doubles twice, and no gradient is spent behind its start. Plain HMC never does.
 */
#ifndef PPL_TRAJECTORY_H
#define PPL_TRAJECTORY_H

#include "transition/ppl_leaf.h"
#include "ppl_random.h"

/* Return the newest point's weight, and note a divergence. */
PPL_INLINE double ppl_weigh_leaf(ppl_chain *chain) {
  ppl_tree *tree = &chain->tree;
  const double error = tree->energies[tree->newest] - tree->first_energy;
  tree->worst_error = ppl_abs(error) > ppl_abs(tree->worst_error) ? error : tree->worst_error;
  tree->diverged = error > chain->plan.max_energy_error;
  tree->has_diverged |= tree->diverged;
  if (!(tree->logps[tree->newest] > -PPL_INF)) {
    tree->has_exited = 1;
    ppl_copy(chain->vectors.exit, chain->vectors.query, chain->plan.width);
  }
  tree->proposals++;
  tree->length += tree->leaf_steps;
  tree->longest = ppl_imaximum(tree->longest, tree->length);
  if (tree->diverged || !tree->leaf.is_reversible) return 0;
  const double weight = ppl_exp(ppl_minimum(-error, PPL_LARGEST_LOG_WEIGHT));
  tree->acceptance_sum += weight < 1 ? weight : 1;
  return weight;
}

/* Whether the span from one point to another, in the order made, has begun to shrink at an end. */
PPL_FUNCTION int ppl_turns(const ppl_chain *chain, int first, int last) {
  const ppl_int width = chain->plan.width;
  const double *a = ppl_point(chain, first, 0), *b = ppl_point(chain, last, 0);
  ppl_vd at_first = ppl_vsplat(0), at_last = at_first;
  double step = ppl_signed_step(&chain->tree);
  for (ppl_int i = 0; i < width; i += PPL_LANES) { /* with no store, it is worth unrolling */
    ppl_vd chord = ppl_vload(b + i) - ppl_vload(a + i);
    at_first = ppl_vfma(chord, ppl_vload(a + PPL_MOMENTUM * width + i), at_first);
    at_last = ppl_vfma(chord, ppl_vload(b + PPL_MOMENTUM * width + i), at_last);
  }
  return (step * ppl_vreduce_add(at_first) <= 0) | (step * ppl_vreduce_add(at_last) <= 0);
}

/* Whether the momentum has changed much between two points. It has after a stride, unless that lay
 * in a tail or some other place where the posterior is far wider than usual. */
PPL_FUNCTION int ppl_bends(const ppl_chain *chain, int first, int last) {
  const double *a = ppl_point(chain, first, PPL_MOMENTUM);
  const double *b = ppl_point(chain, last, PPL_MOMENTUM);
  ppl_vd excess = ppl_vsplat(0);
  PPL_EACH_BLOCK(i, chain->plan.width) {
    const ppl_vd change = ppl_vload(b + i) - ppl_vload(a + i);
    const ppl_vd sum = ppl_vload(b + i) + ppl_vload(a + i);
    excess += change * change - PPL_STRAIGHT * sum * sum;
  }
  return ppl_vreduce_add(excess) > 0;
}

/* Test two neighbouring spans of 2^level points together, and each with the nearest point of the
 * other, which catches a turn that falls on the seam. */
PPL_INLINE int ppl_joined_spans_turn(const ppl_chain *chain, int level, int first, int last,
                                     const ppl_span *next) {
  if (level < chain->tree.untested_levels) return 0;
  if (!level && chain->state.stride_time > 0) return ppl_bends(chain, first, next->last);
  if (ppl_turns(chain, first, next->last)) return 1;
  return level && (ppl_turns(chain, first, next->first) || ppl_turns(chain, last, next->last));
}

PPL_INLINE ppl_unsigned ppl_tree_slots(const ppl_tree *tree) {
  return PPL_SLOT(tree->ends[0]) | PPL_SLOT(tree->ends[1]) | PPL_SLOT(tree->choice);
}

PPL_INLINE void ppl_begin_subtree(ppl_chain *chain) {
  ppl_tree *tree = &chain->tree;
  tree->is_forward = (int)(ppl_random_bits(&chain->random) >> 63);
  tree->newest = tree->ends[tree->is_forward];
  tree->held = ppl_tree_slots(tree);
  tree->leaves = tree->subtree_effort = 0;
}

/* Join a finished subtree to the trajectory. Returns whether the trajectory is over. */
PPL_INLINE int ppl_join_subtree(ppl_chain *chain, const ppl_span *subtree) {
  ppl_tree *tree = &chain->tree;
  int moves = ppl_uniform(&chain->random) * tree->weight < subtree->weight;
  tree->choice = moves ? subtree->choice : tree->choice;
  tree->has_moved |= moves;
  tree->weight += subtree->weight;
  tree->depth++;

  if (chain->plan.max_steps) return 1;
  int near = tree->ends[tree->is_forward], far = tree->ends[!tree->is_forward];
  if (ppl_joined_spans_turn(chain, tree->depth - 1, far, near, subtree)) return 1;
  tree->ends[tree->is_forward] = subtree->last;
  if (tree->depth == tree->depth_limit || tree->effort > tree->effort_limit)
    return tree->reached_limit = 1;
  ppl_begin_subtree(chain);
  return 0;
}

/* Add the newest point to the subtree, joining equal spans as a binary counter carries.
 * Returns whether the trajectory is over. A subtree that turns or diverges is dropped whole, as is
 * one that cannot be retraced or is too dear; its first step belongs to the join, and not to it. */
PPL_INLINE int ppl_add_leaf(ppl_chain *chain, double weight) {
  ppl_tree *tree = &chain->tree;
  if (tree->diverged || !tree->leaf.is_reversible) return 1;
  const ppl_int effort = (ppl_int)1 << tree->leaf.halvings;
  tree->effort += effort;
  tree->subtree_effort += tree->leaves ? effort : 0;
  if (tree->subtree_effort > tree->effort_limit) return tree->reached_limit = 1;
  ppl_span span = {tree->newest, tree->newest, tree->newest, weight, 0};
  int level = 0;
  for (; tree->leaves >> level & 1; level++) {
    const ppl_span *older = &tree->pending[level];
    if (ppl_joined_spans_turn(chain, level, older->first, older->last, &span)) return 1;
    span.weight += older->weight;
    if (ppl_uniform(&chain->random) * span.weight < older->weight) span.choice = older->choice;
    span.first = older->first;
  }
  if (level == tree->depth) return ppl_join_subtree(chain, &span);

  ppl_int before = tree->leaves++ >> level << level;
  span.held = before ? tree->pending[PPL_LOWEST_BIT(before)].held : ppl_tree_slots(tree);
  span.held |= PPL_SLOT(span.first) | PPL_SLOT(span.last) | PPL_SLOT(span.choice);
  tree->pending[level] = span;
  tree->held = span.held;
  return 0;
}

/* Choose the steps from one point to the next, of which a trajectory may have `most`. */
PPL_INLINE void ppl_choose_steps(ppl_chain *chain, ppl_int most) {
  ppl_tree *tree = &chain->tree;
  const ppl_plan *plan = &chain->plan;
  const double largest = chain->state.step_size, uniform = ppl_uniform(&chain->random);
  if (chain->state.stride_time > 0) {
    const double spread = 2 * (chain->state.stride_time - PPL_SHORTEST_STRIDE);
    const double time = PPL_SHORTEST_STRIDE + spread * uniform;
    const double steps = ppl_minimum(time / (3 * largest) + 1, (double)(most / 3));
    tree->stages = 3;
    tree->leaf_steps = 3 * (ppl_int)steps;
    tree->step_size = ppl_minimum(time / (double)tree->leaf_steps, largest);
    return;
  }
  const int is_jittered = plan->adapts_step_size && plan->max_steps;
  tree->step_size = largest * (1 - is_jittered * PPL_STEP_JITTER * uniform);
  const double steps = ppl_minimum(plan->path_length / tree->step_size, (double)plan->max_steps);
  tree->stages = 1;
  tree->leaf_steps = ppl_imaximum((ppl_int)steps, 1);
}

/* Set out from the chosen point, whose force is still in its slot, and whose momentum was this. */
PPL_FUNCTION void ppl_begin_trajectory(ppl_chain *chain, const double *old_momentum) {
  ppl_tree *tree = &chain->tree;
  const ppl_plan *plan = &chain->plan;
  const ppl_limits limits = tree->limits;
  const int start = tree->choice;
  double *momentum = ppl_point(chain, start, PPL_MOMENTUM);
  ppl_refresh_momentum(&chain->random, momentum, old_momentum, plan->dimension,
                       plan->is_textbook ? 2 : PPL_MOMENTUM_BLUR);
  tree->first_energy = 0.5 * ppl_dot(momentum, momentum, plan->width) - tree->logps[start];
  tree->energies[start] = tree->first_energy;
  tree->ends[0] = tree->ends[1] = start;
  tree->weight = 1;
  tree->length = tree->effort = tree->depth = 0;
  tree->jumps[0] = tree->jumps[1] = 0;

  const ppl_int most = ((ppl_int)1 << limits.depth) - 1;
  ppl_choose_steps(chain, most);
  tree->depth_limit = 1;
  while (((ppl_int)2 << tree->depth_limit) - 1 <= most / tree->leaf_steps) tree->depth_limit++;
  tree->effort_limit = PPL_MOST_EFFORT * (most + 1) / tree->leaf_steps;
  tree->most_halvings = 0;
  while (limits.may_halve && tree->effort_limit >> (tree->most_halvings + 1)) tree->most_halvings++;
  tree->untested_levels = 0;
  for (double time = 2 * tree->step_size; time < limits.least_time; time *= 2)
    tree->untested_levels++;
  ppl_begin_subtree(chain);
}

PPL_INLINE void ppl_begin_transition(ppl_chain *chain, ppl_limits limits) {
  ppl_tree *tree = &chain->tree;
  double *offset = ppl_point(chain, tree->choice, PPL_OFFSET);
  PPL_EACH_BLOCK(i, chain->plan.width) ppl_vstore(offset + i, ppl_vsplat(0));
  tree->limits = limits;
  tree->repeats_left = (int)chain->state.repeats;
  tree->indices[tree->choice] = tree->steps = tree->proposals = tree->longest = 0;
  tree->has_diverged = tree->reached_limit = tree->has_jumped = tree->has_moved = 0;
  tree->has_exited = 0;
  tree->worst_error = tree->acceptance_sum = tree->rejection_sum = 0;
  ppl_seek(&chain->random, chain->state.tuned, chain->state.drawn);
  ppl_begin_trajectory(chain, chain->vectors.momentum);
}

/* After a trajectory, begin the transition's next, if any. */
PPL_INLINE int ppl_repeats(ppl_chain *chain) {
  if (--chain->tree.repeats_left <= 0) return 0;
  double *old_momentum = chain->vectors.scratch;
  ppl_copy(old_momentum, ppl_point(chain, chain->tree.choice, PPL_MOMENTUM), chain->plan.width);
  ppl_begin_trajectory(chain, old_momentum);
  return 1;
}

#endif
