/* The CPU's driver of the state machine. Python supplies the threads and the memory. */
#include "driver/ppl_layout.h"
#include "driver/ppl_threads.h"

PPL_EXPORT ppl_int ppl_lane_count(void) { return PPL_LANES; }

/* Make the chains ready, once Python has put their states into the memory. */
PPL_EXPORT void ppl_prepare(ppl_run *run) {
  for (ppl_int row = 0; row < run->chain_count; row++) {
    ppl_runner *runner = ppl_runner_at(run, row);
    ppl_place_chain(run, row);
    ppl_begin_chain(run, runner, runner->chain);
    run->unfinished += !runner->is_finished;
  }
}

/* One chain. */

/* Returns the cost of keeping the draw just made. */
PPL_INLINE double keep_draw(ppl_run *run, ppl_runner *runner) {
  const ppl_chain *chain = runner->chain;
  const ppl_trace *trace = &run->traces[!chain->was_tuning];
  if (!trace->length) return 0;
  ppl_int *kept = chain->was_tuning ? &runner->kept_warmup : &runner->kept_draws;
  ppl_int cell = runner->row * trace->length + *kept;
  ppl_record_statistics(chain, ppl_log_jacobian(run, runner), trace, cell);
  if (run->variables) {
    void **outputs = runner->variables_io + 1 + run->input_count;
    for (ppl_int k = 0; k < run->output_count; k++)
      outputs[k] = trace->values[k] + cell * run->output_sizes[k];
    const ppl_kernel *variables = run->variables + runner->dataset;
    int status = variables->run(variables, runner->variables_io, runner->variables_work);
    if (status && ppl_fail(run, status)) run->variables_failed = 1;
    if (status) return 0;
  } else {
    ppl_record_position(chain->vectors.position, chain->plan.dimension, trace, cell);
  }
  ++*kept;
  return run->variables_cost;
}

PPL_INLINE double close_window(const ppl_run *run, ppl_runner *runner, double *refit_work) {
  typedef double centred(const ppl_run *, ppl_runner *, ppl_chain *, double *);
  if (run->centring)
    return ((centred *)run->centring->close_window)(run, runner, runner->chain, refit_work);
  return ((double (*)(ppl_chain *, int, double *))run->close_window)(runner->chain, 1, refit_work);
}

PPL_INLINE double take_answer(ppl_run *run, ppl_runner *runner, double *refit_work) {
  ppl_chain *chain = runner->chain;
  int outcome = ppl_consume_translated(run, runner, chain);
  if (outcome == PPL_NEEDS_GRADIENT) return 0;
  if (outcome == PPL_NO_START) {
    runner->found_no_start = 1;
    return ppl_fail(run, PPL_STATUS_NO_START), 0;
  }
  if (run->update_count) {
    int status = ((int (*)(ppl_run *, ppl_runner *))run->apply_updates)(run, runner);
    if (status) return ppl_fail(run, status), 0;
  }
  double cost = run->updates_cost + keep_draw(run, runner);
  int closes_window = ppl_window_is_full(chain);
  if (closes_window) cost += close_window(run, runner, refit_work);
  int is_complete = ppl_is_complete(run, chain);
  if (++runner->transitions_made == run->transitions || is_complete || PPL_READ(run->wind_up)) {
    PPL_WRITE(runner->is_finished, 1);
    PPL_INCREASE(run->unfinished, -1);
  } else if (closes_window || chain->plan.changes_density) {
    ppl_resume(chain);
  } else {
    ppl_proceed(chain);
  }
  return cost;
}

/* Hand a chain the gradient that it asked for. Returns the cost of what that led to. */
PPL_FUNCTION double step_chain(ppl_run *run, ppl_runner *runner, double *refit_work) {
  double cost = take_answer(run, runner, refit_work);
  ppl_translate_query(run, runner, runner->chain);
  return cost;
}

/* Threads that each run a chain at a time. They take turns at all chains, so that those end
 * together and no core idles while a slow one finishes. */

enum { TURN_COST = 2000000 };

/* Give up one chain, if any, for the free one that has come least far, if any. */
PPL_FUNCTION ppl_runner *trade_chain(ppl_run *run, ppl_runner *held, int wants_another) {
  ppl_runner *best = 0;
  for (ppl_int waits = 0; __atomic_exchange_n(&run->lock, 1, __ATOMIC_ACQUIRE);) ppl_wait(waits++);
  if (held) held->is_claimed = 0;
  for (ppl_int row = 0; wants_another && row < run->chain_count; row++) {
    ppl_runner *runner = ppl_runner_at(run, row);
    if (runner->is_claimed || runner->is_finished) continue;
    if (!best || runner->transitions_made < best->transitions_made) best = runner;
  }
  if (best) best->is_claimed = 1;
  PPL_WRITE(run->lock, 0);
  return best;
}

/* Work for about `budget` operations. Returns whether there is more for this thread to do.
 * Each thread brings its own `refit_work`. */
PPL_EXPORT int ppl_work(ppl_run *run, double *refit_work, double budget) {
  const double step_cost = run->plan->gradient_cost;
  ppl_runner *runner = 0;
  while ((runner = trade_chain(run, runner, budget > 0 && !PPL_READ(run->stop)))) {
    const ppl_kernel *density = run->density + runner->dataset;
    double turn = ppl_minimum(budget, TURN_COST + 2000.0 * (double)run->chain_count), spent = 0;
    while (spent < turn && !runner->is_finished && !PPL_READ(run->stop)) {
      int status = density->run(density, runner->density_io, runner->density_work);
      if (status) ppl_fail(run, status);
      else spent += step_cost + step_chain(run, runner, refit_work);
    }
    budget -= spent;
  }
  return budget <= 0 && !PPL_READ(run->stop);
}

/* Threads as a team, for big data. All chains step together. A task is a range of one phase's
 * chunks, each run for every chain while its data is in cache. */

PPL_INLINE int shares_chunks(const ppl_run *run) {
  const ppl_kernel *density = run->density;
  return run->phase < density->phase_count && density->chunk_counts[run->phase] > 1;
}

PPL_FUNCTION void run_task(ppl_run *run, ppl_int task, double *refit_work) {
  const ppl_kernel *density = run->density;
  if (run->phase == density->phase_count) {
    ppl_runner *runner = ppl_runner_at(run, task);
    if (!runner->is_finished)
      step_chain(run, runner, refit_work ? refit_work : run->refit_work + task * run->refit_size);
    return;
  }
  ppl_int chunks = density->chunk_counts[run->phase];
  ppl_int first = 0, last = chunks, first_row = task, last_row = task + 1;
  if (shares_chunks(run)) {
    first = chunks * task / run->task_count, last = chunks * (task + 1) / run->task_count;
    first_row = 0, last_row = run->chain_count;
  }
  for (ppl_int chunk = first; chunk < last; chunk++)
    for (ppl_int row = first_row; row < last_row && !PPL_READ(run->stop); row++) {
      ppl_runner *runner = ppl_runner_at(run, row);
      if (runner->is_finished) continue;
      int status = density->run_chunks(density + runner->dataset, runner->density_io,
                                       runner->density_work, run->phase, chunk, chunk + 1);
      if (status) ppl_fail(run, status);
    }
}

/* Returns whether there was a task. The phase cannot change while one is claimed and not done. */
PPL_FUNCTION int claim_task(ppl_run *run, double *refit_work) {
  ppl_int left = PPL_READ(run->tasks_unclaimed);
  if (!left) return 0;
  if (__atomic_compare_exchange_n(&run->tasks_unclaimed, &left, left - 1, 0, __ATOMIC_ACQ_REL,
                                  __ATOMIC_RELAXED)) {
    run_task(run, run->task_count - left, refit_work);
    PPL_INCREASE(run->tasks_done, 1);
  }
  return 1;
}

/* As ppl_work, for the one thread that leads the team. Where they outnumber the chains, threads
 * bring no `refit_work`, and use each chain's. */
PPL_EXPORT int ppl_lead(ppl_run *run, double *refit_work, double budget) {
  const double other_cost = run->variables_cost + run->updates_cost;
  for (; budget > 0 && run->unfinished; budget -= run->plan->gradient_cost + other_cost)
    for (run->phase = 0; run->phase <= run->density->phase_count; run->phase++) {
      if (PPL_READ(run->stop)) return 0;
      run->task_count = run->chain_count;
      if (shares_chunks(run))
        run->task_count =
            ppl_iminimum(run->density->chunk_counts[run->phase], 32 * run->thread_count);
      if (run->task_count == 1) {
        run_task(run, 0, refit_work);
        continue;
      }
      PPL_WRITE(run->tasks_done, 0);
      PPL_WRITE(run->tasks_unclaimed, run->task_count);
      while (claim_task(run, refit_work)) continue;
      for (ppl_int waits = 0; PPL_READ(run->tasks_done) < run->task_count;) ppl_wait(waits++);
    }
  return run->unfinished > 0;
}

/* The rest of the team, until the run is finished or stopped. */
PPL_EXPORT int ppl_follow(ppl_run *run, double *refit_work, double budget) {
  (void)budget;
  for (ppl_int waits = 0; PPL_READ(run->unfinished) && !PPL_READ(run->stop);)
    if (claim_task(run, refit_work)) waits = 0;
    else ppl_wait(waits++);
  return 0;
}
