/* One transition, a leapfrog step at a time: NUTS, or plain HMC.
 *
 * NUTS is Hoffman and Gelman's (2014) with multinomial weights and biased progressive sampling
 * (Betancourt 2017). Points stay in the slots where they were made; spans hold their numbers.
 */
#ifndef PPL_TRAJECTORY_H
#define PPL_TRAJECTORY_H

#include "transition/ppl_metric.h"
#include "ppl_random.h"

#define PPL_SLOT(slot) (1ULL << (slot))
#ifndef PPL_LOWEST_BIT
#define PPL_LOWEST_BIT(bits) __builtin_ctzll(bits)
#endif

PPL_INLINE double ppl_signed_step(const ppl_tree *tree) {
  return tree->is_forward ? tree->step_size : -tree->step_size;
}

/* The first half of a leapfrog step, from the newest point into a free slot, up to the query. */
PPL_INLINE void ppl_drift(ppl_chain *chain) {
  ppl_tree *tree = &chain->tree;
  const ppl_int width = chain->plan.width;
  const double *from = ppl_point(chain, tree->newest, 0);
  int slot = PPL_LOWEST_BIT(~tree->held);
  double *to = ppl_point(chain, slot, 0);
  ppl_vd step = ppl_vsplat(ppl_signed_step(tree)), half_step = 0.5 * step;
  tree->indices[slot] = tree->indices[tree->newest] + 2 * tree->is_forward - 1;
  tree->previous = tree->newest;
  tree->newest = slot;
  PPL_EACH_BLOCK(i, width) {
    ppl_vd momentum = ppl_vload(from + PPL_MOMENTUM * width + i);
    momentum = ppl_vfma(half_step, ppl_vload(from + PPL_FORCE * width + i), momentum);
    ppl_vstore(to + PPL_MOMENTUM * width + i, momentum);
    ppl_vstore(to + i, ppl_vfma(step, momentum, ppl_vload(from + i)));
  }
  ppl_unwhiten(chain, chain->vectors.query, to);
}

/* Take the answer to the query into the newest point. */
PPL_INLINE void ppl_take_gradient(ppl_chain *chain) {
  int slot = chain->tree.newest;
  chain->tree.logps[slot] = *chain->vectors.logp;
  ppl_whiten(chain, ppl_point(chain, slot, PPL_FORCE), chain->vectors.gradient);
  if (chain->state.window_end)
    ppl_copy(ppl_point(chain, slot, PPL_GRADIENT), chain->vectors.gradient, chain->plan.width);
}

/* The second half of the step. Returns the new point's weight, and notes a divergence. */
PPL_INLINE double ppl_kick(ppl_chain *chain) {
  ppl_tree *tree = &chain->tree;
  const ppl_int width = chain->plan.width;
  double *momenta = ppl_point(chain, tree->newest, PPL_MOMENTUM);
  const double *force = ppl_point(chain, tree->newest, PPL_FORCE);
  ppl_vd half_step = ppl_vsplat(0.5 * ppl_signed_step(tree)), squares = ppl_vsplat(0);
  PPL_EACH_BLOCK(i, width) {
    ppl_vd momentum = ppl_vfma(half_step, ppl_vload(force + i), ppl_vload(momenta + i));
    ppl_vstore(momenta + i, momentum);
    squares = ppl_vfma(momentum, momentum, squares);
  }
  double energy = 0.5 * ppl_vreduce_add(squares) - tree->logps[tree->newest];
  double error = energy - tree->first_energy;
  if (!(ppl_abs(error) < PPL_INF)) error = PPL_INF;
  tree->energies[tree->newest] = energy;
  tree->worst_error = ppl_abs(error) > ppl_abs(tree->worst_error) ? error : tree->worst_error;
  tree->diverged = error > chain->plan.max_energy_error;
  tree->steps++;
  return tree->diverged ? 0 : ppl_exp(ppl_minimum(-error, PPL_LARGEST_LOG_WEIGHT));
}

/* Whether the newest point may become the draw: in NUTS any, and in plain HMC the last. */
PPL_INLINE int ppl_is_proposal(const ppl_chain *chain) {
  return !chain->plan.max_steps || chain->tree.diverged || chain->tree.steps >= chain->tree.leaves;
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

/* Test two neighbouring spans of 2^level points together, and each with the nearest point of the
 * other, which catches a turn that falls on the seam. */
PPL_INLINE int ppl_joined_spans_turn(const ppl_chain *chain, int level, int first, int last,
                                     const ppl_span *next) {
  if (level < chain->tree.untested_levels) return 0;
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
  tree->leaves = 0;
}

/* Join a finished subtree to the trajectory. Returns whether the transition is over.
 *
 * The start's place in the trajectory is one uniform quantile for each level of the tree. Later
 * subtrees choose between their halves by those same quantiles, in place of fresh numbers. That
 * leaves each point as likely as before, but a move to the new half then lands at the matching
 * place, about half a trajectory away and never next door. */
PPL_INLINE int ppl_join_subtree(ppl_chain *chain, const ppl_span *subtree) {
  ppl_tree *tree = &chain->tree;
  double total = tree->weight + subtree->weight;
  int moves = ppl_uniform(&chain->random) * tree->weight < subtree->weight;
  tree->choice = moves ? subtree->choice : tree->choice;
  double from_far_end = ppl_uniform(&chain->random) * tree->weight / total;
  tree->quantiles[tree->depth++] = tree->is_forward ? from_far_end : 1 - from_far_end;
  tree->weight = total;

  int near = tree->ends[tree->is_forward], far = tree->ends[!tree->is_forward];
  if (ppl_joined_spans_turn(chain, tree->depth - 1, far, near, subtree)) return 1;
  tree->ends[tree->is_forward] = subtree->last;
  tree->reached_limit = tree->depth == tree->depth_limit;
  if (!tree->reached_limit) ppl_begin_subtree(chain);
  return tree->reached_limit;
}

/* Add the newest point to the subtree, joining equal spans as a binary counter carries.
 * Returns whether the transition is over. A subtree that turns or diverges is dropped whole. */
PPL_INLINE int ppl_add_leaf(ppl_chain *chain, double weight) {
  ppl_tree *tree = &chain->tree;
  if (tree->diverged) return 1;
  ppl_span span = {tree->newest, tree->newest, tree->newest, weight, 0};
  int level = 0;
  for (; tree->leaves >> level & 1; level++) {
    const ppl_span *older = &tree->pending[level];
    if (ppl_joined_spans_turn(chain, level, older->first, older->last, &span)) return 1;
    double quantile = tree->is_forward ? tree->quantiles[level] : 1 - tree->quantiles[level];
    span.weight += older->weight;
    span.choice = quantile * span.weight < older->weight ? older->choice : span.choice;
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

/* Plain HMC: accept or reject the last point. Returns whether the transition is over. */
PPL_INLINE int ppl_accept_or_reject(ppl_chain *chain, double weight) {
  ppl_tree *tree = &chain->tree;
  if (ppl_uniform(&chain->random) < weight) tree->choice = tree->newest;
  return 1;
}

/* A draw lies a power of two steps from the one before. Where the whitened posterior is near a
 * standard normal, a step of 2 sin(a / 2) turns each coordinate's phase by a. Half a cycle would
 * only flip signs, and a quarter gives an independent draw. The steps chosen here add up to about
 * three eighths, where means mix faster than that and variances still mix well. */
PPL_INLINE double ppl_draw_step_size(ppl_chain *chain) {
  const double largest = chain->state.step_size, uniform = ppl_uniform(&chain->random);
  if (!chain->plan.adapts_step_size) return largest;
  const int is_far_from_normal = chain->state.rejection_cut > PPL_CUT_BY_CHANCE;
  const int is_in_range = largest >= PPL_LEAST_TIMED_STEP && largest <= PPL_LARGEST_STEP;
  if (chain->plan.max_steps || is_far_from_normal || !is_in_range)
    return largest * (1 - PPL_STEP_JITTER * uniform);
  for (double angle = PPL_PI * (PPL_LEAST_TURN + PPL_TURN_RANGE * uniform);; angle *= 0.5) {
    double square = angle * angle, step = angle * (1 - square * (1 / 24.0 - square * (1 / 1920.0)));
    if (step <= largest) return step;
  }
}

/* Set out from the chosen point of the transition before, whose force is still in its slot. */
PPL_INLINE void ppl_begin_trajectory(ppl_chain *chain, int depth_limit) {
  ppl_tree *tree = &chain->tree;
  const ppl_plan *plan = &chain->plan;
  const ppl_int width = plan->width;
  int start = tree->choice;
  double *offset = ppl_point(chain, start, PPL_OFFSET);
  double *momentum = ppl_point(chain, start, PPL_MOMENTUM);
  PPL_EACH_BLOCK(i, width) ppl_vstore(offset + i, ppl_vsplat(0));
  ppl_seek(&chain->random, chain->state.tuned, chain->state.drawn);
  ppl_refresh_momentum(&chain->random, momentum, chain->vectors.momentum, plan->dimension);
  tree->first_energy = 0.5 * ppl_dot(momentum, momentum, width) - tree->logps[start];
  tree->energies[start] = tree->first_energy;
  tree->indices[start] = 0;

  tree->step_size = ppl_draw_step_size(chain);
  tree->untested_levels = 0;
  for (double time = 2 * tree->step_size; time < chain->state.least_time; time *= 2)
    tree->untested_levels++;
  tree->ends[0] = tree->ends[1] = start;
  tree->weight = 1;
  tree->steps = tree->depth = tree->diverged = tree->reached_limit = tree->has_jumped = 0;
  tree->jumps[0] = tree->jumps[1] = 0;
  tree->worst_error = tree->acceptance_sum = tree->rejection_sum = 0;
  tree->depth_limit = depth_limit;
  ppl_begin_subtree(chain);
  if (plan->max_steps) {
    double steps = plan->path_length / tree->step_size;
    tree->leaves = steps < plan->max_steps ? ppl_imaximum((ppl_int)steps, 1) : plan->max_steps;
  }
}

/* Take the answer to the query, and return the new point's weight. */
PPL_INLINE double ppl_finish_step(ppl_chain *chain) {
  ppl_take_gradient(chain);
  return ppl_kick(chain);
}

/* Returns whether the transition is over. */
PPL_INLINE int ppl_add_proposal(ppl_chain *chain, double weight) {
  chain->tree.acceptance_sum += weight < 1 ? weight : 1;
  return chain->plan.max_steps ? ppl_accept_or_reject(chain, weight) : ppl_add_leaf(chain, weight);
}

/* How many points the sums of acceptance and rejection are over. */
PPL_INLINE double ppl_proposal_count(const ppl_chain *chain) {
  return chain->plan.max_steps ? 1 : (double)chain->tree.steps;
}

#endif
