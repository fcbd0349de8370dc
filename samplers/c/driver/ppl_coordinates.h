/* A chain's own coordinates, for a job with centring.
 *
 * The model's kernels always see the model's position. While centring is on, the state machine
 * sees a standardised one, and a small kernel translates each way. While it is off the two are the
 * same, and nothing runs. Windows hold the model's coordinates, which no new weights make stale.
 */
#ifndef PPL_COORDINATES_H
#define PPL_COORDINATES_H

#include "driver/ppl_machine.h"
#include "driver/ppl_run.h"

/* A GPU's code has the two kernels compiled in, each in a namespace, or no centring at all. */
#if !defined(__CUDACC__)
#define PPL_HAS_CENTRING(run) ((run)->centring != 0)
#define PPL_RUN_CENTRING(name, kernel, ...) (kernel)->run(kernel, __VA_ARGS__)
#elif defined(PPL_WITH_CENTRING)
#define PPL_HAS_CENTRING(run) 1
#define PPL_RUN_CENTRING(name, ...) name::ppl_run_phases(__VA_ARGS__)
#else
#define PPL_HAS_CENTRING(run) 0
#define PPL_RUN_CENTRING(...)
#endif

/* The vectors of a chain's `coordinates`. centring.py knows the first six. */
enum {
  PPL_CENTRING_SCALARS,
  PPL_PRIOR_WEIGHT,
  PPL_PRECISION,
  PPL_PULL,
  PPL_MODEL_POSITION,
  PPL_IS_NON_CENTRED, /* 1 or 0 */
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
  return PPL_HAS_CENTRING(run) && ppl_centring_of(runner)->is_on;
}

/* The weights are the second to fourth inputs of both kernels. */
PPL_INLINE void ppl_pass_weights(const ppl_run *run, const ppl_runner *runner, void **io) {
  for (int k = 0; k < 3; k++) io[1 + k] = ppl_coordinate(run, runner, PPL_PRIOR_WEIGHT + k);
}

/* Any index that these kernels take, the density takes too, and it reports a bad one. */
PPL_INLINE void ppl_to_model(const ppl_run *run, const ppl_runner *runner, double *standard,
                             double *position, double *log_jacobian) {
  void *io[] = {standard, 0, 0, 0, position, log_jacobian};
  ppl_pass_weights(run, runner, io);
  double *work = ppl_coordinate(run, runner, PPL_CENTRING_WORK);
  PPL_RUN_CENTRING(forward, run->centring->forward + runner->dataset, io, work);
}

typedef struct {
  double *gradient, *position; /* standardised */
  double *locations, *scales;
} ppl_translation;

PPL_INLINE void ppl_from_model(const ppl_run *run, const ppl_runner *runner, double *position,
                               double *gradient, ppl_translation to) {
  void *io[] = {position, 0, 0, 0, gradient, to.gradient, to.position, to.locations, to.scales};
  ppl_pass_weights(run, runner, io);
  double *work = ppl_coordinate(run, runner, PPL_CENTRING_WORK) + run->centring->forward_work;
  PPL_RUN_CENTRING(backward, run->centring->backward + runner->dataset, io, work);
}

PPL_INLINE ppl_translation ppl_unused_outputs(const ppl_run *run, const ppl_runner *runner) {
  double *first = ppl_coordinate(run, runner, PPL_UNUSED_OUTPUTS);
  const ppl_int stride = run->centring->stride;
  return PPL_STRUCT(ppl_translation){0, first, first + stride, first + 2 * stride};
}

/* Point the model's kernels at the model's coordinates. */
PPL_INLINE void ppl_connect_kernels(const ppl_run *run, ppl_runner *runner,
                                    const ppl_chain *chain) {
  const ppl_vectors *own = &chain->vectors;
  const int is_on = ppl_is_recentred(run, runner);
  double *query = is_on ? ppl_coordinate(run, runner, PPL_MODEL_QUERY) : own->query;
  double *gradient = is_on ? ppl_coordinate(run, runner, PPL_MODEL_GRADIENT) : own->gradient;
  double *position = is_on ? ppl_coordinate(run, runner, PPL_MODEL_POSITION) : own->position;
  PPL_ON_ONE_LANE(runner->density_io[0] = query, runner->variables_io[0] = position,
                  runner->density_io[run->input_count + 2] = gradient);
}

/* Before the density runs. */
PPL_INLINE void ppl_translate_query(const ppl_run *run, const ppl_runner *runner,
                                    const ppl_chain *chain) {
  if (!ppl_is_recentred(run, runner)) return;
  ppl_to_model(run, runner, chain->vectors.query, (double *)runner->density_io[0],
               &ppl_centring_of(runner)->query_log_jacobian);
}

/* As ppl_consume, for an answer in the model's coordinates. */
PPL_INLINE int ppl_consume_translated(const ppl_run *run, const ppl_runner *runner,
                                      ppl_chain *chain) {
  const ppl_vectors *vectors = &chain->vectors;
  const ppl_int width = chain->plan.width, row = chain->state.window_rows;
  const ppl_int exits = chain->state.exits;
  const int slot = chain->awaits_step ? chain->tree.pass.to : 0;
  const int is_on = ppl_is_recentred(run, runner);
  double *query = (double *)runner->density_io[0];
  double *gradient = (double *)runner->density_io[run->input_count + 2];
  if (is_on) {
    ppl_translation to = ppl_unused_outputs(run, runner);
    to.gradient = vectors->gradient;
    ppl_from_model(run, runner, query, gradient, to);
    ppl_store(vectors->logp, *vectors->logp + ppl_centring_of(runner)->query_log_jacobian);
  }
  int outcome = ppl_consume(chain);
  if (!is_on) return outcome;

  if (chain->state.window_end) ppl_copy(ppl_point(chain, slot, PPL_GRADIENT), gradient, width);
  if (outcome != PPL_TRANSITION_MADE) return outcome;
  double *position = (double *)runner->variables_io[0];
  double *log_jacobian = &ppl_centring_of(runner)->log_jacobian;
  if (chain->state.exits > exits)
    ppl_to_model(run, runner, vectors->exit, vectors->last_exit, log_jacobian);
  ppl_to_model(run, runner, vectors->position, position, log_jacobian);
  if (chain->state.window_rows > row) {
    const double *chosen = ppl_point(chain, chain->tree.choice, PPL_GRADIENT);
    ppl_copy(vectors->window_positions + row * width, position, width);
    ppl_copy(vectors->window_gradients + row * width, chosen, width);
    ppl_store(vectors->window_logps + row, vectors->window_logps[row] - *log_jacobian);
  }
  return outcome;
}

/* What the chain's own log density has beyond the model's, at its position. */
PPL_INLINE double ppl_log_jacobian(const ppl_run *run, const ppl_runner *runner) {
  return ppl_is_recentred(run, runner) ? ppl_centring_of(runner)->log_jacobian : 0;
}

#endif
