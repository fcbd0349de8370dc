/* Runs the sampler with every array in an allocation of its own, so that overruns show.
 * The test puts PLANS and the densities' source before this. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "adaptation/refit.c"
#include "driver/sampler.c"

enum { DRAWS = 30, VECTORS = sizeof(ppl_vectors) / sizeof(double *) };

static void run_chain(ppl_plan *plan, ppl_int family, int as_team) {
  const ppl_int dimension = plan->dimension, sizes[] = {family, dimension, 1}, one = 1;
  double *a = malloc(8 * dimension), *b = calloc(dimension * dimension, 8);
  for (ppl_int i = 0; i < dimension; i++) {
    a[i] = 3;
    for (ppl_int j = 0; j < dimension; j++) b[i * dimension + j] = 1.0 / (1 + i + j);
    b[i * dimension + i] += 0.01;
  }
  void *arrays[] = {a, b};
  ppl_kernel kernel = {ppl_run_density, ppl_run_chunks, sizes, arrays, 0, as_team ? 2 : 1,
                       (ppl_int[]){one, one}};
  double *values = malloc(8 * DRAWS * dimension);
  ppl_trace kept = {DRAWS, DRAWS, malloc(56 * DRAWS), malloc(32 * DRAWS), malloc(3 * DRAWS),
                    &values};
  ppl_trace traces[] = {{0}, kept};
  ppl_run run = {.plan = plan, .density = &kernel, .density_work = dimension, .traces = traces,
                 .close_window = (void *)ppl_close_window, .draws = DRAWS, .transitions = 5000,
                 .chain_count = 1, .thread_count = 1};

  ppl_runner places;
  ppl_vectors offsets;
  ppl_unsigned end = ppl_lay_out(&run, &places, &offsets, 0), starts[VECTORS];
  run.memory = calloc(end, 1);
  ppl_runner *runner = ppl_runner_at(&run, 0);
  runner->needs_start = 1;
  ppl_prepare(&run);
  double *arrays_apart[VECTORS];
  memcpy(starts, &offsets, sizeof starts);
  for (int k = 0; k < VECTORS; k++) {
    ppl_unsigned next = end;
    for (int j = 0; j < VECTORS; j++)
      if (starts[j] > starts[k] && starts[j] < next) next = starts[j];
    arrays_apart[k] = calloc(next - starts[k], 1);
  }
  ppl_vectors *vectors = &runner->chain->vectors;
  memcpy(vectors, arrays_apart, sizeof arrays_apart);
  runner->density_io[0] = vectors->query;
  runner->density_io[1] = vectors->logp;
  runner->density_io[2] = vectors->gradient;

  double *work = malloc(8 * ppl_refit_work(plan));
  while ((as_team ? ppl_lead : ppl_work)(&run, work, 1e6)) continue;
  printf("%lld %lld\n", runner->kept_draws, runner->chain->state.rank);

  void *owned[] = {a, b, values, kept.reals, kept.integers, kept.flags, run.memory, work};
  for (size_t k = 0; k < sizeof owned / sizeof *owned; k++) free(owned[k]);
  for (int k = 0; k < VECTORS; k++) free(arrays_apart[k]);
}

int main(void) {
  struct { ppl_int family; ppl_plan plan; } cases[] = {PLANS};
  for (size_t k = 0; k < sizeof cases / sizeof *cases; k++)
    run_chain(&cases[k].plan, cases[k].family, cases[k].family == REGRESSION);
  return 0;
}
