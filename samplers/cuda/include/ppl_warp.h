/* A chain in the hands of a warp. Every lane works on its own copy of the chain's scalars, and one
 * lane writes them back. A chain may be put down at any gradient. */
#ifndef PPL_WARP_H
#define PPL_WARP_H

#include "driver/ppl_layout.h"

PPL_INLINE void ppl_report(ppl_run *run, int status) {
  if (status) atomicOr((ppl_unsigned *)&run->status, (ppl_unsigned)status);
}

PPL_INLINE int ppl_can_step(const ppl_runner *runner) {
  return !(runner->is_finished | runner->awaits_refit | runner->awaits_room);
}

PPL_INLINE void ppl_put_down(const ppl_run *run, const ppl_runner *runner, const ppl_chain *chain) {
  PPL_ON_ONE_LANE(*runner->chain = *chain, *ppl_runner_at(run, runner->row) = *runner);
}

/* The trace holds the latest positions. When it is full, the chain waits for Python. */
PPL_INLINE void ppl_keep_position(const ppl_run *run, ppl_runner *runner, const ppl_chain *chain) {
  const ppl_trace *trace = &run->traces[!chain->was_tuning];
  if (!trace->length) return;
  ppl_int kept = chain->was_tuning ? runner->kept_warmup++ : runner->kept_draws++;
  ppl_int place = kept % trace->length, cell = runner->row * trace->length + place;
  PPL_ON_ONE_LANE(ppl_record_statistics(chain, ppl_log_jacobian(run, runner), trace, cell));
  ppl_record_position((double *)runner->variables_io[0], chain->plan.dimension, trace, cell);
  runner->awaits_room = place + 1 == trace->length;
}

/* Count a transition. Returns whether the chain makes another. */
PPL_INLINE int ppl_carries_on(const ppl_run *run, ppl_runner *runner, const ppl_chain *chain) {
  int is_last = ++runner->transitions_made == run->transitions || run->wind_up;
  runner->is_finished = is_last || ppl_is_complete(run, chain);
  return !runner->is_finished;
}

/* Hand a chain the gradient that it asked for. */
PPL_INLINE void ppl_step_chain(ppl_run *run, ppl_runner *runner, ppl_chain *chain) {
  int outcome = ppl_consume_translated(run, runner, chain);
  if (outcome == PPL_NO_START) {
    runner->found_no_start = runner->is_finished = 1;
    ppl_report(run, PPL_STATUS_NO_START);
  } else if (outcome == PPL_TRANSITION_MADE) {
    ppl_keep_position(run, runner, chain);
    runner->awaits_refit = ppl_window_is_full(chain);
    if (!runner->awaits_refit && ppl_carries_on(run, runner, chain)) ppl_proceed(chain);
  }
  ppl_translate_query(run, runner, chain);
}

#endif
