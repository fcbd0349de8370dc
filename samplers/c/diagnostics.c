/* Rank-normalised split R-hat, and bulk and tail ESS (Vehtari et al. 2021), of many series.
 *
 * A series is chains of draws, end to end. Ranking is the main cost, so the caller sorts one array
 * of integer keys, and both rankings, the median and the quantiles are read off that order.
 */
#include "ppl_special.h"

enum { BULK_ESS, TAIL_ESS, RHAT, FIGURES };
#define LAGS_AT_ONCE 8
#define PADDING 16 /* zeros behind a half chain, which lagged lanes read */
#define MOST_LAGS 2048 /* beyond this many, a Fourier transform is quicker */
#define MOST_MOVES_PER_DRAW 8

typedef struct {
  double *values;
  ppl_int *places; /* in the series */
} ordering;

typedef struct {
  ppl_int chains, length, half;
  double *series, *centred;
  double within, between; /* variances: in the half chains, and of their means */
} halves;

PPL_INLINE ppl_int place_mask(ppl_int size) { return (ppl_int)(~0ULL >> __builtin_clzll(size)); }

/* The normal scores of the ranks 1, 1.5, 2, ... size, where halves are the ranks of ties. */
PPL_EXPORT void ppl_normal_scores(double *scores, ppl_int size) {
  for (ppl_int i = 0; i < 2 * size - 1; i += PPL_LANES) {
    ppl_vd rank = ppl_vito_double(ppl_viiota() + i) * 0.5 + 1;
    ppl_vstore_first(scores + i, ppl_vndtri((rank - 0.375) / (size + 0.25)), 2 * size - 1 - i);
  }
}

/* Return the end of the draws' range that is nearer to 0, if they have one sign, or else 0. */
PPL_INLINE double origin_of(const double *draws, ppl_int size) {
  ppl_vd low = ppl_vsplat(draws[size - 1]), high = low;
  for (ppl_int i = 0; i + PPL_LANES <= size; i += PPL_LANES) {
    low = ppl_vat_most(low, ppl_vload(draws + i));
    high = ppl_vat_least(high, ppl_vload(draws + i));
  }
  const double origin = ppl_maximum(ppl_vreduce_minimum(low), 0) +
                        ppl_minimum(ppl_vreduce_maximum(high), 0);
  return ppl_abs(origin) < PPL_INF ? origin : 0;
}

/* A key has the leading bits of a draw's distance from the origin, and then its place. */
PPL_EXPORT void ppl_sort_keys(const double *table, ppl_int *keys, ppl_int count, ppl_int size) {
  const ppl_int mask = place_mask(size);
  for (; count--; table += size, keys += size) {
    const double origin = origin_of(table, size);
    for (ppl_int i = 0; i < size; i += PPL_LANES) {
      ppl_vi bits = ppl_vto_bits(ppl_vload_strided(table + i, 1, size - i) - origin);
      bits = ppl_viselect(ppl_vilt(bits, ppl_visplat(0)), bits ^ ~PPL_SIGN_BIT, bits);
      ppl_vistore_first(keys + i, (bits & ~mask) | (ppl_viiota() + i), size - i);
    }
  }
}

/* Turn sorted keys into places, and order the draws that their keys could not tell apart.
 * Return 0 if those are too many. */
PPL_FUNCTION int put_in_order(ordering order, const double *draws, ppl_int size) {
  const ppl_int mask = place_mask(size);
  ppl_int moves = MOST_MOVES_PER_DRAW * size;
  order.values[-1] = -PPL_INF;
  for (ppl_int i = 0; i < size; i++) {
    const ppl_int place = order.places[i] & mask;
    const double value = draws[place];
    ppl_int to = i;
    for (; __builtin_expect(order.values[to - 1] > value, 0); to--) {
      if (!moves--) return 0;
      order.values[to] = order.values[to - 1], order.places[to] = order.places[to - 1];
    }
    order.values[to] = value, order.places[to] = place;
  }
  return 1;
}

/* As NumPy interpolates, since a last bit decides whether a repeated draw is in a tail. */
PPL_FUNCTION double quantile(const double *sorted, ppl_int size, double share) {
  const double position = (size - 1) * share;
  const ppl_int below = (ppl_int)position;
  const double a = sorted[below], b = sorted[below + (below + 1 < size)], t = position - below;
  return t < 0.5 ? a + (b - a) * t : b - (b - a) * (1 - t);
}

/* A chain of odd length splits around its middle draw, which is not ranked. */
PPL_FUNCTION void drop_middles(ordering order, ppl_int size, ppl_int length) {
  for (ppl_int i = 0, kept = 0; i < size; i++) {
    order.values[kept] = order.values[i], order.places[kept] = order.places[i];
    kept += order.places[i] % length != length / 2;
  }
}

/* Order the distances from the median, which replace the values, by merging its two sides. Each
 * step waits for a comparison, so compare bits, and work from both ends at once. */
PPL_FUNCTION void fold(ordering order, ordering folded, ppl_int size, double median) {
  for (ppl_int i = 0; i < size; i += PPL_LANES)
    ppl_vstore(order.values + i, ppl_vabs(ppl_vload(order.values + i) - median));
  const ppl_int *bits = (const ppl_int *)order.values;
  ppl_int low = 0, below = size / 2 - 1, above = size / 2, high = size - 1;
  for (ppl_int near = 0, far = size - 1; near < far; near++, far--) {
    const ppl_int takes_low = bits[low] > bits[high], takes_above = bits[below] > bits[above];
    const ppl_int outer = high + ((low - high) & -takes_low);
    const ppl_int inner = below + ((above - below) & -takes_above);
    folded.values[far] = order.values[outer], folded.places[far] = order.places[outer];
    folded.values[near] = order.values[inner], folded.places[near] = order.places[inner];
    low += takes_low, high += takes_low - 1, above += takes_above, below += takes_above - 1;
  }
}

PPL_FUNCTION void score(double *series, ordering order, ppl_int size, const double *scores) {
  order.values[size] = PPL_NAN;
  for (ppl_int first = 0; first < size;) {
    ppl_int last = first;
    while (order.values[last + 1] == order.values[first]) last++;
    const double shared = scores[first + last];
    for (; first <= last; first++) series[order.places[first]] = shared;
  }
}

PPL_FUNCTION void indicate(double *series, const double *draws, ppl_int size, double limit) {
  for (ppl_int i = 0; i < size; i += PPL_LANES) {
    ppl_vd some = ppl_vload_strided(draws + i, 1, size - i);
    ppl_vstore(series + i, ppl_vbto_double(ppl_vle(some, ppl_vsplat(limit))));
  }
}

PPL_FUNCTION void centre(halves *split) {
  const ppl_int half = split->half, count = 2 * split->chains;
  const ppl_vd zero = ppl_vsplat(0);
  ppl_vd squares = zero;
  double mean_of_means = 0, spread = 0;
  for (ppl_int k = 0; k < count; k++) {
    const double *from = split->series + k / 2 * split->length + k % 2 * (split->length - half);
    double *to = split->centred + k * (half + PADDING);
    ppl_vd sum = zero;
    for (ppl_int i = 0; i < half; i += PPL_LANES)
      sum += ppl_vselect(ppl_vbfirst(half - i), ppl_vload(from + i), zero);
    const double mean = ppl_vreduce_add(sum) / half, change = mean - mean_of_means;
    for (ppl_int i = 0; i < half; i += PPL_LANES) {
      const ppl_vd x = ppl_vselect(ppl_vbfirst(half - i), ppl_vload(from + i) - mean, zero);
      ppl_vstore(to + i, x);
      squares += x * x;
    }
    mean_of_means += change / (k + 1);
    spread += change * (mean - mean_of_means);
  }
  split->within = ppl_vreduce_add(squares) / (count * (half - 1));
  split->between = spread / (count - 1);
}

PPL_INLINE double pooled_variance(const halves *split) {
  return split->within * (split->half - 1) / split->half + split->between;
}

PPL_INLINE double rhat(const halves *split) {
  return ppl_sqrt(pooled_variance(split) / split->within);
}

PPL_FUNCTION void autocorrelations(const halves *split, ppl_int first_lag, double *found) {
  const ppl_int half = split->half, count = 2 * split->chains;
  ppl_vd sums[LAGS_AT_ONCE];
  PPL_UNROLL for (int lag = 0; lag < LAGS_AT_ONCE; lag++) sums[lag] = ppl_vsplat(0);
  for (ppl_int k = 0; k < count; k++) {
    const double *x = split->centred + k * (half + PADDING), *end = x + half - first_lag;
    for (; x < end; x += PPL_LANES) {
      const ppl_vd now = ppl_vload(x);
      PPL_UNROLL for (int lag = 0; lag < LAGS_AT_ONCE; lag++)
        sums[lag] += now * ppl_vload(x + first_lag + lag);
    }
  }
  PPL_UNROLL for (int lag = 0; lag < LAGS_AT_ONCE; lag++) {
    const double covariance = ppl_vreduce_add(sums[lag]) / (count * half);
    found[lag] = 1 - (split->within - covariance) / pooled_variance(split);
  }
}

/* By Geyer's initial monotone sequence. Return -1 if that is too long. */
PPL_FUNCTION double ess(const halves *split) {
  const double size = 2.0 * split->chains * split->half;
  if (pooled_variance(split) == 0) return size;
  double some[LAGS_AT_ONCE], time = -1, least = PPL_INF;
  for (ppl_int lag = 0; lag < MOST_LAGS; lag += 2) {
    if (lag % LAGS_AT_ONCE == 0) autocorrelations(split, lag, some);
    const double even = lag ? some[lag % LAGS_AT_ONCE] : 1;
    const double pair = even + some[lag % LAGS_AT_ONCE + 1];
    if (pair <= 0 || lag + 4 >= split->half) {
      if (even > 0 || pair >= 0) time += even;
      return size / ppl_maximum(time, ppl_log(10) / ppl_log(size));
    }
    least = ppl_minimum(least, pair);
    time += 2 * least;
  }
  return -1;
}

PPL_EXPORT ppl_int ppl_diagnostics_work(ppl_int chains, ppl_int length) {
  return 5 * (chains * length + PADDING) + 2 * chains * PADDING;
}

/* Fill each series' figures, given its sorted keys and a workspace of zeros. They are NaN if a draw
 * is. One is -1 if it would take too long to find. */
PPL_EXPORT void ppl_diagnose(const double *draws, ppl_int *keys, double *figures, ppl_int count,
                             ppl_int chains, ppl_int length, double tail, const double *scores,
                             double *work) {
  const ppl_int size = chains * length, ranked = 2 * chains * (length / 2), room = size + PADDING;
  const ordering folded = {work + room, (ppl_int *)(work + 2 * room)};
  halves split = {chains, length, length / 2, work + 3 * room, work + 4 * room, 0, 0};
  for (; count--; draws += size, keys += size, figures += FIGURES) {
    const ordering order = {work + 1, keys};
    const int is_ordered = put_in_order(order, draws, size);
    figures[BULK_ESS] = figures[TAIL_ESS] = figures[RHAT] = is_ordered ? PPL_NAN : -1;
    /* The keys of NaN lie beyond those of the infinities. */
    if (!is_ordered || ppl_isnan(order.values[0]) || ppl_isnan(order.values[size - 1])) continue;

    for (int side = 0; side < 2; side++) {
      indicate(split.series, draws, size, quantile(order.values, size, side ? 1 - tail : tail));
      centre(&split);
      figures[TAIL_ESS] = ppl_minimum(ess(&split), side ? figures[TAIL_ESS] : PPL_INF);
    }
    if (ranked < size) drop_middles(order, size, length);
    score(split.series, order, ranked, scores);
    centre(&split);
    figures[BULK_ESS] = ess(&split), figures[RHAT] = rhat(&split);

    const double median = (order.values[ranked / 2 - 1] + order.values[ranked / 2]) / 2;
    if (ppl_abs(median) < PPL_INF) {
      fold(order, folded, ranked, median);
      score(split.series, folded, ranked, scores);
      centre(&split);
      if (rhat(&split) > figures[RHAT]) figures[RHAT] = rhat(&split);
    }
  }
}
