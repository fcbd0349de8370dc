/* The sum over all paths through a trellis, and its derivatives; see ops/trellis.py.
 *
 * The forward-backward algorithm runs on scaled weights, with no exponential or logarithm between
 * one step and the next. Nothing in it underflows, since every weight is raised by PPL_FLOOR. That
 * adds paths, whose share is at most about PPL_FLOOR over the product of the two passes at their
 * step. A series in which that product is ever small is done again in logarithms.
 *
 * Arrays have the states first, then the steps, then the series.
 */
#ifndef PPL_TRELLIS_H
#define PPL_TRELLIS_H

#include "ppl_maths.h"

#define PPL_FLOOR 0x1p-300 /* a product of three is still a normal number */
#define PPL_LOG_FLOOR (-300 * PPL_LN2)
#define PPL_LEAST_PRODUCT 0x1p-230
#define PPL_LEAST_SHARE 0x1p-64 /* less may be the floor's, and must not meet an infinite slope */
#define PPL_STEPS_UNSCALED 8
#define PPL_FEW_STATES 5 /* which are kept in registers */

#if defined(__clang__) || defined(__CUDACC__)
#define PPL_EACH_STATE(i) _Pragma("unroll 8") for (int i = 0; i < states; i++)
#else
#define PPL_EACH_STATE(i) _Pragma("GCC unroll 8") for (int i = 0; i < states; i++)
#endif

/* The operands and results, from one series on. */
typedef struct {
  const double *start, *edges, *nodes;
  double *total, *node_shares, *edge_slopes;
  ppl_int steps, series, edge_steps, edge_series; /* shared edges have one step, or one series */
} ppl_trellis;

/* The weights of one series, or of one in each lane. A state's steps lie side by side. */
typedef struct {
  double *start, *edges, *nodes, *peaks, *spare;
  double *forward, *backward; /* sums over the ways to a node, and on from it, times its weight */
  ppl_int span, edge_span;
} ppl_trellis_weights;

/* In logarithms, for one series. */

/* Replace logarithms by their shares of the sum, and return its logarithm. */
PPL_FUNCTION double ppl_trellis_normalise(double *terms, ppl_int stride, int count) {
  double peak = -PPL_INF, sum = 0;
  for (int i = 0; i < count; i++) peak = ppl_maximum(peak, terms[i * stride]);
  for (int i = 0; i < count; i++)
    sum += terms[i * stride] = peak == -PPL_INF ? 0 : ppl_exp(terms[i * stride] - peak);
  for (int i = 0; i < count && sum != 0; i++) terms[i * stride] /= sum;
  return peak + ppl_log(sum);
}

/* Fill a matrix with the weights of a step's edges, and another with their logarithms. */
PPL_FUNCTION void ppl_trellis_edges_at(double *weights, double *logs, const ppl_trellis *x,
                                       int states, ppl_int step) {
  const double *edges = x->edges + (x->edge_steps > 1) * step * x->edge_series;
  for (int i = 0; i < states; i++, weights += states, logs += states) {
    for (int j = 0; j < states; j++)
      weights[j] = logs[j] = edges[(i * states + j) * x->edge_steps * x->edge_series];
    double log_sum = ppl_trellis_normalise(weights, 1, states);
    for (int j = 0; j < states; j++) logs[j] -= log_sum;
  }
}

/* The shares of a step's nodes take the place of its forward sums, from the last step back. */
PPL_FUNCTION void ppl_trellis_in_logs(const ppl_trellis *x, int states, double *spare) {
  ppl_int size = x->steps * x->series, edge_size = x->edge_steps * x->series;
  double *weights = spare, *logs = weights + states * states, *ways = logs + states * states;
  double total = 0, *here = x->node_shares;
  for (ppl_int step = 0; step < x->steps; step++) {
    double peak = -PPL_INF;
    here = x->node_shares + step * x->series;
    if (step == 1 || (step && x->edge_steps > 1))
      ppl_trellis_edges_at(weights, logs, x, states, step);
    for (int j = 0; j < states; j++) {
      for (int i = 0; step && i < states; i++)
        ways[i] = here[i * size - x->series] + logs[i * states + j];
      double arrival = step ? ppl_trellis_normalise(ways, 1, states) : x->start[j * x->series];
      here[j * size] = arrival + x->nodes[j * size + step * x->series];
      peak = ppl_maximum(peak, here[j * size]);
    }
    total += peak;
    for (int j = 0; j < states && peak != -PPL_INF; j++) here[j * size] -= peak;
  }
  *x->total = total + ppl_trellis_normalise(here, size, states);

  for (ppl_int i = 0; i < states * states * x->edge_steps; i++) x->edge_slopes[i * x->series] = 0;
  for (ppl_int step = x->steps - 1; step; step--, here -= x->series) {
    double *slopes = x->edge_slopes + (x->edge_steps > 1) * step * x->series;
    if (x->edge_steps > 1) ppl_trellis_edges_at(weights, logs, x, states, step);
    for (int j = 0; j < states; j++) {
      for (int i = 0; i < states; i++)
        ways[i * states + j] = here[i * size - x->series] + logs[i * states + j];
      ppl_trellis_normalise(ways + j, states, states);
    }
    for (int i = 0; i < states; i++) {
      double share = 0, *out = ways + i * states;
      for (int j = 0; j < states; j++) share += out[j] *= here[j * size];
      for (int j = 0; j < states; j++)
        slopes[(i * states + j) * edge_size] += out[j] - share * weights[i * states + j];
      here[i * size - x->series] = share;
    }
  }
}

/* Scaled. If `wide`, each lane has a series. Those of a single series take a step each, before
 * and after the passes themselves. */

PPL_INLINE ppl_vd ppl_trellis_get(const double *row, ppl_int step, const int wide) {
  return wide ? ppl_vload(row + step * PPL_LANES) : ppl_vsplat(row[step]);
}

PPL_INLINE ppl_vd ppl_trellis_read(const double *x, ppl_int stride, ppl_int count) {
  return stride == 1 ? ppl_vload(x) : ppl_vload_strided(x, stride, count);
}

PPL_INLINE void ppl_trellis_write(double *out, ppl_int stride, ppl_vd v, ppl_int count) {
  if (stride != 1) ppl_vstore_strided(out, stride, v, count);
  else if (count >= PPL_LANES) ppl_vstore(out, v);
  else ppl_vstore_first(out, v, count);
}

/* Exponentiate a row of logarithms for each state, less each step's largest. Those go to `peaks`,
 * or without it each step's weights are made to add up to 1. */
PPL_INLINE void ppl_trellis_weigh(double *out, ppl_int span, double *peaks, const double *logs,
                                  const int states, ppl_int steps, ppl_int series, const int wide) {
  ppl_int stride = wide ? series > 1 : series, size = steps * series;
  for (ppl_int step = 0, at = 0; step < steps; step += wide ? 1 : PPL_LANES, at += PPL_LANES) {
    const double *first = logs + step * series;
    ppl_int count = wide ? PPL_LANES : steps - step;
    ppl_vd peak = ppl_vsplat(-PPL_INF), sum = ppl_vsplat(0);
    PPL_EACH_STATE(i) peak = ppl_vat_least(peak, ppl_trellis_read(first + i * size, stride, count));
    PPL_EACH_STATE(i) {
      ppl_vd relative = ppl_trellis_read(first + i * size, stride, count) - peak;
      if (peaks) relative = ppl_vat_least(relative, ppl_vsplat(PPL_LOG_FLOOR));
      ppl_vd weight = ppl_vexp(relative);
      ppl_vstore(out + i * span + at, weight);
      sum += weight;
    }
    if (peaks) ppl_vstore(peaks + at, peak);
    else PPL_EACH_STATE(i)
      ppl_vstore(out + i * span + at, ppl_vload(out + i * span + at) * (1 / sum));
  }
}

/* Whether the lanes of a single series take a state each, in the passes. */
PPL_INLINE int ppl_trellis_is_by_state(const int states, const int varying, const int wide) {
  return states > PPL_FEW_STATES && !varying && !wide;
}

/* Put a matrix of the edges behind their weights, and then its transpose. */
PPL_INLINE void ppl_trellis_lay_out_by_state(double *edges, int states) {
  ppl_int size = states * states * PPL_LANES;
  for (int i = 0; i < states; i++)
    for (int j = 0; j < states; j++) {
      double edge = edges[(i * states + j) * PPL_LANES];
      edges[size + i * states + j] = edges[2 * size + j * states + i] = edge;
    }
}

/* It writes past the last of the `arrivals`, where nothing is needed yet. */
PPL_INLINE void ppl_trellis_cross_by_state(double *arrivals, const double *sums,
                                           const ppl_trellis_weights w, int back, int states) {
  const double *matrix = w.edges + (1 + back) * states * states * PPL_LANES;
  for (int j = 0; j < states; j += PPL_LANES) {
    ppl_vd arrival = ppl_vsplat(0);
    PPL_EACH_STATE(i)
      arrival = ppl_vfma(ppl_vsplat(sums[i]), ppl_vload(matrix + i * states + j), arrival);
    ppl_vstore(arrivals + j, arrival);
  }
}

/* The passes, on numbers for a single series and on vectors for several. */
#define PPL_TRELLIS_PASSES(prefix, type, wide)                                                     \
  PPL_INLINE type prefix##trellis_sum(const type *terms, const int states) {                       \
    type sum = terms[0];                                                                           \
    PPL_EACH_STATE(i) if (i) sum += terms[i];                                                      \
    return sum;                                                                                    \
  }                                                                                                \
                                                                                                   \
  /* Take the sums that arrive at a step through its nodes, and keep them in `rows`. */            \
  PPL_INLINE void prefix##trellis_enter(type *sums, const type *arrivals, double *rows,            \
                                        const ppl_trellis_weights w, ppl_int step,                 \
                                        const int states) {                                        \
    PPL_EACH_STATE(j) {                                                                            \
      type node = ((type *)(w.nodes + j * w.span))[step], zero = {0};                              \
      sums[j] = prefix##fma(arrivals[j], node, zero + PPL_FLOOR);                                  \
      ((type *)(rows + j * w.span))[step] = sums[j];                                               \
    }                                                                                              \
  }                                                                                                \
                                                                                                   \
  /* Take sums along the edges of a step, or `back` against them. */                               \
  PPL_INLINE void prefix##trellis_cross(type *arrivals, const type *sums,                          \
                                        const ppl_trellis_weights w, ppl_int step, const int back, \
                                        const int states, const int varying) {                     \
    ppl_int from = w.edge_span * (back ? 1 : states), to = w.edge_span * (back ? states : 1);      \
    if (ppl_trellis_is_by_state(states, varying, wide))                                            \
      ppl_trellis_cross_by_state((double *)arrivals, (const double *)sums, w, back, states);       \
    else PPL_EACH_STATE(j) {                                                                       \
      const double *edges = w.edges + j * to + varying * step * (wide ? PPL_LANES : 1);            \
      type arrival = sums[0] * *(const type *)edges;                                               \
      PPL_EACH_STATE(i) if (i)                                                                     \
        arrival = prefix##fma(sums[i], *(const type *)(edges + i * from), arrival);                \
      arrivals[j] = arrival;                                                                       \
    }                                                                                              \
  }                                                                                                \
                                                                                                   \
  /* Run both passes at once, since each waits for its last step. Return the log of the total. */  \
  PPL_INLINE ppl_vd prefix##trellis_recur(const ppl_trellis_weights w, ppl_int steps,              \
                                          const int states, const int varying) {                   \
    type few[4 * PPL_FEW_STATES], zero = {0}, peaks = zero;                                        \
    type *forward = states <= PPL_FEW_STATES ? few : (type *)w.spare, *backward = forward + states;\
    type *ahead = backward + states, *behind = ahead + states;                                     \
    ppl_vd scale = ppl_vsplat(1), exponents = ppl_vsplat(0);                                       \
    PPL_EACH_STATE(j) ahead[j] = *(type *)(w.start + j * PPL_LANES), behind[j] = zero + 1;         \
    for (ppl_int step = 0;;) {                                                                     \
      prefix##trellis_enter(forward, ahead, w.forward, w, step, states);                           \
      prefix##trellis_enter(backward, behind, w.backward, w, steps - 1 - step, states);            \
      peaks += ((type *)w.peaks)[step];                                                            \
      if (++step == steps) break;                                                                  \
      prefix##trellis_cross(ahead, forward, w, step, 0, states, varying);                          \
      prefix##trellis_cross(behind, backward, w, steps - step, 1, states, varying);                \
      if (step % PPL_STEPS_UNSCALED) continue;                                                     \
      type sum = prefix##trellis_sum(forward, states), inverse = 1 / sum;                          \
      type other = 1 / prefix##trellis_sum(backward, states);                                      \
      PPL_EACH_STATE(j) ahead[j] *= inverse, behind[j] *= other;                                   \
      exponents += ppl_vexponent(scale * sum);                                                     \
      scale = ppl_vmantissa(scale * sum);                                                          \
    }                                                                                              \
    return peaks + (exponents * PPL_LN2 + ppl_vlog(scale * prefix##trellis_sum(forward, states))); \
  }

PPL_TRELLIS_PASSES(ppl_, double, 0)
PPL_TRELLIS_PASSES(ppl_v, ppl_vd, 1)

/* Write the derivatives of `count` series, and return each one's least product of the passes. */
PPL_INLINE ppl_vd ppl_trellis_share(const ppl_trellis x, const ppl_trellis_weights w, ppl_int count,
                                    const int states, const int varying, const int wide) {
  ppl_vd few[(2 + PPL_FEW_STATES) * PPL_FEW_STATES], zero = ppl_vsplat(0), least = ppl_vsplat(1);
  ppl_vd *after = states <= PPL_FEW_STATES ? few : (ppl_vd *)w.spare;
  ppl_vd *rest = after + states, *sums = rest + states;
  ppl_int stride = wide ? 1 : x.series, next = wide ? PPL_LANES : 1, size = x.steps * x.series;
  PPL_EACH_STATE(i) PPL_EACH_STATE(j) {
    if (varying) ppl_trellis_write(x.edge_slopes + (i * states + j) * size, 1, zero, count);
    else sums[i * states + j] = zero;
  }
  for (ppl_int step = 0, at = 0; step < x.steps; step += wide ? 1 : PPL_LANES, at += PPL_LANES) {
    ppl_int left = x.steps - step, nodes = wide ? count : left;
    ppl_int edges = wide ? (left > 1) * count : left - 1; /* none follows the last step */
    ppl_vb goes_on = ppl_vbfirst(edges);
    ppl_vd product = zero;
#define PPL_EDGE(i, j)                                                       \
  (varying ? ppl_vload(w.edges + (i * states + j) * w.edge_span + at + next) \
           : ppl_trellis_get(w.edges + (i * states + j) * w.edge_span, 0, wide))
    PPL_EACH_STATE(j)
      after[j] = ppl_vselect(goes_on, ppl_vload(w.backward + j * w.span + at + next), zero);
    PPL_EACH_STATE(i) {
      ppl_vd sum = zero;
      PPL_EACH_STATE(j) sum = ppl_vfma(PPL_EDGE(i, j), after[j], sum);
      rest[i] = ppl_vselect(goes_on, sum, ppl_vsplat(1));
      product = ppl_vfma(ppl_vload(w.forward + i * w.span + at), rest[i], product);
    }
    least = ppl_vselect(ppl_vbfirst(nodes), ppl_vminimum(least, product), least);
    ppl_vd inverse = 1 / product;
    PPL_EACH_STATE(i) {
      ppl_vd weight = ppl_vload(w.forward + i * w.span + at) * inverse, share = weight * rest[i];
      share = ppl_vselect(ppl_vlt(share, ppl_vsplat(PPL_LEAST_SHARE)), zero, share);
      ppl_trellis_write(x.node_shares + i * size + step * x.series, stride, share, nodes);
      weight = ppl_vselect(goes_on, weight, zero);
      PPL_EACH_STATE(j) {
        double *out = x.edge_slopes + varying * ((i * states + j) * size + (step + 1) * x.series);
        ppl_vd gain = after[j] - rest[i];
        if (varying) ppl_trellis_write(out, stride, weight * gain * PPL_EDGE(i, j), edges);
        else sums[i * states + j] = ppl_vfma(weight, gain, sums[i * states + j]);
      }
    }
#undef PPL_EDGE
  }
  if (!varying) PPL_EACH_STATE(i) PPL_EACH_STATE(j) {
    ppl_int edge = i * states + j;
    ppl_vd sum = wide ? sums[edge] : ppl_vsplat(ppl_vreduce_add(sums[edge]));
    sum *= ppl_trellis_get(w.edges + edge * w.edge_span, 0, wide);
    ppl_trellis_write(x.edge_slopes + edge * x.series, 1, sum, count);
  }
  return wide ? least : ppl_vsplat(ppl_vreduce_minimum(least));
}

PPL_INLINE ppl_trellis ppl_trellis_from(ppl_trellis x, ppl_int first) {
  x.start += first, x.edges += x.edge_series > 1 ? first : 0, x.nodes += first;
  x.total += first, x.node_shares += first, x.edge_slopes += first;
  return x;
}

PPL_INLINE int ppl_trellis_passes(double *out, const double *start, const double *edges,
                                  const double *nodes, double *scratch,
                                  void *const *routines __attribute__((unused)), const int states,
                                  const int varying, const int wide, ppl_int steps, ppl_int series,
                                  ppl_int edge_series) {
  ppl_trellis all = {start, edges, nodes, out, out + series, out + (1 + states * steps) * series,
                     steps, series, varying ? steps : 1, edge_series};
  ppl_trellis_weights w;
  /* An odd number of cache lines, or the states would fall into few of the cache's sets. */
  w.span = ((wide ? steps * PPL_LANES : steps) + 15) / 8 * 8 | 8;
  w.edge_span = varying ? w.span : PPL_LANES;
  w.spare = (double *)(((ppl_unsigned)scratch + 63) & ~(ppl_unsigned)63);
  w.start = w.spare + (4 + states) * states * 8;
  w.peaks = w.start + states * 8;
  w.nodes = w.peaks + w.span;
  w.forward = w.nodes + states * w.span;
  w.backward = w.forward + states * w.span;
  w.edges = w.backward + states * w.span;
  for (ppl_int first = 0; first < series; first += wide ? PPL_LANES : 1) {
    ppl_trellis x = ppl_trellis_from(all, first);
    ppl_int count = wide ? ppl_iminimum(series - first, PPL_LANES) : 1;
    for (int i = 0; i < states; i++)
      ppl_vstore(w.start + i * PPL_LANES, ppl_vexp(ppl_vload(x.start + i * series)));
    ppl_trellis_weigh(w.nodes, w.span, w.peaks, x.nodes, states, steps, series, wide);
    if (!first || edge_series > 1) {
      for (int i = 0; i < states * states; i += states)
        ppl_trellis_weigh(w.edges + i * w.edge_span, w.edge_span, 0,
                          x.edges + i * x.edge_steps * edge_series, states, x.edge_steps,
                          edge_series, wide);
      if (ppl_trellis_is_by_state(states, varying, wide))
        ppl_trellis_lay_out_by_state(w.edges, states);
    }
    ppl_vd total = wide ? ppl_vtrellis_recur(w, steps, states, varying)
                        : ppl_trellis_recur(w, steps, states, varying);
    ppl_trellis_write(x.total, 1, total, count);
    ppl_vd least = ppl_trellis_share(x, w, count, states, varying, wide);
    for (int lane = 0; lane < count; lane++) {
      if (PPL_LANE(least, lane) >= PPL_LEAST_PRODUCT) continue;
      ppl_trellis one = ppl_trellis_from(x, lane);
      ppl_trellis_in_logs(&one, states, w.spare);
    }
  }
  return PPL_OK;
}

#endif
