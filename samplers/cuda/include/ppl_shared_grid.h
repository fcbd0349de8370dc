/* Big data: a phase of each chain's gradient, on the whole GPU. Include it after the density. */
#include "ppl_warp.h"

/* Neighbouring warps run one chunk for different chains, so its data comes from memory once. */
PPL_KERNEL ppl_phase(ppl_run *run, ppl_int phase) {
  const ppl_int chunk = ppl_warp() / run->chain_count;
  const ppl_runner *runner = ppl_runner_at(run, ppl_warp() % run->chain_count);
  if (chunk >= run->density->chunk_counts[phase] || !ppl_can_step(runner)) return;
  const ppl_kernel *density = run->density + runner->dataset;
  int status = ppl_run_chunk(density, runner->density_io, runner->density_work, phase, chunk);
  ppl_report(run, status);
}
