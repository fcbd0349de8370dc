/* Many chains: a warp for each runs its gradients and its NUTS. Include it after the density. */
#include "ppl_warp.h"

/* Step for about `cycles`, which changes no bit of a chain. */
PPL_KERNEL ppl_advance(ppl_run *run, ppl_int cycles) {
  if (ppl_warp() >= run->chain_count) return;
  ppl_runner runner = *ppl_runner_at(run, ppl_warp());
  if (!ppl_can_step(&runner)) return;
  ppl_chain chain = *runner.chain;
  const ppl_kernel *density = run->density + runner.dataset;
  const ppl_int end = clock64() + cycles;
  do {
    int status = ppl_run_phases(density, runner.density_io, runner.density_work);
    ppl_report(run, status);
    if (status) break;
    ppl_step_chain(run, &runner, &chain);
  } while (ppl_can_step(&runner) && ppl_in_any_lane(clock64() < end));
  ppl_put_down(run, &runner, &chain);
}
