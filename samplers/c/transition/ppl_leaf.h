/* The way from one point of a trajectory to the next, with a step size that suits the place.
 *
 * A pass whose energy error is large is made again with twice the steps, until one is good. That is
 * reversible only if the way back would settle on the same steps, so the coarser passes are then
 * tried backwards too (Bou-Rabee, Carpenter, Kleppe and Liu's WALNUTS).
 */
#ifndef PPL_LEAF_H
#define PPL_LEAF_H

#include "transition/ppl_integrator.h"

#define PPL_SLOT(slot) (1ULL << (slot))
#ifndef PPL_LOWEST_BIT
#define PPL_LOWEST_BIT(bits) __builtin_ctzll(bits)
#endif

PPL_INLINE double ppl_signed_step(const ppl_tree *tree) {
  return tree->is_forward ? tree->step_size : -tree->step_size;
}

PPL_INLINE int ppl_halvings_of_pass(const ppl_leaf *leaf) {
  return leaf->is_checking ? leaf->checked : leaf->halvings;
}

PPL_INLINE void ppl_try_pass(ppl_chain *chain) {
  ppl_tree *tree = &chain->tree;
  const ppl_leaf *leaf = &tree->leaf;
  const ppl_int parts = (ppl_int)1 << ppl_halvings_of_pass(leaf), steps = tree->leaf_steps * parts;
  const double step_size = ppl_signed_step(tree) / (double)parts;
  const int spare = PPL_LOWEST_BIT(~(tree->held | PPL_SLOT(tree->newest)));
  if (leaf->is_checking) ppl_begin_pass(chain, tree->newest, spare, -step_size, steps);
  else ppl_begin_pass(chain, tree->previous, tree->newest, step_size, steps);
}

/* Set out from the newest point for a free slot. */
PPL_INLINE void ppl_begin_leaf(ppl_chain *chain) {
  ppl_tree *tree = &chain->tree;
  const int slot = PPL_LOWEST_BIT(~tree->held);
  tree->indices[slot] = tree->indices[tree->newest] + (2 * tree->is_forward - 1) * tree->leaf_steps;
  tree->previous = tree->newest;
  tree->newest = slot;
  tree->leaf.halvings = tree->leaf.is_checking = tree->leaf.checked = 0;
  tree->leaf.is_reversible = 1;
  ppl_try_pass(chain);
}

/* Whether there is no point in halving the steps of a pass again. None mends a wall, nor an error
 * that the last halving left as it was, such as a jump of the density. */
PPL_INLINE int ppl_settles(const ppl_chain *chain, int from, int to, int halvings) {
  const ppl_tree *tree = &chain->tree;
  const double error = tree->energies[to] - tree->energies[from];
  const double allowed = PPL_ERROR_PER_REJECTION * (1 - chain->plan.target_accept);
  const double tolerance = ppl_maximum(allowed, PPL_LEAST_LARGE_ERROR);
  if (ppl_abs(error) <= tolerance || halvings == tree->most_halvings) return 1;
  if (!(tree->logps[to] > -PPL_INF)) return 1;
  return halvings && ppl_abs(error - tree->leaf.coarser_error) <= PPL_UNMENDED_SHARE * tolerance;
}

/* Take the answer to the query. Returns whether the newest point is final. */
PPL_INLINE int ppl_advance_leaf(ppl_chain *chain) {
  ppl_tree *tree = &chain->tree;
  ppl_leaf *leaf = &tree->leaf;
  if (!ppl_advance_pass(chain)) return 0;
  const int from = tree->pass.from, to = tree->pass.to;
  const int settles = ppl_settles(chain, from, to, ppl_halvings_of_pass(leaf));
  const double error = leaf->coarser_error = tree->energies[to] - tree->energies[from];
  if (leaf->is_checking) {
    if (settles || ++leaf->checked == leaf->halvings) {
      leaf->is_reversible = !settles && ppl_settles(chain, from, tree->previous, leaf->halvings);
      return 1;
    }
  } else if (settles) {
    leaf->jump = tree->pass.jump;
    if (!leaf->halvings || error > chain->plan.max_energy_error) return 1;
    leaf->is_checking = 1;
  } else {
    leaf->halvings++;
  }
  ppl_try_pass(chain);
  return 0;
}

#endif
