/* The moves of sequential Monte Carlo, on the density source^(1 - beta) target^beta.
 *
 * A particle carries a component of a normal mixture, drawn by how well each explains its position.
 * That gives HMC the mass matrix of the particle's own mode, and lets it jump to another.
 */
#include "driver/ppl_mover.h"

/* Times are in radians of a standard normal's phase, so a quarter cycle is an independent draw. */
#define SHORTEST_PATH 1.2
#define LONGEST_PATH 2.0
#define MOST_LEAPFROGS 32
#define CAUTIOUS_SHARE 0.125 /* of trajectories, whose steps are shorter, for a funnel's neck */
#define CAUTION 0.2
#define LARGEST_DILATION 2.0 /* its logarithm; most are far smaller */
#define CLIMBS_TO_RECOVER 8 /* its steps work best if some may lead down */
#define FIRST_CLIMB 0.01 /* in deviations: it only measures the curvature, and stays in its basin */
#define LEVEL 1e-6 /* a squared slope, for each deviation */
#define CLAIMED_COST 200000

/* Draw a component: given a particle, or else by the shares alone. */
PPL_FUNCTION ppl_int choose(mover *at, const particle *x) {
  double left = ppl_uniform(&at->chain.random);
  ppl_int k = 0;
  for (; k + 1 < at->swarm->component_count; k++) {
    left -= x ? ppl_exp(x->shares[k] - x->log_mixture) : at->components[k].share;
    if (left < 0) break;
  }
  return k;
}

PPL_INLINE void go_to_trial(mover *at) {
  const particle before = at->now;
  at->now = at->trial;
  at->trial = before;
}

/* Metropolis's rule. Returns the probability of acceptance. */
PPL_FUNCTION double judge(mover *at, double log_ratio) {
  const double chance = log_ratio > -PPL_INF ? ppl_exp(ppl_minimum(log_ratio, 0)) : 0;
  if (ppl_uniform(&at->chain.random) < chance) go_to_trial(at);
  return chance;
}

/* The same for a move that depends on the component, which must be as likely to lead back. */
PPL_FUNCTION double judge_within(mover *at, ppl_int k, double log_ratio) {
  if (!(log_ratio > -PPL_INF)) return 0;
  locate(at, &at->trial);
  const double before = at->now.shares[k] - at->now.log_mixture;
  return judge(at, log_ratio + (at->trial.shares[k] - at->trial.log_mixture) - before);
}

PPL_FUNCTION void draw_normal(mover *at, double *to) {
  ppl_copy(to, at->zeros, at->swarm->width);
  ppl_refresh_momentum(&at->chain.random, to, at->zeros, at->swarm->dimension, 2);
}

/* HMC. With no gradient there is no force, and its one step is a random walk. */
PPL_FUNCTION double walk(mover *at) {
  const ppl_swarm *swarm = at->swarm;
  const ppl_int k = choose(at, &at->now);
  const ppl_component *own = at->components + k;
  ppl_chain *chain = metric(at, at->now.position, own->real_scale, own->stretch);
  ppl_random *random = &chain->random;
  double step_size = own->step_size * (1 - PPL_STEP_JITTER * ppl_uniform(random));
  ppl_int steps = 1;
  if (swarm->has_gradient) {
    const double path = SHORTEST_PATH + (LONGEST_PATH - SHORTEST_PATH) * ppl_uniform(random);
    steps += (ppl_int)ppl_minimum(path / step_size, MOST_LEAPFROGS - 1);
    step_size = ppl_minimum(step_size, path / (double)steps);
  }
  if (ppl_uniform(random) < CAUTIOUS_SHARE) step_size *= CAUTION;

  double *momentum = ppl_point(chain, 0, PPL_MOMENTUM), *energies = chain->tree.energies;
  draw_normal(at, momentum);
  ppl_copy(ppl_point(chain, 0, PPL_OFFSET), at->zeros, swarm->width);
  ppl_whiten(chain, ppl_point(chain, 0, PPL_FORCE), at->now.gradient);
  energies[0] = 0.5 * ppl_dot(momentum, momentum, swarm->width) - at->now.logp;
  chain->vectors.query = at->trial.position;
  chain->vectors.gradient = at->trial.gradient;
  chain->vectors.logp = &at->trial.logp;
  ppl_begin_pass(chain, 0, 1, step_size, steps);
  do evaluate(at, &at->trial);
  while (!ppl_advance_pass(chain));
  return judge_within(at, k, energies[0] - energies[1]);
}

/* Towards the component's mean or away from it. In heavy tails HMC is slow at that. */
PPL_FUNCTION void dilate(mover *at) {
  const ppl_swarm *swarm = at->swarm;
  const ppl_int k = choose(at, &at->now);
  const double u = 2 * ppl_uniform(&at->chain.random) - 1;
  const double log_factor = LARGEST_DILATION * u * u * u;
  const double factor = ppl_exp(log_factor), *mean = at->components[k].mean;
  ppl_copy(at->trial.position, at->now.position, swarm->width);
  for (ppl_int i = 0; i < swarm->reals; i++)
    at->trial.position[i] = mean[i] + factor * (at->now.position[i] - mean[i]);
  evaluate(at, &at->trial);
  judge_within(at, k, at->trial.logp - at->now.logp + (double)swarm->reals * log_factor);
}

/* To a fresh draw of the mixture, or to the same place within another component, which suits
 * modes that are alike but not normal. Both have the ratio of an independence sampler. */
PPL_FUNCTION double jump(mover *at) {
  const ppl_component *components = at->components;
  const ppl_int from = choose(at, &at->now), to = choose(at, 0);
  if (from != to && ppl_uniform(&at->chain.random) < 0.5)
    standardise(at, components + from, at->now.position);
  else draw_normal(at, at->whitened);
  ppl_chain *chain = metric(at, components[to].mean, components[to].scale, components[to].stretch);
  ppl_unwhiten(chain, at->trial.position, at->whitened);
  evaluate(at, &at->trial);
  locate(at, &at->trial);
  return judge(at, (at->trial.logp - at->trial.log_mixture) - (at->now.logp - at->now.log_mixture));
}

/* Change each integer in turn, by up to about three times its spread within the modes. */
PPL_FUNCTION void step_integers(mover *at) {
  const ppl_swarm *swarm = at->swarm;
  ppl_random *random = &at->chain.random;
  for (ppl_int i = swarm->reals; i < swarm->dimension; i++) {
    const double whole = ppl_floor(at->now.position[i]), reach = ppl_uniform(random);
    const double spread = at->components[choose(at, 0)].scale[i];
    const double length = 1 + ppl_floor(3 * reach * reach * spread);
    at->now.position[i] = whole + ppl_minimum(ppl_uniform(random), 1 - 0x1p-20);
    ppl_copy(at->trial.position, at->now.position, swarm->width);
    at->trial.position[i] += ppl_uniform(random) < 0.5 ? length : -length;
    evaluate(at, &at->trial);
    judge(at, at->trial.logp - at->now.logp);
  }
  locate(at, &at->now);
}

PPL_FUNCTION void move(mover *at, double *rates) {
  const ppl_swarm *swarm = at->swarm;
  double walked = 0, jumped = 0;
  for (ppl_int step = 0; step < swarm->steps && !PPL_READ(swarm->stop); step++) {
    if (swarm->walks && swarm->reals) walked += walk(at);
    if (swarm->walks && swarm->has_gradient) dilate(at);
    if (swarm->walks && swarm->reals < swarm->dimension) step_integers(at);
    if (swarm->jumps) jumped += jump(at);
  }
  rates[0] = walked / (double)swarm->steps;
  rates[1] = jumped / (double)swarm->steps;
}

/* Gradient ascent with the steps of Barzilai and Borwein, until it is inside a known mode. */
PPL_FUNCTION void climb(mover *at) {
  const ppl_swarm *swarm = at->swarm;
  const ppl_int width = swarm->width;
  const ppl_component *own = at->components + at->now.nearest;
  double *slope = ppl_point(&at->chain, 0, 0), *next_slope = ppl_point(&at->chain, 1, 0);
  double rate = 0, level = 0;
  for (ppl_int k = 0; k < swarm->steps && at->now.distance > (double)swarm->dimension; k++) {
    ppl_chain *chain = metric(at, at->now.position, own->real_scale, own->stretch);
    ppl_whiten(chain, slope, at->now.gradient);
    const double steepness = ppl_dot(slope, slope, width);
    if (!(steepness > LEVEL && steepness < PPL_INF) || PPL_READ(swarm->stop)) return;
    if (!k) rate = FIRST_CLIMB / ppl_sqrt(steepness);
    if (k % CLIMBS_TO_RECOVER == 0) level = at->now.logp;
    ppl_add_multiple(at->offset, at->zeros, rate, slope, width);
    ppl_unwhiten(chain, at->trial.position, at->offset);
    evaluate(at, &at->trial);
    if (!(at->trial.logp >= level)) {
      rate /= 4;
      continue;
    }
    ppl_whiten(chain, next_slope, at->trial.gradient);
    const double bend = 1 - ppl_dot(slope, next_slope, width) / steepness;
    rate = bend > 0 ? rate / bend : 8 * rate;
    go_to_trial(at);
    locate(at, &at->now);
  }
}

PPL_FUNCTION void keep(mover *at, ppl_int row) {
  const ppl_swarm *swarm = at->swarm;
  refresh_noise(at);
  at->io[1] = at->now.position;
  for (ppl_int k = 0; k < swarm->output_count; k++)
    at->io[2 + swarm->noise_count + k] = swarm->outputs[k] + row * swarm->output_sizes[k];
  at->status = swarm->variables->run(swarm->variables, at->io + 1, at->kernel_work);
}

PPL_FUNCTION void visit(mover *at, ppl_int row) {
  const ppl_swarm *swarm = at->swarm;
  double *position = swarm->positions + row * swarm->dimension, *heights = swarm->heights + 2 * row;
  particle *x = &at->now;
  at->chain.random = (ppl_random){{(ppl_unsigned)swarm->key, (ppl_unsigned)swarm->other_key}, 0};
  ppl_seek(&at->chain.random, swarm->round, row);
  ppl_copy(x->position, at->zeros, swarm->width);
  __builtin_memcpy(x->position, position, 8 * swarm->dimension);
  if (swarm->task == PPL_KEEP) {
    keep(at, row);
    return;
  }
  if (swarm->task == PPL_CLIMB) refresh_noise(at);
  /* A simulated density is never drawn again for the same position, which would bias it. */
  x->source = heights[0], x->target = heights[1];
  temper(swarm, x);
  if (swarm->task == PPL_EVALUATE || (swarm->task != PPL_LOCATE && swarm->has_gradient))
    evaluate(at, x);
  if (swarm->task != PPL_EVALUATE) {
    at->components = swarm->components + (row >= swarm->count / 2) * swarm->component_count;
    locate(at, x);
    if (swarm->task == PPL_MOVE) move(at, swarm->rates + 2 * row);
    if (swarm->task == PPL_CLIMB && x->logp > -PPL_INF) climb(at);
    double *place = swarm->places + 3 * row;
    place[0] = (double)x->nearest, place[1] = x->distance, place[2] = x->log_mixture;
  }
  __builtin_memcpy(position, x->position, 8 * swarm->dimension);
  heights[0] = x->source, heights[1] = x->target;
}

PPL_EXPORT ppl_int ppl_mover_size(const ppl_swarm *swarm) { return work_size(swarm); }

/* Work for about `budget` operations, in a workspace that was zero at first. Returns whether
 * there is more to do. */
PPL_EXPORT int ppl_visit_particles(ppl_swarm *swarm, double *work, double budget) {
  mover at = {.swarm = swarm};
  lay_out(&at, work);
  const ppl_int share = 1 + (ppl_int)(CLAIMED_COST / swarm->cost);
  for (; budget > 0; budget -= (double)share * swarm->cost) {
    const ppl_int end = PPL_INCREASE(swarm->claimed, share);
    for (ppl_int row = end - share; row < end; row++) {
      if (row >= swarm->count || PPL_READ(swarm->stop)) return 0;
      visit(&at, row);
      if (!at.status) continue;
      __atomic_or_fetch(&swarm->status, at.status, __ATOMIC_RELAXED);
      PPL_WRITE(swarm->stop, 1);
    }
  }
  return 1;
}
