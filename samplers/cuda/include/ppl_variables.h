/* From the positions in a trace to the user's variables. Include it after the kernel for those. */
#include "ppl_warp.h"

typedef struct {
  ppl_run *run;
  ppl_int phase; /* 0 for warm-up, 1 for draws */
  double *const *outputs;
  double *work;
  ppl_int noise_start; /* in a warp's workspace; 0 unless the run-time inputs are fresh noise */
} ppl_variables;

/* Make the noise of the transition that came `age` before the latest of a phase. */
PPL_INLINE void ppl_make_noise(const ppl_variables *task, const ppl_chain *chain, ppl_int age,
                               double *noise, void **inputs) {
  const ppl_state *state = &chain->state;
  ppl_random random = task->phase
                          ? ppl_update_numbers(&chain->random, state->tuned, state->drawn - age)
                          : ppl_update_numbers(&chain->random, state->tuned - age, 0);
  for (ppl_int k = 0; k < task->run->input_count; k++) {
    ppl_fill_with_noise(&random, noise, task->run->input_sizes[k]);
    PPL_ON_ONE_LANE(inputs[k] = noise);
    noise += task->run->input_sizes[k];
  }
}

/* Each warp has `work_size` elements of the workspace: a kernel's own, then room for its io. */
PPL_KERNEL ppl_find_variables(const ppl_variables *task, ppl_int work_size) {
  ppl_run *run = task->run;
  const ppl_trace *trace = &run->traces[task->phase];
  const ppl_int inputs = 1 + run->input_count;
  double *work = task->work + ppl_warp() * work_size;
  void **io = (void **)(work + work_size) - (inputs + run->output_count);
  for (ppl_int cell = ppl_warp(); cell < trace->cells; cell += ppl_warp_count()) {
    const ppl_runner *runner = ppl_runner_at(run, cell / trace->length);
    const ppl_int kept = task->phase ? runner->kept_draws : runner->kept_warmup;
    if (!kept || cell % trace->length > (kept - 1) % trace->length) continue;
    ppl_wait_for_lanes();
    for (ppl_int k = ppl_lane(); k < inputs; k += PPL_LANES)
      io[k] = k ? runner->variables_io[k] : trace->values[0] + cell * run->plan->dimension;
    for (ppl_int k = ppl_lane(); k < run->output_count; k += PPL_LANES)
      io[inputs + k] = task->outputs[k] + cell * run->output_sizes[k];
    ppl_wait_for_lanes();
    if (task->noise_start) {
      const ppl_int age = (kept - 1) % trace->length - cell % trace->length;
      ppl_make_noise(task, runner->chain, age, work + task->noise_start, io + 1);
      ppl_wait_for_lanes();
    }
    ppl_report(run, ppl_run_phases(run->variables + runner->dataset, io, work));
  }
}
