/* What warm-up does at the end of a window: fit the mass matrix to it and the one before, decide
 * whether the chain has settled, and plan the next. All of it goes by counts. */
#include "adaptation/ppl_correction.h"
#include "transition/ppl_metric.h"
#include "adaptation/ppl_restart.h"
#include "adaptation/ppl_stride.h"

PPL_EXPORT ppl_int ppl_refit_work(const ppl_plan *plan) {
  ppl_int rank = ppl_padded(plan->max_rank), rows = plan->window_room;
  ppl_int full_rows = 2 * rows + 3 * rank + 8, subspace_rows = 2 * rows + 4 * rank + 2;
  return full_rows * plan->width + subspace_rows * rank + 16 * PPL_PADDING;
}

/* Subtract each column's mean, and put its sum of squares into `squares`. */
PPL_FUNCTION void centre(ppl_matrix to, const double *from, double *squares) {
  PPL_EACH_BLOCK(i, to.width) {
    ppl_vd first = ppl_vload(from + i), mean = ppl_vsplat(0), sum = mean;
    for (ppl_int row = 0; row < to.rows; row++)
      mean += ppl_vload(from + row * to.width + i) - first;
    mean = first + mean / (double)to.rows;
    for (ppl_int row = 0; row < to.rows; row++) {
      ppl_vd deviation = ppl_vload(from + row * to.width + i) - mean;
      ppl_vstore(ppl_row(to, row) + i, deviation);
      sum = ppl_vfma(deviation, deviation, sum);
    }
    ppl_vstore(squares + i, sum);
  }
}

/* Whether the log density and every coordinate have crossed their ranges often enough, and no
 * dense metric is waiting for more draws. */
PPL_INLINE int has_settled(const ppl_chain *chain, effective_sizes sizes, double steps_per_draw) {
  const ppl_plan *plan = &chain->plan;
  const ppl_state *state = &chain->state;
  /* What needs many steps for a stride may have slower parts that have not shown yet. */
  const double hardship = state->stride_time > 0 ? steps_per_draw / PPL_EASY_STEPS : 1;
  if ((double)ppl_age(state) < PPL_SETTLED_LENGTH * ppl_maximum(hardship, 1)) return 0;
  int lacks_rows = 100 * state->window_rows < PPL_DENSE_ROWS_PERCENT * plan->dimension;
  if (plan->metric == PPL_METRIC_DENSE && lacks_rows) return 0;
  double enough = (double)ppl_iminimum(PPL_SETTLED_ESS, plan->window_capacity / PPL_SETTLED_ONE_IN);
  return ppl_minimum(sizes.logp, sizes.slowest_coordinate) >= enough;
}

/* The size of the largest subspace that the draws can tell about and the budget can pay for. */
PPL_INLINE ppl_int subspace_size(const ppl_plan *plan, ppl_int rows, double budget) {
  const ppl_int dimension = plan->dimension;
  if (dimension == 1) return 0;
  if (plan->metric != PPL_METRIC_AUTO) budget = PPL_INF;
  int has_rows = 100 * (rows - PPL_FULL_SPARE_ROWS) >= PPL_FULL_ROWS_PERCENT * dimension;
  if (dimension <= plan->max_rank && has_rows && ppl_fit_cost(plan, rows, dimension) <= budget)
    return dimension;
  ppl_int size = ppl_iminimum(rows / PPL_ROWS_PER_RANK, dimension / 2);
  size = ppl_iminimum(size, plan->max_rank) / 4 * 4; /* products take four rows at a time */
  while (size && ppl_fit_cost(plan, rows, size) > budget) size = size / 8 * 4;
  return size;
}

/* How quickly the whitened gradient changes between the latest draws. The step size goes as its
 * inverse, which carries the step size over from one metric to the next. */
PPL_FUNCTION double stiffness(const ppl_chain *chain, ppl_matrix g, ppl_arena arena) {
  const double *gradients = chain->vectors.window_gradients;
  double *change = ppl_new_matrix(&arena, 1, g.width).values, sum = 0;
  double *force = ppl_new_matrix(&arena, 1, g.width).values;
  for (ppl_int row = ppl_imaximum(g.rows - PPL_STIFFNESS_ROWS, g.rows / 2); row < g.rows; row++) {
    const double *later = gradients + row * g.width;
    ppl_add_multiple(change, later, -1, later - g.width, g.width);
    ppl_whiten(chain, force, change);
    sum += ppl_row_dot(force, force, g.width);
  }
  return ppl_sqrt(sum);
}

/* Set each scale to (variance of draws / variance of gradients)^(1/4), and whiten both by it. */
PPL_INLINE void fit_diagonal(ppl_chain *chain, ppl_matrix x, ppl_matrix g, ppl_arena arena) {
  double *x_squares = ppl_new_matrix(&arena, 1, x.width).values;
  double *g_squares = ppl_new_matrix(&arena, 1, x.width).values;
  const double most_deviations = jumps_often(&chain->state) ? 1 : PPL_MOST_DEVIATIONS;
  centre(x, chain->vectors.window_positions, x_squares);
  centre(g, chain->vectors.window_gradients, g_squares);
  PPL_EACH_BLOCK(i, x.width) {
    ppl_vd x_norm = ppl_vsqrt(ppl_vload(x_squares + i));
    ppl_vd scale = ppl_vsqrt(x_norm / ppl_vsqrt(ppl_vload(g_squares + i)));
    /* Where the density is straight, gradients set no bound, so grow by steps. */
    scale = ppl_vat_most(scale, x_norm * (most_deviations / ppl_sqrt((double)x.rows)));
    ppl_vb is_usable = ppl_vband(ppl_vlt(ppl_vsplat(PPL_LEAST_SCALE), scale),
                                 ppl_vlt(scale, ppl_vsplat(PPL_LARGEST_SCALE)));
    scale = ppl_vselect(is_usable, scale, ppl_vload(chain->vectors.scale + i));
    ppl_vstore(chain->vectors.scale + i, scale);
    ppl_vd inverse = ppl_vselect(is_usable, 1 / scale, ppl_vsplat(0));
    for (ppl_int row = 0; row < x.rows; row++) {
      ppl_vstore(ppl_row(x, row) + i, ppl_vload(ppl_row(x, row) + i) * inverse);
      ppl_vstore(ppl_row(g, row) + i, ppl_vload(ppl_row(g, row) + i) * scale);
    }
  }
}

PPL_INLINE double widest_stretch(const ppl_chain *chain) {
  double widest = 1;
  for (ppl_int k = 0; k < chain->state.rank; k++)
    widest = ppl_maximum(widest, 1 + chain->vectors.stretches[k]);
  return widest;
}

/* Returns what the refit cost. */
PPL_INLINE double refit_metric(ppl_chain *chain, double budget, int has_old_units,
                               ppl_arena arena) {
  const ppl_plan *plan = &chain->plan;
  ppl_state *state = &chain->state;
  const ppl_int rows = state->window_rows, size = subspace_size(plan, rows, budget);
  /* A correction that made steps cheap leaves no budget to fit its like again. It stays. */
  if (rows < PPL_SHORTEST_WINDOW || (size < state->rank && PPL_ROWS_PER_RANK * size < rows))
    return 0;

  ppl_matrix x = ppl_new_matrix(&arena, rows, plan->width);
  ppl_matrix g = ppl_new_matrix(&arena, rows, plan->width);
  const double before = stiffness(chain, g, arena), widest = widest_stretch(chain);
  fit_diagonal(chain, x, g, arena);
  state->rank = state->is_dense = 0;
  if (size && !jumps_often(state)) ppl_fit_correction(chain, x, g, size, arena);

  double ratio = before / stiffness(chain, g, arena);
  if (!(has_old_units && ratio > 0 && ratio < PPL_INF)) ratio = 1;
  if (plan->adapts_step_size)
    state->step_size = ppl_minimum(state->step_size * ratio, PPL_LARGEST_STEP);
  state->step_size_updates =
      ppl_iminimum(state->step_size_updates, ppl_age(state) / PPL_KEPT_UPDATES_ONE_IN);
  if (ratio < PPL_LEAST_LIKE_RATIO || ratio > PPL_MOST_LIKE_RATIO) state->step_size_updates = 0;
  shorten_stride(state, ppl_maximum(ratio, widest_stretch(chain) / widest));
  return ppl_fit_cost(plan, rows, size);
}

/* The transitions at the end of a warm-up of this length that tune the step size alone. */
PPL_INLINE ppl_int closing_length(ppl_int length) {
  const ppl_int least = ppl_iminimum(length / PPL_CLOSING_ONE_IN, PPL_CLOSING_LENGTH);
  return ppl_imaximum(length * PPL_CLOSING_PERCENT / 100, least);
}

PPL_INLINE void open_window(ppl_chain *chain) {
  const ppl_plan *plan = &chain->plan;
  const ppl_vectors *vectors = &chain->vectors;
  ppl_state *state = &chain->state;
  ppl_int last_end = state->warmup_length - closing_length(state->warmup_length);
  ppl_int length = ppl_imaximum(ppl_age(state) * PPL_WINDOW_PERCENT / 100, PPL_SHORTEST_WINDOW);
  length = ppl_imaximum(length, ppl_since_start(state) * PPL_VALLEY_PERCENT / 100);
  if (state->tuned + length * PPL_LAST_WINDOW_PERCENT / 100 > last_end)
    length = last_end - state->tuned;
  state->window_start = state->tuned;
  state->jumps = state->walls = 0;
  state->window_end = state->tuned + length;
  state->gradients_before_window = state->gradients;
  state->window_thinning = 1 + length * 100 / (plan->window_capacity * PPL_FILL_PERCENT);

  ppl_int room = plan->window_capacity - (length / state->window_thinning + 1);
  ppl_int kept = state->window_rows - state->window_older_rows;
  if (plan->metric == PPL_METRIC_DENSE) /* needs more rows than dimensions, even if stale */
    kept = ppl_imaximum(kept, ppl_iminimum(plan->dimension, ppl_age(state)));
  kept = ppl_iminimum(ppl_iminimum(kept, state->window_rows), room);
  ppl_int dropped = state->window_rows - kept, width = plan->width;
  ppl_copy(vectors->window_positions, vectors->window_positions + dropped * width, kept * width);
  ppl_copy(vectors->window_gradients, vectors->window_gradients + dropped * width, kept * width);
  for (ppl_int row = 0; row < kept; row++)
    ppl_store(vectors->window_logps + row, vectors->window_logps[dropped + row]);
  state->window_rows = state->window_older_rows = kept;
}

/* Returns what it cost. The old metric says nothing of a window that is in new units. */
PPL_EXPORT double ppl_close_window(ppl_chain *chain, int has_old_units, double *work) {
  const ppl_plan *plan = &chain->plan;
  ppl_state *state = &chain->state;
  if (ppl_starts_again(chain)) return 0;
  double length = (double)(state->tuned - state->window_start);
  double steps_per_draw = (double)(state->gradients - state->gradients_before_window) / length;
  int is_last = state->tuned >= state->warmup_length - closing_length(state->warmup_length);
  if (ppl_age(state) >= PPL_RECENTLY_TRANSIENT && state->window_rows > PPL_MIXING_ROWS) {
    effective_sizes sizes = measure_mixing(chain);
    const double duration = state->stride_time * (double)state->repeats;
    if (state->stride_time > 0) tune_stride(chain, sizes);
    const double new_duration = state->stride_time * (double)state->repeats;
    const int may_end = plan->ends_warmup_early && new_duration <= PPL_SETTLED_GROWTH * duration;
    if (!is_last && may_end && has_settled(chain, sizes, steps_per_draw)) {
      is_last = 1;
      ppl_int closing = closing_length(state->tuned);
      state->warmup_length = ppl_iminimum(state->tuned + closing, state->warmup_length);
    }
  }
  choose_striding(chain, steps_per_draw * state->step_size);

  /* A refit may cost a part of the transitions that it serves: the next window's, or the draws'. */
  double draw_cost = steps_per_draw * (plan->gradient_cost + ppl_stretch_cost(plan, state->rank));
  double budget = draw_cost * (is_last ? PPL_DRAWS_SERVED : length);
  double cost = refit_metric(chain, budget, has_old_units, PPL_STRUCT(ppl_arena){work});
  if (is_last) state->window_end = state->window_rows = state->window_older_rows = 0;
  else open_window(chain);
  return cost;
}
