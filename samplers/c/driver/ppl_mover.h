/* One thread's hold on a particle: its memory, its densities, and its place in the mixture. */
#ifndef PPL_MOVER_H
#define PPL_MOVER_H

#include "driver/ppl_particles.h"
#include "driver/ppl_threads.h"

typedef struct {
  double *position, *gradient, *shares; /* the latter of the components */
  double source, target, logp;
  double log_mixture, distance;
  ppl_int nearest;
} particle;

typedef struct {
  ppl_swarm *swarm;
  const ppl_component *components;
  ppl_chain chain; /* the integrator's */
  particle now, trial;
  double *source_work, *kernel_work, *source_gradient, *offset, *whitened, *zeros;
  void **io;
  int status;
} mover;

enum { VECTORS = 9 + 2 * PPL_POINT_VECTORS };

PPL_INLINE double *take(double **work, ppl_int size) {
  double *part = *work;
  *work += (size + 15) / 8 * 8;
  return part;
}

PPL_INLINE ppl_int work_size(const ppl_swarm *swarm) {
  ppl_int size = swarm->source_work + swarm->kernel_work + VECTORS * swarm->width;
  size += 2 * swarm->component_count + swarm->noise_count + swarm->output_count + 4;
  for (ppl_int k = 0; k < swarm->noise_count; k++) size += swarm->noise_sizes[k];
  return size + 16 * (VECTORS + 5 + swarm->noise_count);
}

PPL_FUNCTION void lay_out(mover *at, double *work) {
  const ppl_swarm *swarm = at->swarm;
  at->source_work = take(&work, swarm->source_work);
  at->kernel_work = take(&work, swarm->kernel_work);
  ppl_vectors *vectors = &at->chain.vectors;
  double **each[] = {&at->now.position, &at->now.gradient, &at->trial.position,
                     &at->trial.gradient, &at->source_gradient, &at->offset,
                     &at->whitened, &at->zeros, &vectors->scratch};
  for (int k = 0; k < 9; k++) *each[k] = take(&work, swarm->width);
  vectors->points = take(&work, 2 * PPL_POINT_VECTORS * swarm->width);
  at->now.shares = take(&work, swarm->component_count);
  at->trial.shares = take(&work, swarm->component_count);
  at->io = (void **)take(&work, swarm->noise_count + swarm->output_count + 4);
  for (ppl_int k = 0; k < swarm->noise_count; k++)
    at->io[2 + k] = take(&work, swarm->noise_sizes[k]);
  at->chain.plan.dimension = swarm->dimension;
  at->chain.plan.width = swarm->width;
  at->chain.plan.max_energy_error = 1000; /* as for NUTS */
  at->chain.tree.stages = 1;
}

PPL_FUNCTION void refresh_noise(mover *at) {
  for (ppl_int k = 0; k < at->swarm->noise_count; k++)
    ppl_fill_with_noise(&at->chain.random, at->io[2 + k], at->swarm->noise_sizes[k]);
}

/* A kernel with no gradient takes an idle number first, and gives its derivative. */
PPL_FUNCTION double density(mover *at, const ppl_kernel *kernel, double *work, double *position,
                            double *gradient) {
  const ppl_swarm *swarm = at->swarm;
  double logp = 0, idle;
  at->io[0] = at->io[1] = position;
  at->io[2 + swarm->noise_count] = &logp;
  at->io[3 + swarm->noise_count] = swarm->has_gradient ? gradient : &idle;
  if (!at->status) at->status = kernel->run(kernel, at->io + swarm->has_gradient, work);
  return !at->status && ppl_abs(logp) < PPL_INF ? logp : -PPL_INF;
}

PPL_INLINE void temper(const ppl_swarm *swarm, particle *x) {
  const double beta = swarm->beta;
  x->logp = x->target > -PPL_INF ? (1 - beta) * x->source + beta * x->target : -PPL_INF;
}

/* The target is not asked where the source is 0, so a simulator never sees such values. */
PPL_FUNCTION void evaluate(mover *at, particle *x) {
  const ppl_swarm *swarm = at->swarm;
  x->target = -PPL_INF;
  x->source = density(at, swarm->source, at->source_work, x->position, at->source_gradient);
  if (swarm->task != PPL_CLIMB) refresh_noise(at);
  if (x->source > -PPL_INF)
    x->target = density(at, swarm->target, at->kernel_work, x->position, x->gradient);
  temper(swarm, x);
  if (!swarm->has_gradient || swarm->beta == 1) return;
  const ppl_vd beta = ppl_vsplat(swarm->beta);
  PPL_EACH_BLOCK(i, swarm->width) {
    const ppl_vd source = (1 - beta) * ppl_vload(at->source_gradient + i);
    ppl_vstore(x->gradient + i, ppl_vfma(beta, ppl_vload(x->gradient + i), source));
  }
}

PPL_INLINE ppl_chain *metric(mover *at, double *origin, double *scale, double *stretch) {
  ppl_chain *chain = &at->chain;
  chain->vectors.position = origin;
  chain->vectors.scale = scale;
  chain->vectors.directions = stretch;
  chain->state.rank = chain->state.is_dense = stretch != 0;
  return chain;
}

PPL_FUNCTION void standardise(mover *at, const ppl_component *of, const double *position) {
  ppl_add_multiple(at->offset, position, -1, of->mean, at->swarm->width);
  ppl_whiten(metric(at, 0, of->inverse_scale, of->inverse_stretch), at->whitened, at->offset);
}

PPL_FUNCTION void locate(mover *at, particle *x) {
  const ppl_swarm *swarm = at->swarm;
  double total = 0;
  for (ppl_int k = 0; k < swarm->component_count; k++) {
    standardise(at, at->components + k, x->position);
    const double distance = ppl_dot(at->whitened, at->whitened, swarm->width);
    x->shares[k] = at->components[k].log_peak - 0.5 * distance;
    if (!k || x->shares[k] > x->shares[x->nearest]) x->nearest = k, x->distance = distance;
  }
  const double highest = x->shares[x->nearest];
  for (ppl_int k = 0; k < swarm->component_count; k++) total += ppl_exp(x->shares[k] - highest);
  x->log_mixture = highest + ppl_log(total);
}

#endif
