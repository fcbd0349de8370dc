/* What chains need besides steps, under either schedule. Only centring makes it a model's. */
#include "ppl_warp.h"
#include "adaptation/refit.c"
#include "driver/centring.c"

typedef struct {
  ppl_int chain_size, refit_size;
  ppl_run *run;
  ppl_runner *runner;
  ppl_vectors *vectors;
} ppl_survey;

/* Find the sizes, and the offsets of a chain's arrays. */
PPL_KERNEL ppl_measure(ppl_survey *survey, ppl_int) {
  if (ppl_warp() || ppl_lane()) return;
  survey->chain_size = ppl_lay_out(survey->run, survey->runner, survey->vectors, 0) / 8;
  survey->refit_size = ppl_refit_work(survey->run->plan);
  if (PPL_HAS_CENTRING(survey->run)) survey->refit_size += ppl_centring_work(survey->run->plan);
}

PPL_KERNEL ppl_prepare(ppl_run *run, ppl_int) {
  if (ppl_warp() >= run->chain_count) return;
  PPL_ON_ONE_LANE(ppl_place_chain(run, ppl_warp()));
  ppl_runner runner = *ppl_runner_at(run, ppl_warp());
  ppl_chain chain = *runner.chain;
  ppl_begin_chain(run, &runner, &chain);
  ppl_put_down(run, &runner, &chain);
}

typedef struct {
  ppl_run *run;
  double *work;
} ppl_refits;

/* Refit the chains whose windows are full. Each warp has `work_size` elements of the workspace. */
PPL_KERNEL ppl_refit(const ppl_refits *refits, ppl_int work_size) {
  const ppl_run *run = refits->run;
  for (ppl_int row = ppl_warp(); row < run->chain_count; row += ppl_warp_count()) {
    ppl_runner runner = *ppl_runner_at(run, row);
    if (!runner.awaits_refit) continue;
    ppl_chain chain = *runner.chain;
    double *work = refits->work + ppl_warp() * work_size;
    if (PPL_HAS_CENTRING(run)) ppl_close_centred_window(run, &runner, &chain, work);
    else ppl_close_window(&chain, 1, work);
    runner.awaits_refit = 0;
    if (ppl_carries_on(run, &runner, &chain)) ppl_resume(&chain);
    ppl_translate_query(run, &runner, &chain);
    ppl_put_down(run, &runner, &chain);
  }
}
