/* Logarithms of the regularised incomplete gamma and beta functions, and their slopes in every
 * argument. Include ppl_special.h, not this file.
 *
 * The tail on x's side of the mean is the density over a continued fraction (DiDonato and Morris's,
 * of which the lower gamma tail is the limit for b to infinity; Legendre's for the upper gamma
 * tail), and the other tail is its complement. Two corners need something else. A tiny shape puts
 * nearly everything in the near tail, so a series keeps the digits of its complement. Close to the
 * mean of huge shapes the fraction is slow, and a skewed normal distribution is as accurate.
 * The slope in a shape is carried through all of it beside the value, as a dual number.
 *
 * `gap` is a (1 - x) - b x, or a - x: how far x is below the mean. Densities are those of logit(x),
 * or of log(x). At the ends of the support, every slope is 0.
 */
#ifndef PPL_SPECIAL_INCOMPLETE_H
#define PPL_SPECIAL_INCOMPLETE_H

#define PPL_TINY_SHAPE 0.05
#define PPL_HUGE_SHAPE 1e9
#define PPL_MAX_TERMS 20000 /* four times what the slowest fraction takes */

enum { PPL_VALUE, PPL_IN_A, PPL_IN_B, PPL_IN_X };

typedef struct { double value, slope; } ppl_dual;
typedef struct { double log, shape_slope, hazard; /* density over probability */ } ppl_tail;

PPL_INLINE ppl_dual ppl_dual_add(ppl_dual a, ppl_dual b) {
  return PPL_STRUCT(ppl_dual){a.value + b.value, a.slope + b.slope};
}
PPL_INLINE ppl_dual ppl_dual_mul(ppl_dual a, ppl_dual b) {
  return PPL_STRUCT(ppl_dual){a.value * b.value, a.slope * b.value + a.value * b.slope};
}
PPL_INLINE ppl_dual ppl_dual_inverse(ppl_dual a) {
  double inverse = 1 / a.value;
  return PPL_STRUCT(ppl_dual){inverse, -(a.slope * inverse) * inverse};
}
/* a scale + shift */
PPL_INLINE ppl_dual ppl_dual_line(ppl_dual a, double scale, double shift) {
  return PPL_STRUCT(ppl_dual){a.value * scale + shift, a.slope * scale};
}

/* The continued fraction, by Steed's method. For the gamma function bx is its x, and x is 0. */
PPL_FUNCTION ppl_tail ppl_tail_by_fraction(int upper_gamma, ppl_dual log_density, ppl_dual a,
                                           ppl_dual bx, double x, ppl_dual gap) {
  ppl_dual lower_start = ppl_dual_mul(a, ppl_dual_inverse(ppl_dual_line(a, 1, 1)));
  ppl_dual total = upper_gamma ? ppl_dual_line(gap, -1, 1)
                               : ppl_dual_mul(lower_start, ppl_dual_line(gap, 1, 1));
  ppl_dual ratio = {1, 0}, change = {0, 0};
  ppl_dual inverse = ppl_dual_inverse(ppl_dual_line(a, 1, 1)); /* 1 / (a + 2 m - 1) */
  for (double m = 1; m < PPL_MAX_TERMS; m++) {
    ppl_dual numerator, denominator;
    if (upper_gamma) {
      numerator = ppl_dual_line(ppl_dual_line(a, 1, -m), m, 0);
      denominator = ppl_dual_line(gap, -1, 2 * m + 1);
    } else {
      ppl_dual last = ppl_dual_line(a, 1, m - 1);
      ppl_dual shared = ppl_dual_line(ppl_dual_mul(ppl_dual_line(bx, 1, -m * x), inverse), m, 0);
      numerator = ppl_dual_mul(ppl_dual_mul(shared, ppl_dual_mul(last, inverse)),
                               ppl_dual_add(ppl_dual_line(last, x, 0), bx));
      inverse = ppl_dual_inverse(ppl_dual_line(a, 1, 2 * m + 1));
      denominator = ppl_dual_mul(ppl_dual_mul(ppl_dual_line(a, 1, m), inverse),
                                 ppl_dual_line(gap, 1, 1 + m * (2 - x)));
      denominator = ppl_dual_add(denominator, ppl_dual_line(shared, 1, m));
    }
    ppl_dual carried = ppl_dual_mul(numerator, ratio);
    ratio = ppl_dual_inverse(m == 1 ? denominator : ppl_dual_add(denominator, carried));
    carried = ppl_dual_mul(carried, ratio);
    change = m == 1 ? carried : ppl_dual_mul(change, ppl_dual_line(carried, -1, 0));
    total = ppl_dual_add(total, change);
    if (!(ppl_abs(change.value) > 0x1p-56 * ppl_abs(total.value) ||
          ppl_abs(change.slope) > 0x1p-56 * ppl_abs(total.slope)))
      return PPL_STRUCT(ppl_tail){log_density.value - ppl_log(total.value),
                        log_density.slope - total.slope / total.value, total.value};
  }
  return PPL_STRUCT(ppl_tail){PPL_NAN, PPL_NAN, PPL_NAN};
}

/* exp(lead) (1 + the sum of a (1 - b) ... (k - b) x^k / (k! (a + k))), where x <= 0.52. */
PPL_FUNCTION ppl_tail ppl_tail_by_series(double log_density, ppl_dual lead, ppl_dual a, ppl_dual bx,
                                         double x) {
  ppl_dual term = {1, 0}, total = {0, 0};
  for (double k = 1; k <= 60 && ppl_abs(term.value) + ppl_abs(term.slope) > 1e-30; k++) {
    term = ppl_dual_mul(term, ppl_dual_line(bx, -1 / k, x));
    total = ppl_dual_add(total, ppl_dual_mul(term, ppl_dual_inverse(ppl_dual_line(a, 1, k))));
  }
  total = ppl_dual_mul(total, a);
  double log = lead.value + ppl_log1p(total.value);
  return PPL_STRUCT(ppl_tail){log, lead.slope + total.slope / (1 + total.value),
                              ppl_exp(log_density - log)};
}

PPL_INLINE int ppl_is_central(double a, double b, double gap) {
  return a > PPL_HUGE_SHAPE && b > PPL_HUGE_SHAPE && ppl_abs(gap) * ppl_sqrt(1 / a + 1 / b) < 1;
}

/* Cornish and Fisher's expansion to the skewness; the error is of the order of 1 / shape. */
PPL_FUNCTION ppl_tail ppl_tail_by_normal(double log_density, double a, double b, double gap,
                                         int in_b) {
  double spread = ppl_sqrt(1 / a + 1 / b), z = -gap * spread, shape = in_b ? -b : a;
  z -= (z * z - 1) * (1 / a - 1 / b) / (3 * spread);
  double log = ppl_log(0.5 * ppl_erfc(-z * PPL_SQRT_HALF)), hazard = ppl_exp(log_density - log);
  return PPL_STRUCT(ppl_tail){log, -hazard * (1 + 0.5 * gap / shape) / shape, hazard};
}

PPL_FUNCTION double ppl_stirling_remainder(double x) {
  if (x >= PPL_LARGE) return PPL_LANE(ppl_vstirling_series(ppl_vsplat(1 / x)), 0);
  double log_gamma = PPL_LANE(ppl_vpositive_gammaln(ppl_vsplat(x)), 0);
  return log_gamma - (x - 0.5) * ppl_log(x) + x - PPL_HALF_LOG_2PI;
}

PPL_INLINE double ppl_positive_digamma(double x) {
  return PPL_LANE(ppl_vpositive_digamma(ppl_vsplat(x)), 0);
}

PPL_FUNCTION double ppl_log_less_digamma(double x) {
  if (x >= PPL_LARGE) return 0.5 / x + PPL_LANE(ppl_vdigamma_series(ppl_vsplat(1 / x)), 0);
  return ppl_log(x) - ppl_positive_digamma(x);
}

/* log_rising for n < a / 100, with relative accuracy, by Gauss's three-point rule. */
PPL_FUNCTION double ppl_slight_log_rising(double a, double n) {
  double middle = a + 0.5 * n, reach = n * ppl_sqrt(0.15);
  double sides = ppl_positive_digamma(middle - reach) + ppl_positive_digamma(middle + reach);
  return n * (8 * ppl_positive_digamma(middle) + 5 * sides) / 18;
}

/* gammaln(1 + a) for a < 1/2, without rounding 1 + a. */
PPL_FUNCTION double ppl_gammaln1p(double a) {
  return a * PPL_LANE(PPL_SERIES(gammaln, ppl_vsplat(a)), 0) - ppl_log1p(a);
}

/* log(x scale / shape), which is log1p(excess / shape). */
PPL_FUNCTION double ppl_log_over_mean(double excess, double x, double log_x, double scale,
                                      double shape) {
  if (ppl_abs(excess) < 0.5 * shape) return ppl_log1p(excess / shape);
  double ratio = x * scale / shape;
  if (x > 1e-300 && ratio > 1e-300 && ratio < 1e300) return ppl_log(ratio);
  return log_x + ppl_log(scale) - ppl_log(shape);
}

/* What was asked for, given the tail that was wanted or, if `opposite`, the other one. */
PPL_FUNCTION double ppl_tail_answer(ppl_tail tail, int opposite, int wanted) {
  double log = ppl_minimum(tail.log, 0);
  if (wanted == PPL_VALUE) {
    if (!opposite) return log;
    return log < -PPL_LN2 ? ppl_log1p(-ppl_exp(log)) : ppl_log(-ppl_expm1(log));
  }
  if (!opposite) return wanted == PPL_IN_X ? tail.hazard : tail.shape_slope;
  double odds = ppl_exp(log) / ppl_abs(ppl_expm1(log));
  return ppl_mul0(odds, wanted == PPL_IN_X ? tail.hazard : -tail.shape_slope);
}

/* For a tail that holds nothing, or everything; both at once is undefined. */
PPL_INLINE double ppl_tail_at_an_end(int empty, int full, int wanted) {
  return empty && full ? PPL_NAN : empty && wanted == PPL_VALUE ? -PPL_INF : 0.0;
}

PPL_FUNCTION double ppl_gamma_tail(double a, double x, int want_upper, int wanted) {
  if (!(a >= 0 && x >= 0)) return PPL_NAN;
  int empty = x == 0 || a == PPL_INF, full = x == PPL_INF || a == 0;
  if (empty || full)
    return ppl_tail_at_an_end(want_upper ? full : empty, want_upper ? empty : full, wanted);

  ppl_dual shape = {a, wanted == PPL_IN_A}, gap = {a - x, shape.slope}, bx = {x, 0};
  double log_x = ppl_log(x), log_ratio = ppl_log_over_mean(x - a, x, log_x, 1, a);
  ppl_dual log_density = {
      a * log_ratio + (a - x) + 0.5 * ppl_log(a) - PPL_HALF_LOG_2PI - ppl_stirling_remainder(a),
      wanted == PPL_IN_A ? log_ratio + ppl_log_less_digamma(a) : 0};
  int central = ppl_is_central(a, PPL_INF, a - x), upper = !central && x - a > 1;
  ppl_tail tail;
  if (central) {
    tail = ppl_tail_by_normal(log_density.value, a, PPL_INF, a - x, 0);
  } else if (!upper && a < PPL_TINY_SHAPE) {
    ppl_dual lead = {a * log_x - ppl_gammaln1p(a), log_x - ppl_positive_digamma(1 + a)};
    tail = ppl_tail_by_series(log_density.value, lead, shape, bx, 0);
  } else {
    tail = ppl_tail_by_fraction(upper, log_density, shape, bx, 0, gap);
  }
  double answer = ppl_tail_answer(tail, upper != want_upper, wanted);
  return wanted == PPL_IN_X ? answer / (want_upper ? -x : x) : answer;
}

/* y is 1 - x. */
PPL_FUNCTION ppl_tail ppl_lower_beta_tail(ppl_dual shape, ppl_dual other, double x, double y,
                                          double log_x, double log_y) {
  double a = shape.value, b = other.value, total = a + b;
  int in_b = other.slope != 0;
  ppl_dual bx = ppl_dual_line(other, x, 0), gap = {a * y - bx.value, shape.slope * y - bx.slope};
  double x_ratio = ppl_log_over_mean(-gap.value, x, log_x, total, a);
  double y_ratio = ppl_log_over_mean(gap.value, y, log_y, total, b);
  double spread = 0.5 * (ppl_log(ppl_minimum(a, b)) + ppl_log(ppl_maximum(a, b) / total));
  double remainders =
      ppl_stirling_remainder(total) - ppl_stirling_remainder(a) - ppl_stirling_remainder(b);
  ppl_dual log_density = {a * x_ratio + b * y_ratio + spread - PPL_HALF_LOG_2PI + remainders, 0};

  if (ppl_is_central(a, b, gap.value))
    return ppl_tail_by_normal(log_density.value, a, b, gap.value, in_b);
  if (a < PPL_TINY_SHAPE) {
    double rise = a < 0.01 * b ? ppl_slight_log_rising(b, a) : ppl_log_rising(b, a);
    ppl_dual lead = {a * log_x + rise - ppl_gammaln1p(a), 0};
    if (!in_b) lead.slope = log_x + ppl_positive_digamma(total) - ppl_positive_digamma(1 + a);
    else if (a < 1e-5 * b) lead.slope = a * ppl_hurwitz_zeta(2, b + 0.5 * a);
    else lead.slope = ppl_digamma_gap(b, a);
    return ppl_tail_by_series(log_density.value, lead, shape, bx, x);
  }
  if (in_b || shape.slope != 0) {
    double digammas = ppl_log_less_digamma(in_b ? b : a) - ppl_log_less_digamma(total);
    log_density.slope = (in_b ? y_ratio : x_ratio) + digammas;
  }
  return ppl_tail_by_fraction(0, log_density, shape, bx, x, gap);
}

/* The slope in x is in logit(x). */
PPL_FUNCTION double ppl_beta_tail(double a, double b, double x, double y, double log_x,
                                  double log_y, int wanted) {
  if (!(a >= 0 && b >= 0 && x >= 0 && y >= 0)) return PPL_NAN;
  if (log_x == -PPL_INF || log_y == -PPL_INF) return ppl_tail_at_an_end(x == 0, y == 0, wanted);
  int empty = a == PPL_INF || b == 0, full = b == PPL_INF || a == 0;
  if (empty || full) return ppl_tail_at_an_end(empty, full, wanted);
  ppl_dual first = {a, wanted == PPL_IN_A}, second = {b, wanted == PPL_IN_B};
  int mirror = (b + 1) * x > (a + 1) * y;
  ppl_tail tail = mirror ? ppl_lower_beta_tail(second, first, y, x, log_y, log_x)
                         : ppl_lower_beta_tail(first, second, x, y, log_x, log_y);
  return ppl_tail_answer(tail, mirror, wanted);
}

PPL_FUNCTION double ppl_beta_tail_at(double a, double b, double x, int wanted) {
  double answer = ppl_beta_tail(a, b, x, 1 - x, ppl_log(x), ppl_log1p(-x), wanted);
  return wanted == PPL_IN_X && answer != 0 ? answer / (x * (1 - x)) : answer;
}

PPL_FUNCTION double ppl_beta_tail_at_logit(double a, double b, double logit, int wanted) {
  double odds = ppl_exp(-ppl_abs(logit)), large = 1 / (1 + odds), small = odds * large;
  double log_large = -ppl_log1p(odds), log_small = log_large - ppl_abs(logit);
  return logit < 0 ? ppl_beta_tail(a, b, small, large, log_small, log_large, wanted)
                   : ppl_beta_tail(a, b, large, small, log_large, log_small, wanted);
}

#define PPL_GAMMA_TAIL(name, upper, wanted)                                                        \
  PPL_INLINE double ppl_##name(double a, double x) { return ppl_gamma_tail(a, x, upper, wanted); } \
  PPL_BY_LANE_2(name)
PPL_GAMMA_TAIL(log_gammainc, 0, PPL_VALUE)
PPL_GAMMA_TAIL(log_gammainc_da, 0, PPL_IN_A)
PPL_GAMMA_TAIL(log_gammainc_dx, 0, PPL_IN_X)
PPL_GAMMA_TAIL(log_gammaincc, 1, PPL_VALUE)
PPL_GAMMA_TAIL(log_gammaincc_da, 1, PPL_IN_A)
PPL_GAMMA_TAIL(log_gammaincc_dx, 1, PPL_IN_X)

#define PPL_BETA_TAIL(name, function, wanted)                                                      \
  PPL_INLINE double ppl_##name(double a, double b, double x) { return function(a, b, x, wanted); } \
  PPL_BY_LANE_3(name)
PPL_BETA_TAIL(log_betainc, ppl_beta_tail_at, PPL_VALUE)
PPL_BETA_TAIL(log_betainc_da, ppl_beta_tail_at, PPL_IN_A)
PPL_BETA_TAIL(log_betainc_db, ppl_beta_tail_at, PPL_IN_B)
PPL_BETA_TAIL(log_betainc_dx, ppl_beta_tail_at, PPL_IN_X)
PPL_BETA_TAIL(log_betainc_logit, ppl_beta_tail_at_logit, PPL_VALUE)
PPL_BETA_TAIL(log_betainc_logit_da, ppl_beta_tail_at_logit, PPL_IN_A)
PPL_BETA_TAIL(log_betainc_logit_db, ppl_beta_tail_at_logit, PPL_IN_B)
PPL_BETA_TAIL(log_betainc_logit_dx, ppl_beta_tail_at_logit, PPL_IN_X)

#endif
