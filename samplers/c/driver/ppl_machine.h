/* A chain as a state machine: "here is the gradient at `query`; where next?"
 *
 *   ppl_resume
 *   repeat: compute the density at `query`, then ppl_consume, which says
 *     PPL_NEEDS_GRADIENT   go round again
 *     PPL_TRANSITION_MADE  the state is whole, and `tree` describes the transition; then, if
 *                          ppl_window_is_full, close the window and ppl_resume; else ppl_proceed
 *     PPL_NO_START         give up; `query` is the last start tried
 *
 * A trajectory leaves the state alone until it ends, so a driver may stop at any gradient.
 * Whoever changes the position, the metric or the density between transitions calls ppl_resume.
 */
#ifndef PPL_MACHINE_H
#define PPL_MACHINE_H

#include "adaptation/ppl_start.h"
#include "adaptation/ppl_warmup.h"

enum { PPL_NEEDS_GRADIENT, PPL_TRANSITION_MADE, PPL_NO_START };

PPL_FUNCTION void ppl_resume(ppl_chain *chain) {
  chain->awaits_step = 0;
  if (chain->state.next_start == PPL_START_NEAR_ORIGIN) ppl_propose_start(chain);
  else ppl_copy(chain->vectors.query, chain->vectors.position, chain->plan.width);
}

PPL_FUNCTION void ppl_proceed(ppl_chain *chain) {
  chain->awaits_step = 1;
  chain->tree.looks_for_jumps = ppl_looks_for_jumps(chain);
  ppl_begin_transition(chain, ppl_limits_now(chain));
  ppl_begin_leaf(chain);
}

PPL_INLINE int ppl_window_is_full(const ppl_chain *chain) {
  return chain->state.window_end && chain->state.tuned == chain->state.window_end;
}

/* The first gradient of a new or resumed chain. */
PPL_FUNCTION int ppl_consume_first(ppl_chain *chain) {
  const ppl_int width = chain->plan.width;
  if (chain->state.next_start == PPL_START_NEAR_ORIGIN) {
    const int verdict = ppl_judge_start(chain);
    if (verdict != PPL_START_PENDING) chain->state.reach = chain->reach;
    if (verdict == PPL_START_IMPOSSIBLE) {
      if (!chain->state.starts) return PPL_NO_START;
      chain->state.next_start = PPL_START_AT_POSITION;
    }
    if (verdict != PPL_START_FOUND) {
      ppl_resume(chain);
      return PPL_NEEDS_GRADIENT;
    }
  }
  if (chain->state.next_start) {
    ppl_copy(chain->vectors.position, chain->vectors.query, width);
    ppl_begin_warmup(chain);
    chain->starts_tried = chain->is_mirrored = 0;
  }
  chain->tree.newest = chain->tree.choice = 0;
  ppl_copy(ppl_point(chain, 0, PPL_MOMENTUM), chain->vectors.momentum, width); /* for its padding */
  ppl_take_gradient(chain, 0);
  ppl_proceed(chain);
  return PPL_NEEDS_GRADIENT;
}

PPL_FUNCTION void ppl_end_transition(ppl_chain *chain) {
  ppl_state *state = &chain->state;
  const ppl_tree *tree = &chain->tree;
  ppl_unwhiten(chain, chain->vectors.position, ppl_point(chain, tree->choice, PPL_OFFSET));
  const double *momentum = ppl_point(chain, tree->choice, PPL_MOMENTUM);
  ppl_copy(chain->vectors.momentum, momentum, chain->plan.width);
  state->gradients += tree->steps;
  chain->was_tuning = ppl_is_tuning(chain);
  if (chain->was_tuning) {
    state->tuned++;
    ppl_adapt(chain);
  } else {
    state->drawn++;
    state->divergences += tree->has_diverged;
    if (tree->has_exited) {
      state->exits++;
      ppl_copy(chain->vectors.last_exit, chain->vectors.exit, chain->plan.width);
    }
  }
}

PPL_INLINE int ppl_consume(ppl_chain *chain) {
  if (!chain->awaits_step) return ppl_consume_first(chain);
  if (!ppl_advance_leaf(chain)) return PPL_NEEDS_GRADIENT;
  const double weight = ppl_weigh_leaf(chain);
  if (ppl_is_tuning(chain)) ppl_count_rejection(chain, weight);
  if (ppl_add_leaf(chain, weight) && !ppl_repeats(chain)) {
    ppl_end_transition(chain);
    return PPL_TRANSITION_MADE;
  }
  ppl_begin_leaf(chain);
  return PPL_NEEDS_GRADIENT;
}

#endif
