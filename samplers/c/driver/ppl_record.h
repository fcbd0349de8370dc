/* Where a run keeps its draws and their statistics. */
#ifndef PPL_RECORD_H
#define PPL_RECORD_H

#include "transition/ppl_trajectory.h"

/* One phase of all chains. Each table is shaped (statistic, chain, draw), in the order of STATS
 * in result.py. */
typedef struct { /* shared */
  ppl_int length; /* draws for each chain; 0 if the phase is not kept */
  ppl_int cells;  /* of one statistic, which may have room for chains of other runs */
  double *reals;
  ppl_int *integers;
  char *flags;
  double **values; /* an array shaped (chain, draw, ...) for each output */
} ppl_trace;

/* Write the transition just made into a cell. */
PPL_INLINE void ppl_record_statistics(const ppl_chain *chain, double log_jacobian,
                                      const ppl_trace *trace, ppl_int cell) {
  const ppl_tree *tree = &chain->tree;
  const ppl_int cells = trace->cells;
  double *reals = trace->reals + cell;
  ppl_int *integers = trace->integers + cell;
  char *flags = trace->flags + cell;
  reals[0] = tree->logps[tree->choice] - log_jacobian;
  reals[cells] = tree->energies[tree->choice];
  reals[2 * cells] = tree->energies[tree->choice] - tree->first_energy;
  reals[3 * cells] = tree->worst_error;
  reals[4 * cells] = tree->acceptance_sum / (double)tree->proposals;
  reals[5 * cells] = tree->step_size;
  reals[6 * cells] = chain->state.step_size;
  integers[0] = tree->steps;
  ppl_int depth = 0; /* of the tree that has those steps, with any subtree that was dropped */
  while (tree->longest >> depth) depth++;
  integers[cells] = depth;
  integers[2 * cells] = tree->indices[tree->choice];
  integers[3 * cells] = chain->state.divergences;
  flags[0] = (char)tree->has_diverged;
  flags[cells] = (char)tree->reached_limit;
  flags[2 * cells] = (char)tree->has_moved;
}

PPL_INLINE void ppl_record_position(const double *position, ppl_int dimension,
                                    const ppl_trace *trace, ppl_int cell) {
  double *to = trace->values[0] + cell * dimension;
  PPL_EACH_BLOCK(i, dimension) ppl_vstore_first(to + i, ppl_vload(position + i), dimension - i);
}

#endif
