/* Special functions that stay accurate in the tails, in scalar and vector form, named as
 * ppl_lanes.h describes. Every loop is bounded, whatever the arguments. */
#ifndef PPL_SPECIAL_H
#define PPL_SPECIAL_H

#include "ppl_maths.h"
#include "ppl_special_tables.h"

#define PPL_HALF_LOG_2PI 0.9189385332046728
#define PPL_SQRT_PI 1.772453850905516

#include "ppl_special_erf.h"
#include "ppl_special_gamma.h"
#include "ppl_special_incomplete.h"

/* exp(-x) I(order, x) for x >= 0 and order 0 or 1: the power series, then the asymptotic one. */
PPL_FUNCTION double ppl_scaled_bessel_i(int order, double x) {
  double term = 1, sum = 1;
  if (x < 20) {
    for (int k = 1; k < 60 && term > 0x1p-54 * sum; k++) {
      term *= 0.25 * x * x / (k * (k + order));
      sum += term;
    }
    return (order ? 0.5 * x : 1.0) * sum * ppl_exp(-x);
  }
  for (int k = 1; k < 40 && ppl_abs(term) > 0x1p-54; k++) {
    term *= ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8.0 * k) / x;
    sum += term;
  }
  return sum * (PPL_SQRT_HALF / PPL_SQRT_PI) / ppl_sqrt(x);
}

PPL_INLINE double ppl_i0e(double x) { return ppl_scaled_bessel_i(0, ppl_abs(x)); }
PPL_INLINE double ppl_i1e(double x) { return ppl_copysign(ppl_scaled_bessel_i(1, ppl_abs(x)), x); }
PPL_BY_LANE_1(i0e)
PPL_BY_LANE_1(i1e)

#endif
