/* Big data: the state machine's step between two gradients. */
#include "ppl_warp.h"

PPL_KERNEL ppl_step(ppl_run *run, ppl_int) {
  if (ppl_warp() >= run->chain_count) return;
  ppl_runner runner = *ppl_runner_at(run, ppl_warp());
  if (!ppl_can_step(&runner)) return;
  ppl_chain chain = *runner.chain;
  ppl_step_chain(run, &runner, &chain);
  ppl_put_down(run, &runner, &chain);
}
