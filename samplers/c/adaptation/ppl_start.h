/* Finding a start near the origin.
 *
 * The jitter knows nothing of the user's units. A slope of 0.5 on a predictor in the hundreds is
 * so far up a log link that no chain comes down, and one of -0.5 is on a plain with no way to
 * tell. So the jitter is narrowed until a start and its mirror image both compare with the origin.
 */
#ifndef PPL_START_H
#define PPL_START_H

#include "ppl_random.h"

PPL_INLINE int ppl_answer_is_finite(const ppl_chain *chain) {
  ppl_vd zeros = ppl_vsplat(0);
  PPL_EACH_BLOCK(i, chain->plan.width) zeros += 0 * ppl_vload(chain->vectors.gradient + i);
  return ppl_vreduce_add(zeros) + 0 * *chain->vectors.logp == 0;
}

/* Log densities closer than this may belong to one typical set. */
PPL_INLINE double ppl_logp_margin(const ppl_plan *plan) {
  return PPL_LOGP_MARGIN + (double)plan->dimension;
}

PPL_INLINE void ppl_propose_start(ppl_chain *chain) {
  const ppl_vectors *vectors = &chain->vectors;
  double reach = chain->starts_tried ? chain->reach : 0;
  if (chain->is_mirrored) reach = -reach;
  ppl_seek(&chain->random, -chain->starts_tried, chain->state.starts);
  PPL_EACH_BLOCK(i, chain->plan.width) {
    ppl_vd shift = (2 * ppl_vuniform(&chain->random) - 1) * ppl_vload(vectors->jitter + i);
    ppl_vd origin = ppl_vload(vectors->origin + i);
    ppl_vstore(vectors->query + i, ppl_vfma(ppl_vsplat(reach), shift, origin));
  }
}

enum { PPL_START_FOUND, PPL_START_PENDING, PPL_START_IMPOSSIBLE };

/* Take the answer to a proposal. While a start is pending, propose again. */
PPL_INLINE int ppl_judge_start(ppl_chain *chain) {
  ppl_state *state = &chain->state;
  const double logp = ppl_answer_is_finite(chain) ? *chain->vectors.logp : -PPL_INF;
  if (!chain->starts_tried) state->origin_logp = logp, chain->reach = state->reach;
  const int has_origin = state->origin_logp > -PPL_INF;
  if (chain->starts_tried) {
    double size = ppl_abs(state->origin_logp) + ppl_logp_margin(&chain->plan);
    if (logp > (has_origin ? -PPL_WILD_RATIO * size : -PPL_INF)) {
      if (!chain->is_mirrored) return PPL_START_FOUND;
      chain->is_mirrored = 0;
      return PPL_START_PENDING;
    }
    if (has_origin) chain->reach *= PPL_WILD_NARROWING;
  }
  if (chain->starts_tried >= chain->plan.start_tries) {
    if (!has_origin || chain->reach == 0) return PPL_START_IMPOSSIBLE;
    chain->reach = 0;
  }
  chain->starts_tried++;
  chain->is_mirrored = has_origin;
  return PPL_START_PENDING;
}

#endif
