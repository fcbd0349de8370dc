/* Where a chain's arrays lie in a run's memory, and how it begins. */
#ifndef PPL_LAYOUT_H
#define PPL_LAYOUT_H

#include "driver/ppl_coordinates.h"

PPL_INLINE ppl_int whole_lines(ppl_int size) { return (size + 7) / 8 * 8; }

PPL_INLINE double *take(ppl_unsigned *address, ppl_int size) {
  double *start = (double *)*address;
  *address += 8 * (ppl_unsigned)whole_lines(size);
  return start;
}

/* Place a chain's arrays from `address` on, and return where they end. Those from `points` on are
 * written before they are read, so they need no zeros, and cost nothing until they are used. The
 * windows come last, and are given back after warm-up. */
PPL_EXPORT ppl_unsigned ppl_lay_out(const ppl_run *run, ppl_runner *runner, ppl_vectors *vectors,
                                    ppl_unsigned address) {
  const ppl_plan *plan = run->plan;
  ppl_int inputs = 0;
  for (ppl_int k = 0; k < run->input_count; k++) inputs += whole_lines(run->input_sizes[k]);
  take(&address, sizeof(ppl_runner) / 8);
  runner->chain = (ppl_chain *)take(&address, sizeof(ppl_chain) / 8);
  runner->inputs = take(&address, inputs);
  runner->coordinates = take(&address, run->coordinates_size);
  runner->density_io = (void **)take(&address, run->input_count + 3);
  runner->variables_io = (void **)take(&address, run->input_count + 1 + run->output_count);
  vectors->position = take(&address, plan->width);
  vectors->trial_position = take(&address, plan->width);
  vectors->last_exit = take(&address, plan->width);
  vectors->momentum = take(&address, plan->width + PPL_LANES); /* read past its end */
  vectors->scale = take(&address, plan->width);
  vectors->query = take(&address, plan->width);
  vectors->logp = take(&address, 1);
  vectors->gradient = take(&address, plan->width);
  vectors->origin = take(&address, plan->width);
  vectors->jitter = take(&address, plan->width);
  vectors->exit = take(&address, plan->width);
  vectors->scratch = take(&address, plan->width + PPL_LANES); /* as momentum */
  runner->density_work = take(&address, run->density_work + 8);
  runner->variables_work = take(&address, run->variables_work + 8);
  vectors->points = take(&address, ppl_slot_count(plan) * PPL_POINT_VECTORS * plan->width);
  vectors->stretches = take(&address, plan->max_rank);
  vectors->directions = take(&address, plan->max_rank * plan->width);
  vectors->window_logps = take(&address, plan->window_room);
  vectors->window_positions = take(&address, plan->window_room * plan->width);
  vectors->window_gradients = take(&address, plan->window_room * plan->width);
  take(&address, 8); /* a kernel may read past the last row */
  return address;
}

/* Point a chain at its arrays, once Python has put its state into the memory. */
PPL_INLINE void ppl_place_chain(const ppl_run *run, ppl_int row) {
  ppl_runner *runner = ppl_runner_at(run, row);
  ppl_vectors vectors;
  ppl_lay_out(run, runner, &vectors, (ppl_unsigned)runner);
  ppl_chain *chain = runner->chain;
  runner->row = row;
  chain->vectors = vectors;
  chain->plan = *run->plan;
  chain->random.key[0] = (ppl_unsigned)runner->key_0;
  chain->random.key[1] = (ppl_unsigned)runner->key_1;

  ppl_unsigned input = (ppl_unsigned)runner->inputs;
  for (ppl_int k = 0; k < run->input_count; k++)
    runner->density_io[k + 1] = runner->variables_io[k + 1] = take(&input, run->input_sizes[k]);
  runner->density_io[run->input_count + 1] = vectors.logp;
}

PPL_INLINE void ppl_begin_chain(const ppl_run *run, ppl_runner *runner, ppl_chain *chain) {
  if (runner->needs_start) {
    chain->state.warmup_length = run->plan->longest_warmup;
    chain->state.next_start = PPL_START_NEAR_ORIGIN;
    chain->state.reach = 1;
  }
  ppl_connect_kernels(run, runner, chain);
  ppl_resume(chain);
  ppl_translate_query(run, runner, chain);
  runner->is_finished = ppl_is_complete(run, chain) || !run->transitions;
}

#endif
