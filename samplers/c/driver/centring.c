/* What warm-up does at the end of a window if the job has centring: choose the weights, and have
 * the metric refitted in the coordinates that they give.
 *
 * An element's gradient, less that of a normal prior, is what everything else tells it. A line
 * through that is a normal likelihood, which with the prior gives a conditional mean and variance.
 * The chain moves in deviations from that mean. Where the line is true, those are independent of
 * all parents, whether the element has much data or none.
 */
#include "driver/ppl_coordinates.h"
#include "adaptation/ppl_restart.h"

#ifdef __CUDACC__ /* where refit.c is in the same unit */
#define CLOSE_WINDOW(run) ppl_close_window
#else
#define CLOSE_WINDOW(run) ((double (*)(ppl_chain *, int, double *))(run)->close_window)
#endif

typedef struct {
  ppl_int rows, width;
  double *values, *gradients, *locations, *scales; /* a row for each draw */
  const double *is_non_centred;
  double *weights[3], *data_shares, *couplings;
} survey;

PPL_EXPORT ppl_int ppl_centring_work(const ppl_plan *plan) {
  const ppl_int room = plan->window_room;
  const ppl_int rows = ppl_imaximum(2 * room, 4 * ppl_iminimum(room, PPL_CENTRING_ROWS) + 5);
  return (rows * plan->width + room + 15) / 8 * 8;
}

PPL_INLINE void pad(double *row, double value, const ppl_plan *plan) {
  for (ppl_int i = plan->dimension; i < plan->width; i += PPL_LANES)
    ppl_vstore_first(row + i, ppl_vsplat(value), plan->width - i);
}

/* Describe some of the window's draws. An element's gradient holds its children's standardised
 * coordinates still, so a child without data tells it nothing. */
PPL_FUNCTION survey take_survey(const ppl_run *run, ppl_runner *runner, const ppl_chain *chain,
                                ppl_int most, double *work) {
  const ppl_int width = chain->plan.width, stored = chain->state.window_rows;
  const ppl_int rows = ppl_iminimum(stored, most), size = rows * width;
  double *rest = work + 4 * size;
  survey s = {rows, width, work, work + size, work + 2 * size, work + 3 * size,
              ppl_coordinate(run, runner, PPL_IS_NON_CENTRED),
              {rest, rest + width, rest + 2 * width}, rest + 3 * width, rest + 4 * width};
  const double *prior_weights = ppl_coordinate(run, runner, PPL_PRIOR_WEIGHT);
  const double *precisions = ppl_coordinate(run, runner, PPL_PRECISION);
  const double *pulls = ppl_coordinate(run, runner, PPL_PULL);
  for (ppl_int row = 0; row < rows; row++) {
    ppl_int from = ((row + 1) * stored / rows - 1) * width, at = row * width;
    double *position = chain->vectors.window_positions + from;
    ppl_translation to = {s.gradients + at, s.values + at, s.locations + at, s.scales + at};
    ppl_from_model(run, runner, position, chain->vectors.window_gradients + from, to);
    pad(to.position, 0, &chain->plan);
    pad(to.gradient, 0, &chain->plan);
    pad(to.locations, 0, &chain->plan);
    pad(to.scales, -1, &chain->plan);
    PPL_EACH_BLOCK(i, width) {
      ppl_vd scale = ppl_vload(to.scales + i);
      ppl_vd prior = ppl_vload(prior_weights + i) / (scale * scale);
      ppl_vd precision = prior + ppl_vload(precisions + i), root = ppl_vsqrt(precision);
      ppl_vd mean = (prior * ppl_vload(to.locations + i) + ppl_vload(pulls + i)) / precision;
      /* The value that has the location and the scale: the model's, or the effect made of it. */
      ppl_vstore(to.position + i, mean + ppl_vload(to.position + i) / root);
      ppl_vstore(to.gradient + i, ppl_vload(to.gradient + i) * root);
    }
  }
  return s;
}

/* Weighted moments of pairs, by Welford's updates. */
typedef struct {
  ppl_vd weight, x, y, xx, xy, yy;
} moments;

PPL_INLINE void add_pair(moments *m, ppl_vd weight, ppl_vd x, ppl_vd y) {
  ppl_vd dx = x - m->x, dy = y - m->y, total = m->weight + weight, share = weight / total;
  ppl_vd gain = m->weight * share;
  m->weight = total;
  m->x += share * dx, m->y += share * dy;
  m->xx += gain * dx * dx, m->xy += gain * dx * dy, m->yy += gain * dy * dy;
}

/* Fit the weights of one block of elements. */
PPL_FUNCTION void fit_block(const survey *s, ppl_int i) {
  const ppl_vd zero = ppl_vsplat(0), one = ppl_vsplat(1);
  const ppl_int end = s->rows * s->width;
  const moments none = {zero, zero, zero, zero, zero, zero};
  const ppl_vd non_centred = ppl_vload(s->is_non_centred + i);
  const ppl_vb is_centred = ppl_vlt(non_centred, one);
  moments centred = none, scaled = none, line = none, standard = none, parents = none;
  for (ppl_int at = i; at < end; at += s->width) {
    ppl_vd x = ppl_vload(s->values + at), scale = ppl_vload(s->scales + at);
    ppl_vd gradient = ppl_vload(s->gradients + at);
    add_pair(&centred, one, x, gradient);
    add_pair(&scaled, one, (x - ppl_vload(s->locations + at)) / scale, gradient * scale);
  }

  /* Draws from a funnel's neck have huge gradients, which must not drown the others. */
  ppl_vd overall_precision = centred.weight / centred.xx;
  for (ppl_int at = i; at < end; at += s->width) {
    ppl_vd x = ppl_vload(s->values + at), scale = ppl_vload(s->scales + at);
    ppl_vd prior = 1 / (scale * scale), deviation = x - ppl_vload(s->locations + at);
    ppl_vd told = ppl_vload(s->gradients + at) + prior * deviation;
    add_pair(&line, 1 / (prior + overall_precision), x, told);
  }
  ppl_vd precision = ppl_vat_least(-line.xy / line.xx, zero);
  ppl_vd bound = PPL_FARTHEST_DATA * ppl_vsqrt(precision);
  ppl_vd pull = precision * line.x + ppl_vat_most(ppl_vat_least(line.y, -bound), bound);

  ppl_vd shares = zero;
  for (ppl_int at = i; at < end; at += s->width) {
    ppl_vd scale = ppl_vload(s->scales + at), prior = 1 / (scale * scale);
    ppl_vd variance = 1 / (prior + precision), deviation = ppl_vsqrt(variance);
    ppl_vd mean = (prior * ppl_vload(s->locations + at) + pull) * variance;
    add_pair(&standard, one, (ppl_vload(s->values + at) - mean) / deviation,
             ppl_vload(s->gradients + at) * deviation);
    add_pair(&parents, one, ppl_vload(s->locations + at), scale);
    shares += precision * variance * precision * variance;
  }

  /* The variances of draws and gradients multiply to 1 for an independent normal, else to more. */
  ppl_vd written = ppl_vselect(is_centred, centred.xx * centred.yy, scaled.xx * scaled.yy);
  ppl_vb is_used = ppl_vlt(standard.xx * standard.yy, PPL_TOLERATED_LOSS * written);
  is_used = ppl_vband(is_used, ppl_vlt(zero, ppl_vload(s->scales + i)));
  ppl_vstore(s->weights[0] + i, ppl_vselect(is_used, one, non_centred));
  ppl_vstore(s->weights[1] + i, ppl_vselect(is_used, precision, one - non_centred));
  ppl_vstore(s->weights[2] + i, ppl_vselect(is_used, pull, zero));
  shares = shares / (double)s->rows;
  ppl_vstore(s->data_shares + i, ppl_vselect(is_used, shares, one));
  ppl_vd coupling = (PPL_LOCATION_COUPLING * parents.xx + 2 * parents.yy) / parents.weight;
  ppl_vd imposed = ppl_vselect(ppl_vlt(ppl_vsplat(PPL_RULING_SHARE), shares), precision, zero);
  imposed *= PPL_NON_CENTRED_COUPLING;
  imposed = ppl_vselect(is_centred, 1 / (parents.y * parents.y), imposed);
  ppl_vstore(s->couplings + i, ppl_vselect(is_used, coupling * imposed, zero));
}

PPL_FUNCTION void fit_weights(const survey *s) {
  PPL_EACH_BLOCK(i, s->width) fit_block(s, i);
}

/* Whether some variables are written in the form that does not suit them, and hold their parents
 * back by more than the translations would cost. */
PPL_FUNCTION int is_worthwhile(const ppl_run *run, const survey *s, double largest_share,
                               double least_coupling) {
  const ppl_centring *centring = run->centring;
  double total_coupling = 0;
  for (ppl_int k = 0; k < centring->span_count; k++) {
    const ppl_int start = centring->spans[3 * k], stop = centring->spans[3 * k + 1];
    double shares = 0, coupling = 0;
    for (ppl_int i = start; i < stop; i++) shares += s->data_shares[i], coupling += s->couplings[i];
    const ppl_int is_centred = centring->spans[3 * k + 2];
    if (!is_centred || shares < largest_share * (double)(stop - start)) total_coupling += coupling;
  }
  const double relative_cost = ppl_maximum(centring->cost / run->plan->gradient_cost, 1);
  return total_coupling > least_coupling * relative_cost;
}

/* Take new weights, or none, and stay at the same place in the model's coordinates. */
PPL_FUNCTION void set_weights(const ppl_run *run, ppl_runner *runner, const ppl_chain *chain,
                              const survey *s) {
  const ppl_int width = chain->plan.width;
  double *position = ppl_coordinate(run, runner, PPL_MODEL_POSITION);
  ppl_copy(position, (double *)runner->variables_io[0], width);
  PPL_EACH_BLOCK(i, width) {
    const ppl_vd non_centred = ppl_vload(ppl_coordinate(run, runner, PPL_IS_NON_CENTRED) + i);
    const ppl_vd as_written[] = {non_centred, 1 - non_centred, ppl_vsplat(0)};
    for (int k = 0; k < 3; k++)
      ppl_vstore(ppl_coordinate(run, runner, PPL_PRIOR_WEIGHT + k) + i,
                 s ? ppl_vload(s->weights[k] + i) : as_written[k]);
  }
  ppl_store(&ppl_centring_of(runner)->is_on, s != 0);
  ppl_connect_kernels(run, runner, chain);
  ppl_translation to = ppl_unused_outputs(run, runner);
  to.gradient = chain->vectors.scratch, to.position = chain->vectors.position;
  if (s) ppl_from_model(run, runner, position, chain->vectors.gradient, to);
  else ppl_copy(chain->vectors.position, position, width);
}

/* Close the window on a standardised copy of it. */
PPL_FUNCTION double refit_standardised(const ppl_run *run, ppl_runner *runner, ppl_chain *chain,
                                       double *work, double *refit_work) {
  const ppl_vectors model = chain->vectors;
  const ppl_int width = chain->plan.width, rows = chain->state.window_rows;
  ppl_vectors *own = &chain->vectors;
  own->window_positions = work;
  own->window_gradients = work + rows * width;
  own->window_logps = work + 2 * rows * width;
  for (ppl_int row = 0, at = 0; row < rows; row++, at += width) {
    ppl_translation to = ppl_unused_outputs(run, runner);
    double *unused = to.position, *logp = own->window_logps + row;
    to.position = own->window_positions + at, to.gradient = own->window_gradients + at;
    ppl_from_model(run, runner, model.window_positions + at, model.window_gradients + at, to);
    pad(to.position, 0, &chain->plan);
    pad(to.gradient, 0, &chain->plan);
    ppl_to_model(run, runner, to.position, unused, logp);
    ppl_store(logp, model.window_logps[row] + *logp);
  }
  double cost = CLOSE_WINDOW(run)(chain, 0, refit_work);
  *own = model;
  const ppl_int kept = chain->state.window_rows, dropped = rows - kept;
  ppl_copy(own->window_positions, own->window_positions + dropped * width, kept * width);
  ppl_copy(own->window_gradients, own->window_gradients + dropped * width, kept * width);
  for (ppl_int row = 0; row < kept; row++)
    ppl_store(own->window_logps + row, own->window_logps[dropped + row]);
  return cost;
}

/* Returns whether centring went on or off. */
PPL_INLINE int choose_weights(const ppl_run *run, ppl_runner *runner, const ppl_chain *chain,
                              double *work) {
  const ppl_state *state = &chain->state;
  const ppl_int since_start = state->window_start - state->last_start;
  if (since_start < PPL_TRIAL_LENGTH || state->window_rows < PPL_CENTRING_FEWEST_ROWS) return 0;
  if (ppl_is_recentred(run, runner)) {
    survey s = take_survey(run, runner, chain, PPL_CENTRING_ROWS, work);
    fit_weights(&s);
    int stays_on = is_worthwhile(run, &s, PPL_SHARE_TO_STOP, PPL_COUPLING_TO_STOP);
    set_weights(run, runner, chain, stays_on ? &s : 0);
    return !stays_on;
  }
  /* A model that needs nothing is looked at only as its transitions pass a power of two. */
  if ((since_start ^ ppl_since_start(state)) < since_start) return 0;
  survey s = take_survey(run, runner, chain, PPL_SURVEY_ROWS, work);
  fit_weights(&s);
  if (!is_worthwhile(run, &s, PPL_SHARE_TO_START, PPL_COUPLING_TO_START)) return 0;
  set_weights(run, runner, chain, &s);
  s = take_survey(run, runner, chain, PPL_CENTRING_ROWS, work);
  fit_weights(&s);
  set_weights(run, runner, chain, &s);
  return 1;
}

/* As ppl_close_window, whose workspace follows this one's. */
PPL_EXPORT double ppl_close_centred_window(const ppl_run *run, ppl_runner *runner,
                                           ppl_chain *chain, double *work) {
  ppl_state *state = &chain->state;
  double *refit_work = work + ppl_centring_work(&chain->plan);
  double cost = (double)(state->window_rows * chain->plan.width) * PPL_COST_PER_CENTRED_ELEMENT;
  const int has_switched = choose_weights(run, runner, chain, work);
  if (has_switched) state->rank = state->is_dense = 0;
  if (ppl_is_recentred(run, runner))
    cost += refit_standardised(run, runner, chain, work, refit_work);
  else cost += CLOSE_WINDOW(run)(chain, !has_switched, refit_work);
  if (state->next_start && ppl_is_recentred(run, runner)) set_weights(run, runner, chain, 0);
  if (has_switched) state->step_size_updates = 0;
  return cost;
}
