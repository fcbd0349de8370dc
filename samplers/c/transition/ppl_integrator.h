/* Following Hamilton's equations from one point to another, a gradient at a time.
 *
 * A step has one stage, which is leapfrog, or the three of Blanes, Casas and Sanz-Serna (2014).
 * For the same gradients, those have a far smaller energy error on a normal posterior. Step sizes
 * are for each gradient, so a step of three stages lasts three times its size.
 */
#ifndef PPL_INTEGRATOR_H
#define PPL_INTEGRATOR_H

#include "transition/ppl_metric.h"

/* The momentum's update before a stage, in step sizes. A pass begins and ends with half of the
 * first. */
PPL_INLINE double ppl_kick_length(int stages, int stage) {
  if (stages == 1) return 1;
  return stage ? 1.5 - 3 * PPL_OUTER_KICK : 6 * PPL_OUTER_KICK;
}

PPL_INLINE double ppl_drift_length(int stages, int stage) {
  if (stages == 1) return 1;
  return stage == 1 ? 3 - 6 * PPL_OUTER_DRIFT : 3 * PPL_OUTER_DRIFT;
}

/* Update a point's momentum by its force and then its offset, into `to` and up to the query. */
PPL_INLINE void ppl_kick_and_drift(ppl_chain *chain, double *to, const double *from, double kick,
                                   double drift) {
  const ppl_int width = chain->plan.width;
  PPL_EACH_BLOCK(i, width) {
    ppl_vd momentum = ppl_vload(from + PPL_MOMENTUM * width + i);
    momentum = ppl_vfma(ppl_vsplat(kick), ppl_vload(from + PPL_FORCE * width + i), momentum);
    ppl_vstore(to + PPL_MOMENTUM * width + i, momentum);
    ppl_vstore(to + i, ppl_vfma(ppl_vsplat(drift), momentum, ppl_vload(from + i)));
  }
  ppl_unwhiten(chain, chain->vectors.query, to);
  if (!chain->tree.looks_for_jumps) return;
  ppl_pass *pass = &chain->tree.pass;
  pass->drift = drift;
  pass->slope = drift * ppl_dot(to + PPL_MOMENTUM * width, from + PPL_FORCE * width, width);
}

/* Add up the jumps of the log density, as at a `switch`. Where it is smooth, its slopes at both
 * ends of a drift give its change to within half of their difference. */
PPL_FUNCTION void ppl_note_jump(ppl_chain *chain, const double *point) {
  const ppl_int width = chain->plan.width;
  ppl_pass *pass = &chain->tree.pass;
  const double *momentum = point + PPL_MOMENTUM * width;
  const double slope = pass->drift * ppl_dot(momentum, point + PPL_FORCE * width, width);
  const double rest = *chain->vectors.logp - pass->logp - 0.5 * (pass->slope + slope);
  if (ppl_abs(rest) > PPL_LEAST_JUMP + ppl_abs(slope - pass->slope)) pass->jump += rest;
  pass->logp = *chain->vectors.logp;
}

/* The same in place, from the gradient, in one pass over memory: for a diagonal mass matrix. */
PPL_INLINE void ppl_diagonal_stage(ppl_chain *chain, double *point, double kick, double drift) {
  const ppl_int width = chain->plan.width;
  const double *scales = chain->vectors.scale, *gradient = chain->vectors.gradient;
  const double *position = chain->vectors.position;
  double *momenta = point + PPL_MOMENTUM * width, *query = chain->vectors.query;
  PPL_EACH_BLOCK(i, width) {
    const ppl_vd scale = ppl_vload(scales + i), force = scale * ppl_vload(gradient + i);
    const ppl_vd momentum = ppl_vfma(ppl_vsplat(kick), force, ppl_vload(momenta + i));
    const ppl_vd offset = ppl_vfma(ppl_vsplat(drift), momentum, ppl_vload(point + i));
    ppl_vstore(momenta + i, momentum);
    ppl_vstore(point + i, offset);
    ppl_vstore(query + i, ppl_vfma(scale, offset, ppl_vload(position + i)));
  }
}

PPL_FUNCTION void ppl_begin_pass(ppl_chain *chain, int from, int to, double step_size,
                                 ppl_int gradients) {
  const int stages = chain->tree.stages;
  const double logp = chain->tree.logps[from];
  chain->tree.pass = PPL_STRUCT(ppl_pass){from, to, 0, gradients, step_size, logp, 0, 0, 0};
  ppl_kick_and_drift(chain, ppl_point(chain, to, 0), ppl_point(chain, from, 0),
                     0.5 * step_size * ppl_kick_length(stages, 0),
                     step_size * ppl_drift_length(stages, 0));
}

/* Take the answer to the query into a point. */
PPL_INLINE void ppl_take_gradient(ppl_chain *chain, int slot) {
  chain->tree.logps[slot] = *chain->vectors.logp;
  ppl_whiten(chain, ppl_point(chain, slot, PPL_FORCE), chain->vectors.gradient);
  if (chain->state.window_end)
    ppl_copy(ppl_point(chain, slot, PPL_GRADIENT), chain->vectors.gradient, chain->plan.width);
}

PPL_INLINE void ppl_end_pass(ppl_chain *chain) {
  ppl_tree *tree = &chain->tree;
  const int slot = tree->pass.to;
  ppl_take_gradient(chain, slot);
  if (tree->looks_for_jumps) ppl_note_jump(chain, ppl_point(chain, slot, 0));
  double *momenta = ppl_point(chain, slot, PPL_MOMENTUM);
  const double *force = ppl_point(chain, slot, PPL_FORCE);
  const ppl_vd kick = ppl_vsplat(0.5 * tree->pass.step_size * ppl_kick_length(tree->stages, 0));
  ppl_vd squares = ppl_vsplat(0);
  PPL_EACH_BLOCK(i, chain->plan.width) {
    ppl_vd momentum = ppl_vfma(kick, ppl_vload(force + i), ppl_vload(momenta + i));
    ppl_vstore(momenta + i, momentum);
    squares = ppl_vfma(momentum, momentum, squares);
  }
  const double energy = 0.5 * ppl_vreduce_add(squares) - tree->logps[slot];
  const int has_arrived = !tree->pass.gradients_left && ppl_abs(energy) < PPL_INF;
  tree->energies[slot] = has_arrived ? energy : PPL_INF;
}

/* Take the answer to the query. Returns whether the pass is over, which it is at once where the
 * density alone shows a divergence. */
PPL_INLINE int ppl_advance_pass(ppl_chain *chain) {
  ppl_tree *tree = &chain->tree;
  ppl_pass *pass = &tree->pass;
  const double least_error = -*chain->vectors.logp - tree->energies[pass->from];
  tree->steps++;
  if (!--pass->gradients_left || !(least_error <= chain->plan.max_energy_error)) {
    ppl_end_pass(chain);
    return 1;
  }
  pass->stage = pass->stage + 1 < tree->stages ? pass->stage + 1 : 0;
  const double kick = pass->step_size * ppl_kick_length(tree->stages, pass->stage);
  const double drift = pass->step_size * ppl_drift_length(tree->stages, pass->stage);
  double *point = ppl_point(chain, pass->to, 0);
  if (chain->state.rank || tree->looks_for_jumps) {
    ppl_whiten(chain, point + PPL_FORCE * chain->plan.width, chain->vectors.gradient);
    if (tree->looks_for_jumps) ppl_note_jump(chain, point);
    ppl_kick_and_drift(chain, point, point, kick, drift);
  } else {
    ppl_diagonal_stage(chain, point, kick, drift);
  }
  return 0;
}

#endif
