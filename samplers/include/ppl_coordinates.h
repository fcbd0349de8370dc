/* A chain's own coordinates, for a job with centring.
 *
 * The model's kernels always see the model's position. While centring is on, the state machine
 * sees a standardised one, and a small kernel translates each way. While it is off the two are the
 * same, and nothing runs. Windows hold the model's coordinates, which no new weights make stale.
 */
#ifndef PPL_COORDINATES_H
#define PPL_COORDINATES_H

#include "ppl_machine.h"
#include "ppl_run.h"

/* The vectors of a chain's `coordinates`. centring.py knows the first five. */
enum {
  PPL_CENTRING_SCALARS,
  PPL_PRIOR_WEIGHT,
  PPL_PRECISION,
  PPL_PULL,
  PPL_MODEL_POSITION,
  PPL_MODEL_QUERY,
  PPL_MODEL_GRADIENT,
  PPL_UNUSED_OUTPUTS, /* three of them */
  PPL_CENTRING_WORK = PPL_UNUSED_OUTPUTS + 3
};

typedef struct {
  double is_on;
  double log_jacobian;       /* at the position */
  double query_log_jacobian; /* at the query */
} ppl_centring_scalars;

PPL_INLINE double *ppl_coordinate(const ppl_run *run, const ppl_runner *runner, int which) {
  return runner->coordinates + which * run->centring->stride;
}

PPL_INLINE ppl_centring_scalars *ppl_centring_of(const ppl_runner *runner) {
  return (ppl_centring_scalars *)runner->coordinates;
}

PPL_INLINE int ppl_is_recentred(const ppl_run *run, const ppl_runner *runner) {
  return run->centring && ppl_centring_of(runner)->is_on;
}

/* The weights are the second to fourth inputs of both kernels. */
PPL_INLINE int ppl_translate(const ppl_run *run, const ppl_runner *runner, const ppl_kernel *kernel,
                             void **io) {
  for (int k = 0; k < 3; k++) io[1 + k] = ppl_coordinate(run, runner, PPL_PRIOR_WEIGHT + k);
  double *work = ppl_coordinate(run, runner, PPL_CENTRING_WORK);
  if (kernel == run->centring->backward) work += run->centring->forward_work;
  return kernel->run(kernel, io, work);
}

/* Any index that these kernels take, the density takes too, and it reports a bad one. */
PPL_INLINE void ppl_to_model(const ppl_run *run, const ppl_runner *runner, double *standard,
                             double *position, double *log_jacobian) {
  void *io[] = {standard, 0, 0, 0, position, log_jacobian};
  ppl_translate(run, runner, run->centring->forward, io);
}

typedef struct {
  double *gradient, *position; /* standardised */
  double *locations, *scales;
} ppl_translation;

PPL_INLINE void ppl_from_model(const ppl_run *run, const ppl_runner *runner, double *position,
                               double *gradient, ppl_translation to) {
  void *io[] = {position, 0, 0, 0, gradient, to.gradient, to.position, to.locations, to.scales};
  ppl_translate(run, runner, run->centring->backward, io);
}

PPL_INLINE ppl_translation ppl_unused_outputs(const ppl_run *run, const ppl_runner *runner) {
  double *first = ppl_coordinate(run, runner, PPL_UNUSED_OUTPUTS);
  const ppl_int stride = run->centring->stride;
  return (ppl_translation){0, first, first + stride, first + 2 * stride};
}

/* Point the model's kernels at the model's coordinates. */
PPL_INLINE void ppl_connect_kernels(const ppl_run *run, ppl_runner *runner) {
  const ppl_vectors *own = &runner->chain->vectors;
  int is_on = ppl_is_recentred(run, runner);
  runner->density_io[0] = is_on ? ppl_coordinate(run, runner, PPL_MODEL_QUERY) : own->query;
  runner->density_io[run->input_count + 2] =
      is_on ? ppl_coordinate(run, runner, PPL_MODEL_GRADIENT) : own->gradient;
  runner->variables_io[0] = is_on ? ppl_coordinate(run, runner, PPL_MODEL_POSITION) : own->position;
}

/* Before the density runs. */
PPL_INLINE void ppl_translate_query(const ppl_run *run, ppl_runner *runner) {
  if (!ppl_is_recentred(run, runner)) return;
  ppl_to_model(run, runner, runner->chain->vectors.query, runner->density_io[0],
               &ppl_centring_of(runner)->query_log_jacobian);
}

/* As ppl_consume, for an answer in the model's coordinates. */
PPL_INLINE int ppl_consume_translated(const ppl_run *run, ppl_runner *runner) {
  ppl_chain *chain = runner->chain;
  const ppl_vectors *vectors = &chain->vectors;
  const ppl_int width = chain->plan.width, row = chain->state.window_rows;
  const ppl_int exits = chain->state.exits;
  const int slot = chain->awaits_step ? chain->tree.newest : 0;
  const int is_on = ppl_is_recentred(run, runner);
  double *gradient = runner->density_io[run->input_count + 2];
  if (is_on) {
    ppl_translation to = ppl_unused_outputs(run, runner);
    to.gradient = vectors->gradient;
    ppl_from_model(run, runner, runner->density_io[0], gradient, to);
    *vectors->logp += ppl_centring_of(runner)->query_log_jacobian;
  }
  int outcome = ppl_consume(chain);
  if (!is_on) return outcome;

  if (chain->state.window_end) ppl_copy(ppl_point(chain, slot, PPL_GRADIENT), gradient, width);
  if (outcome != PPL_TRANSITION_MADE) return outcome;
  if (chain->state.exits > exits) ppl_copy(vectors->last_exit, runner->density_io[0], width);
  double *position = runner->variables_io[0];
  double *log_jacobian = &ppl_centring_of(runner)->log_jacobian;
  ppl_to_model(run, runner, vectors->position, position, log_jacobian);
  if (chain->state.window_rows > row) {
    const double *chosen = ppl_point(chain, chain->tree.choice, PPL_GRADIENT);
    ppl_copy(vectors->window_positions + row * width, position, width);
    ppl_copy(vectors->window_gradients + row * width, chosen, width);
    vectors->window_logps[row] -= *log_jacobian;
  }
  return outcome;
}

#endif
