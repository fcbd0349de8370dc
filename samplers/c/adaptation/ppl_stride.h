/* How far a transition goes, from how quickly the draws of the last two windows have mixed. */
#ifndef PPL_STRIDE_H
#define PPL_STRIDE_H

#include "ppl_chain.h"

/* The least effective size among neighbouring series, each judged from its jumps as if it were an
 * autoregression. */
PPL_FUNCTION double effective_rows(const double *series, ppl_int count, ppl_int width,
                                   ppl_int rows) {
  const ppl_vd all = ppl_vsplat((double)rows), zero = ppl_vsplat(0);
  ppl_vd least = ppl_vsplat(PPL_INF);
  PPL_EACH_BLOCK(i, count) {
    const ppl_vd first = ppl_vload_strided(series + i, 1, count - i);
    ppl_vd sum = zero, squares = zero, jumps = zero, before = first;
    for (ppl_int row = 1; row < rows; row++) {
      ppl_vd now = ppl_vload_strided(series + row * width + i, 1, count - i);
      ppl_vd value = now - first, jump = now - before;
      sum += value, squares += value * value, jumps += jump * jump, before = now;
    }
    squares -= sum * sum / all;
    ppl_vd size = all * jumps / ppl_vmaximum(4 * squares - jumps, jumps);
    size = ppl_vselect(ppl_vlt(zero, squares), size, all);
    least = ppl_vselect(ppl_vbfirst(count - i), ppl_vminimum(least, size), least);
  }
  return ppl_vreduce_minimum(least);
}

typedef struct {
  double logp, slowest_coordinate;
} effective_sizes;

PPL_INLINE effective_sizes measure_mixing(const ppl_chain *chain) {
  const ppl_int rows = chain->state.window_rows;
  const ppl_vectors *vectors = &chain->vectors;
  return PPL_STRUCT(effective_sizes){
      effective_rows(vectors->window_logps, 1, 1, rows),
      effective_rows(vectors->window_positions, chain->plan.dimension, chain->plan.width, rows)};
}

/* Gradients know nothing of a density's jumps, so where those are common the draws alone count. */
PPL_INLINE int jumps_often(const ppl_state *state) {
  return PPL_JUMPS_ONE_IN * state->jumps > state->tuned - state->window_start;
}

/* A stride that meets a jump or a wall is lost whole, where short steps keep what came before. */
PPL_INLINE int may_stride(const ppl_chain *chain) {
  const ppl_state *state = &chain->state;
  const int meets_walls = PPL_WALLS_ONE_IN * state->walls > state->tuned - state->window_start;
  const int has_time = state->warmup_length - state->tuned >= PPL_STRIDE_TUNING_LENGTH;
  const int has_room = ppl_iminimum(chain->plan.max_depth, chain->plan.early_max_depth) > 1;
  if (!chain->plan.adapts_path || !has_room || meets_walls || jumps_often(state)) return 0;
  return ppl_age(state) >= PPL_RECENTLY_TRANSIENT && (state->stride_time > 0 || has_time);
}

PPL_INLINE double clipped(double x, double least, double most) {
  return ppl_minimum(ppl_maximum(x, least), most);
}

/* The slowest coordinate's effective draws for each transition. */
PPL_INLINE double slowest_share(const ppl_chain *chain, effective_sizes sizes) {
  const double rows = (double)chain->state.window_rows;
  const double chance = ppl_sqrt(2 * PPL_LIBM(log)((double)chain->plan.dimension) / rows);
  const double share = sizes.slowest_coordinate / rows * PPL_LIBM(exp)(PPL_SLOW_BY_CHANCE * chance);
  /* Rows that are some transitions apart tell of those between only as far as they are alike. */
  return share / ppl_maximum((double)chain->state.window_thinning * (1 - share), 1);
}

PPL_INLINE ppl_vd column_variances(const double *columns, ppl_int width, ppl_int rows) {
  ppl_vd sum = ppl_vsplat(0), squares = sum;
  for (ppl_int row = 1; row < rows; row++) {
    const ppl_vd value = ppl_vload(columns + row * width) - ppl_vload(columns);
    sum += value, squares += value * value;
  }
  return (squares - sum * sum / (double)rows) / (double)rows;
}

/* The largest deviation of a coordinate, in the scale that a diagonal mass matrix gives it. */
PPL_FUNCTION double widest_coordinate(const ppl_chain *chain) {
  const ppl_int width = chain->plan.width, rows = chain->state.window_rows;
  ppl_vd widest = ppl_vsplat(1);
  PPL_EACH_BLOCK(i, width) {
    const ppl_vd product = column_variances(chain->vectors.window_positions + i, width, rows) *
                           column_variances(chain->vectors.window_gradients + i, width, rows);
    widest = ppl_vselect(ppl_vlt(widest, product), product, widest);
  }
  return ppl_sqrt(ppl_sqrt(ppl_vreduce_maximum(widest)));
}

/* A slow coordinate needs longer strides, as long as it has the room for them. Or it is waiting on
 * the energy, as at a barrier or if the log density is slow too. Only fresh momentum changes that,
 * so a transition repeats its trajectory. */
PPL_INLINE void tune_stride(ppl_chain *chain, effective_sizes sizes) {
  ppl_state *state = &chain->state;
  const double share = slowest_share(chain, sizes);
  const int is_logp_slow = sizes.logp < PPL_LOGP_LEAD * sizes.slowest_coordinate;
  const double affordable = (double)((ppl_int)1 << chain->plan.max_depth) * state->step_size / 2;
  const double room = PPL_STRIDE_PER_WIDTH * widest_coordinate(chain);

  const double older = (double)state->window_older_rows / (double)state->window_rows;
  double time = older * state->older_stride_time + (1 - older) * state->stride_time;
  const double change = ppl_sqrt(PPL_STRIDE_SHARE / share); /* a short move's share is its square */
  const int is_stalled = share < PPL_STALLED_SHARE && ppl_age(state) > PPL_STALLED_LENGTH;
  const double most_change = is_stalled ? change : PPL_MOST_STRIDE_CHANGE;
  time *= clipped(change, PPL_LEAST_STRIDE_CHANGE, is_logp_slow ? 1 : most_change);
  state->older_stride_time = state->stride_time;
  state->stride_time = ppl_minimum(time, ppl_minimum(room, affordable));
  state->stride_time = ppl_maximum(state->stride_time, PPL_USUAL_STRIDE);

  const double wanted = time > room ? PPL_STRIDE_SHARE : PPL_REPEAT_SHARE;
  const int awaits_energy = is_logp_slow || time > room;
  const double most_growth = awaits_energy ? (is_stalled ? 4 : 2) : 1;
  const double growth = clipped(wanted / share, PPL_LEAST_REPEAT_CHANGE, most_growth);
  const double repeats =
      ppl_minimum((double)state->repeats * growth + 0.5, affordable / state->stride_time);
  /* Steps on discrete variables, which a slow chain may be waiting on, would not be repeated. */
  const double most = chain->plan.changes_density ? 1 : PPL_MOST_REPEATS;
  state->repeats = (ppl_int)clipped(repeats, 1, most);
}

/* Begin or end striding. NUTS's trajectories have lasted for about `duration`. */
PPL_INLINE void choose_striding(ppl_chain *chain, double duration) {
  ppl_state *state = &chain->state;
  if (may_stride(chain) == (state->stride_time > 0)) return;
  const double time = ppl_maximum(PPL_STRIDE_PER_DURATION * duration, PPL_USUAL_STRIDE);
  state->stride_time = state->older_stride_time = state->stride_time > 0 ? 0 : time;
  state->repeats = 1;
  state->step_size_updates = 0;
}

/* A new mass matrix has made the posterior rounder by this factor, so strides were too long. */
PPL_INLINE void shorten_stride(ppl_state *state, double gain) {
  if (!state->stride_time || gain < PPL_GAIN_TO_SHORTEN) return;
  state->stride_time = ppl_maximum(state->stride_time / gain, PPL_USUAL_STRIDE);
  state->older_stride_time = state->stride_time;
  state->repeats = 1;
}

#endif
