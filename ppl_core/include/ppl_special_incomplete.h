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
 *
 * Each method takes a mask of the lanes that need it, and a lane stops changing once it converges.
 */
#ifndef PPL_SPECIAL_INCOMPLETE_H
#define PPL_SPECIAL_INCOMPLETE_H

#define PPL_TINY_SHAPE 0.05
#define PPL_HUGE_SHAPE 1e9
#define PPL_MAX_TERMS 20000 /* four times what the slowest fraction takes */

enum { PPL_VALUE, PPL_IN_A, PPL_IN_B, PPL_IN_X };

typedef struct { ppl_vd value, slope; } ppl_dual;
typedef struct { ppl_vd log, shape_slope, hazard; /* density over probability */ } ppl_tail;

PPL_INLINE ppl_vb ppl_vbelow(ppl_vd x, double limit) { return ppl_vlt(x, ppl_vsplat(limit)); }
PPL_INLINE ppl_vb ppl_vabove(ppl_vd x, double limit) { return ppl_vlt(ppl_vsplat(limit), x); }
PPL_INLINE ppl_vb ppl_vis(ppl_vd x, double number) { return ppl_veq(x, ppl_vsplat(number)); }
PPL_INLINE ppl_vb ppl_vnot_negative(ppl_vd x) { return ppl_vle(ppl_vsplat(0), x); }
PPL_INLINE ppl_vb ppl_vbut(ppl_vb a, ppl_vb b) { return ppl_vband(a, ppl_vbnot(b)); }

/* Called from many places, and so compiled once. */
PPL_FUNCTION ppl_vd ppl_tail_log(ppl_vd x) { return ppl_vlog(x); }
PPL_FUNCTION ppl_vd ppl_tail_log1p(ppl_vd x) { return ppl_vlog1p(x); }
PPL_FUNCTION ppl_vd ppl_tail_exp(ppl_vd x) { return ppl_vexp(x); }

PPL_INLINE ppl_dual ppl_dual_add(ppl_dual a, ppl_dual b) {
  return PPL_STRUCT(ppl_dual){a.value + b.value, a.slope + b.slope};
}
PPL_INLINE ppl_dual ppl_dual_mul(ppl_dual a, ppl_dual b) {
  return PPL_STRUCT(ppl_dual){a.value * b.value, a.slope * b.value + a.value * b.slope};
}
PPL_INLINE ppl_dual ppl_dual_inverse(ppl_dual a) {
  ppl_vd inverse = 1 / a.value;
  return PPL_STRUCT(ppl_dual){inverse, -(a.slope * inverse) * inverse};
}
/* a scale + shift, for vectors or numbers */
#define PPL_LINE(a, scale, shift) \
  (PPL_STRUCT(ppl_dual){(a).value * (scale) + (shift), (a).slope * (scale)})
PPL_INLINE ppl_dual ppl_dual_select(ppl_vb mask, ppl_dual a, ppl_dual b) {
  return PPL_STRUCT(ppl_dual){ppl_vselect(mask, a.value, b.value),
                              ppl_vselect(mask, a.slope, b.slope)};
}
PPL_INLINE ppl_tail ppl_tail_select(ppl_vb mask, ppl_tail a, ppl_tail b) {
  return PPL_STRUCT(ppl_tail){ppl_vselect(mask, a.log, b.log),
                              ppl_vselect(mask, a.shape_slope, b.shape_slope),
                              ppl_vselect(mask, a.hazard, b.hazard)};
}

/* The continued fraction, by Steed's method. For the gamma function bx is its x, and x is 0. */
PPL_FUNCTION ppl_tail ppl_tail_by_fraction(ppl_vb active, ppl_vb upper_gamma, ppl_dual log_density,
                                           ppl_dual a, ppl_dual bx, ppl_vd x, ppl_dual gap) {
  const ppl_vd zero = ppl_vsplat(0);
  ppl_dual inverse = ppl_dual_inverse(PPL_LINE(a, 1, 1)); /* 1 / (a + 2 m - 1) */
  ppl_dual total = ppl_dual_select(upper_gamma, PPL_LINE(gap, -1, 1),
                                   ppl_dual_mul(ppl_dual_mul(a, inverse), PPL_LINE(gap, 1, 1)));
  ppl_dual ratio = {ppl_vsplat(1), zero}, change = {zero, zero};
  for (double m = 1; m < PPL_MAX_TERMS && ppl_vbany(active); m++) {
    ppl_dual numerator = {(a.value - m) * m, a.slope * m};
    ppl_dual denominator = PPL_LINE(gap, -1, 2 * m + 1);
    if (ppl_vbany(ppl_vbut(active, upper_gamma))) {
      ppl_dual last = PPL_LINE(a, 1, m - 1);
      ppl_dual shared = ppl_dual_mul(PPL_LINE(bx, 1, -m * x), inverse);
      shared = PPL_LINE(shared, m, 0);
      ppl_dual above = ppl_dual_mul(ppl_dual_mul(shared, ppl_dual_mul(last, inverse)),
                                    ppl_dual_add(PPL_LINE(last, x, 0), bx));
      inverse = ppl_dual_inverse(PPL_LINE(a, 1, 2 * m + 1));
      ppl_dual below = ppl_dual_mul(ppl_dual_mul(PPL_LINE(a, 1, m), inverse),
                                    PPL_LINE(gap, 1, 1 + m * (2 - x)));
      below = ppl_dual_add(below, PPL_LINE(shared, 1, m));
      numerator = ppl_dual_select(upper_gamma, numerator, above);
      denominator = ppl_dual_select(upper_gamma, denominator, below);
    }
    ppl_dual carried = ppl_dual_mul(numerator, ratio);
    ratio = ppl_dual_inverse(m == 1 ? denominator : ppl_dual_add(denominator, carried));
    carried = ppl_dual_mul(carried, ratio);
    change = m == 1 ? carried : ppl_dual_mul(change, PPL_LINE(carried, -1, 0));
    total = ppl_dual_select(active, ppl_dual_add(total, change), total);
    ppl_vb in_value = ppl_vlt(0x1p-56 * ppl_vabs(total.value), ppl_vabs(change.value));
    ppl_vb in_slope = ppl_vlt(0x1p-56 * ppl_vabs(total.slope), ppl_vabs(change.slope));
    active = ppl_vband(active, ppl_vbor(in_value, in_slope));
  }
  ppl_vd hazard = ppl_vselect(active, ppl_vsplat(PPL_NAN), total.value);
  return PPL_STRUCT(ppl_tail){log_density.value - ppl_tail_log(hazard),
                              log_density.slope - total.slope / hazard, hazard};
}

/* exp(lead) (1 + the sum of a (1 - b) ... (k - b) x^k / (k! (a + k))), where x <= 0.52. */
PPL_FUNCTION ppl_tail ppl_tail_by_series(ppl_vb active, ppl_vd log_density, ppl_dual lead,
                                         ppl_dual a, ppl_dual bx, ppl_vd x) {
  ppl_dual term = {ppl_vsplat(1), ppl_vsplat(0)}, total = {ppl_vsplat(0), ppl_vsplat(0)};
  for (double k = 1; k <= 60 && ppl_vbany(active); k++) {
    term = ppl_dual_mul(term, PPL_LINE(bx, -1 / k, x));
    ppl_dual change = ppl_dual_mul(term, ppl_dual_inverse(PPL_LINE(a, 1, k)));
    total = ppl_dual_select(active, ppl_dual_add(total, change), total);
    active = ppl_vband(active, ppl_vabove(ppl_vabs(term.value) + ppl_vabs(term.slope), 1e-30));
  }
  total = ppl_dual_mul(total, a);
  ppl_vd log = lead.value + ppl_tail_log1p(total.value);
  return PPL_STRUCT(ppl_tail){log, lead.slope + total.slope / (1 + total.value),
                              ppl_tail_exp(log_density - log)};
}

PPL_INLINE ppl_vb ppl_is_central(ppl_vd a, ppl_vd b, ppl_vd gap) {
  ppl_vb huge = ppl_vband(ppl_vabove(a, PPL_HUGE_SHAPE), ppl_vabove(b, PPL_HUGE_SHAPE));
  if (!ppl_vbany(huge)) return huge;
  return ppl_vband(huge, ppl_vbelow(ppl_vabs(gap) * ppl_vsqrt(1 / a + 1 / b), 1));
}

/* Cornish and Fisher's expansion to the skewness; the error is of the order of 1 / shape. */
PPL_FUNCTION ppl_tail ppl_tail_by_normal(ppl_vd log_density, ppl_vd a, ppl_vd b, ppl_vd gap,
                                         ppl_vb in_b) {
  ppl_vd spread = ppl_vsqrt(1 / a + 1 / b), z = -gap * spread, shape = ppl_vselect(in_b, -b, a);
  z -= (z * z - 1) * (1 / a - 1 / b) / (3 * spread);
  ppl_vd log = ppl_tail_log(0.5 * ppl_verfc(-z * PPL_SQRT_HALF));
  ppl_vd hazard = ppl_tail_exp(log_density - log);
  return PPL_STRUCT(ppl_tail){log, -hazard * (1 + 0.5 * gap / shape) / shape, hazard};
}

PPL_FUNCTION ppl_vd ppl_stirling_remainder(ppl_vd x) {
  ppl_vd far = ppl_vstirling_series(1 / x);
  ppl_vb small = ppl_vbelow(x, PPL_LARGE);
  if (!ppl_vbany(small)) return far;
  ppl_vd near = ppl_vpositive_gammaln(x) - (x - 0.5) * ppl_tail_log(x) + x - PPL_HALF_LOG_2PI;
  return ppl_vselect(small, near, far);
}

PPL_FUNCTION ppl_vd ppl_log_less_digamma(ppl_vd x) {
  ppl_vd far = 0.5 / x + ppl_vdigamma_series(1 / x);
  ppl_vb small = ppl_vbelow(x, PPL_LARGE);
  if (!ppl_vbany(small)) return far;
  return ppl_vselect(small, ppl_tail_log(x) - ppl_vpositive_digamma(x), far);
}

/* log_rising for n < a / 100, with relative accuracy, by Gauss's three-point rule. */
PPL_FUNCTION ppl_vd ppl_slight_log_rising(ppl_vd a, ppl_vd n) {
  ppl_vd middle = a + 0.5 * n, reach = n * ppl_sqrt(0.15);
  ppl_vd sides = ppl_vpositive_digamma(middle - reach) + ppl_vpositive_digamma(middle + reach);
  return n * (8 * ppl_vpositive_digamma(middle) + 5 * sides) / 18;
}

/* gammaln(1 + a) for a < 1/2, without rounding 1 + a. */
PPL_FUNCTION ppl_vd ppl_gammaln1p(ppl_vd a) {
  return a * PPL_SERIES(gammaln, a) - ppl_tail_log1p(a);
}

/* log(x scale / shape), which is log1p(excess / shape). */
PPL_FUNCTION ppl_vd ppl_log_over_mean(ppl_vd excess, ppl_vd x, ppl_vd log_x, ppl_vd scale,
                                      ppl_vd shape) {
  ppl_vd ratio = x * scale / shape, result = ppl_tail_log(ratio);
  ppl_vb fits = ppl_vband(ppl_vabove(ratio, 1e-300), ppl_vbelow(ratio, 1e300));
  ppl_vb extreme = ppl_vbnot(ppl_vband(fits, ppl_vabove(x, 1e-300)));
  if (ppl_vbany(extreme))
    result = ppl_vselect(extreme, log_x + ppl_tail_log(scale) - ppl_tail_log(shape), result);
  ppl_vb near = ppl_vlt(ppl_vabs(excess), 0.5 * shape);
  return ppl_vbany(near) ? ppl_vselect(near, ppl_tail_log1p(excess / shape), result) : result;
}

/* What was asked for, given the tail that was wanted or, where `opposite`, the other one. */
PPL_FUNCTION ppl_vd ppl_tail_answer(ppl_tail tail, ppl_vb opposite, int wanted) {
  ppl_vd log = ppl_vminimum(tail.log, ppl_vsplat(0));
  ppl_vd own = wanted == PPL_VALUE ? log : wanted == PPL_IN_X ? tail.hazard : tail.shape_slope;
  if (!ppl_vbany(opposite)) return own;
  ppl_vd mass = ppl_tail_exp(log), rest = ppl_vabs(ppl_vexpm1(log)), other;
  if (wanted == PPL_VALUE)
    other = ppl_vselect(ppl_vbelow(log, -PPL_LN2), ppl_tail_log1p(-mass), ppl_tail_log(rest));
  else
    other = ppl_vmul0(mass / rest, wanted == PPL_IN_X ? own : -own);
  return ppl_vselect(opposite, other, own);
}

/* The answer, but for a tail that holds nothing, or everything; both at once is undefined. */
PPL_INLINE ppl_vd ppl_unless_at_an_end(ppl_vd answer, ppl_vb empty, ppl_vb full, int wanted) {
  answer = ppl_vselect(empty, ppl_vsplat(wanted == PPL_VALUE ? -PPL_INF : 0.0), answer);
  return ppl_vselect(full, ppl_vselect(empty, ppl_vsplat(PPL_NAN), ppl_vsplat(0)), answer);
}

/* The tail on x's side of the mean, and in `is_upper` which side that is. */
PPL_INLINE ppl_tail ppl_near_gamma_tail(ppl_vb inside, ppl_vd a, ppl_vd x, int wanted,
                                        ppl_vb *is_upper) {
  const ppl_vd zero = ppl_vsplat(0), infinity = ppl_vsplat(PPL_INF);
  ppl_dual shape = {a, ppl_vsplat(wanted == PPL_IN_A)}, gap = {a - x, shape.slope}, bx = {x, zero};
  ppl_vd log_x = ppl_tail_log(x), log_ratio = ppl_log_over_mean(x - a, x, log_x, ppl_vsplat(1), a);
  ppl_dual log_density = {a * log_ratio + (a - x) + 0.5 * ppl_tail_log(a) - PPL_HALF_LOG_2PI -
                              ppl_stirling_remainder(a),
                          wanted == PPL_IN_A ? log_ratio + ppl_log_less_digamma(a) : zero};
  ppl_vb central = ppl_vband(inside, ppl_is_central(a, infinity, a - x));
  ppl_vb upper = ppl_vbut(ppl_vabove(x - a, 1), central);
  ppl_vb tiny = ppl_vbut(ppl_vband(inside, ppl_vbelow(a, PPL_TINY_SHAPE)), upper);
  ppl_vb plain = ppl_vbut(inside, ppl_vbor(central, tiny));
  ppl_tail tail = ppl_tail_by_fraction(plain, upper, log_density, shape, bx, zero, gap);
  if (ppl_vbany(central)) {
    ppl_tail normal = ppl_tail_by_normal(log_density.value, a, infinity, a - x, ppl_vbsplat(0));
    tail = ppl_tail_select(central, normal, tail);
  }
  if (ppl_vbany(tiny)) {
    ppl_dual lead = {a * log_x - ppl_gammaln1p(a), log_x - ppl_vpositive_digamma(1 + a)};
    ppl_tail series = ppl_tail_by_series(tiny, log_density.value, lead, shape, bx, zero);
    tail = ppl_tail_select(tiny, series, tail);
  }
  *is_upper = upper;
  return tail;
}

PPL_FUNCTION ppl_vd ppl_gamma_tail(ppl_vd a, ppl_vd x, int want_upper, int wanted) {
  ppl_vb valid = ppl_vband(ppl_vnot_negative(a), ppl_vnot_negative(x)), upper;
  ppl_vb empty = ppl_vbor(ppl_vis(x, 0), ppl_vis(a, PPL_INF));
  ppl_vb full = ppl_vbor(ppl_vis(x, PPL_INF), ppl_vis(a, 0));
  ppl_tail tail = ppl_near_gamma_tail(ppl_vbut(valid, ppl_vbor(empty, full)), a, x, wanted, &upper);
  ppl_vd answer = ppl_tail_answer(tail, ppl_vbxor(upper, ppl_vbsplat(want_upper)), wanted);
  if (wanted == PPL_IN_X) answer /= want_upper ? -x : x;
  answer = want_upper ? ppl_unless_at_an_end(answer, full, empty, wanted)
                      : ppl_unless_at_an_end(answer, empty, full, wanted);
  return ppl_vselect(valid, answer, ppl_vsplat(PPL_NAN));
}

PPL_BY_LANE_2(hurwitz_zeta)

/* The factor before the series of a lower beta tail whose first shape is tiny, as a logarithm. */
PPL_FUNCTION ppl_dual ppl_beta_lead(ppl_vb tiny, ppl_vd a, ppl_vd b, ppl_vd log_x, ppl_vb in_b) {
  ppl_vd rise = ppl_vlog_rising(b, a);
  rise = ppl_vselect(ppl_vlt(a, 0.01 * b), ppl_slight_log_rising(b, a), rise);
  ppl_vd middle = ppl_vselect(tiny, b + 0.5 * a, ppl_vsplat(100));
  ppl_vd slight = a * ppl_vhurwitz_zeta(ppl_vsplat(2), middle);
  ppl_vd slope_b = ppl_vselect(ppl_vlt(a, 1e-5 * b), slight, ppl_vdigamma_gap(b, a));
  ppl_vd slope_a = log_x + ppl_vpositive_digamma(a + b) - ppl_vpositive_digamma(1 + a);
  return PPL_STRUCT(ppl_dual){a * log_x + rise - ppl_gammaln1p(a),
                              ppl_vselect(in_b, slope_b, slope_a)};
}

/* y is 1 - x. */
PPL_INLINE ppl_tail ppl_lower_beta_tail(ppl_vb inside, ppl_dual shape, ppl_dual other, ppl_vd x,
                                        ppl_vd y, ppl_vd log_x, ppl_vd log_y, int in_a_shape) {
  ppl_vd a = shape.value, b = other.value, total = a + b;
  ppl_vb in_b = ppl_vis(other.slope, 1);
  ppl_dual bx = PPL_LINE(other, x, 0), gap = {a * y - bx.value, shape.slope * y - bx.slope};
  ppl_vd x_ratio = ppl_log_over_mean(-gap.value, x, log_x, total, a);
  ppl_vd y_ratio = ppl_log_over_mean(gap.value, y, log_y, total, b);
  ppl_vd spread = ppl_tail_log(ppl_vminimum(a, b)) + ppl_tail_log(ppl_vmaximum(a, b) / total);
  ppl_vd remainders =
      ppl_stirling_remainder(total) - ppl_stirling_remainder(a) - ppl_stirling_remainder(b);
  ppl_dual log_density = {a * x_ratio + b * y_ratio + 0.5 * spread - PPL_HALF_LOG_2PI + remainders,
                          ppl_vsplat(0)};
  if (in_a_shape) {
    ppl_vd digammas = ppl_log_less_digamma(ppl_vselect(in_b, b, a)) - ppl_log_less_digamma(total);
    log_density.slope = ppl_vselect(in_b, y_ratio, x_ratio) + digammas;
  }

  ppl_vb central = ppl_vband(inside, ppl_is_central(a, b, gap.value));
  ppl_vb tiny = ppl_vband(inside, ppl_vbelow(a, PPL_TINY_SHAPE));
  ppl_vb plain = ppl_vbut(inside, ppl_vbor(central, tiny));
  ppl_tail tail = ppl_tail_by_fraction(plain, ppl_vbsplat(0), log_density, shape, bx, x, gap);
  if (ppl_vbany(central)) {
    ppl_tail normal = ppl_tail_by_normal(log_density.value, a, b, gap.value, in_b);
    tail = ppl_tail_select(central, normal, tail);
  }
  if (ppl_vbany(tiny)) {
    ppl_dual lead = ppl_beta_lead(tiny, a, b, log_x, in_b);
    ppl_tail series = ppl_tail_by_series(tiny, log_density.value, lead, shape, bx, x);
    tail = ppl_tail_select(tiny, series, tail);
  }
  return tail;
}

/* The slope in x is in logit(x). */
PPL_FUNCTION ppl_vd ppl_beta_tail(ppl_vd a, ppl_vd b, ppl_vd x, ppl_vd y, ppl_vd log_x,
                                  ppl_vd log_y, int wanted) {
  ppl_vb valid = ppl_vband(ppl_vband(ppl_vnot_negative(a), ppl_vnot_negative(b)),
                           ppl_vband(ppl_vnot_negative(x), ppl_vnot_negative(y)));
  ppl_vb at_end = ppl_vbor(ppl_vis(log_x, -PPL_INF), ppl_vis(log_y, -PPL_INF));
  ppl_vb empty = ppl_vbselect(at_end, ppl_vis(x, 0), ppl_vbor(ppl_vis(a, PPL_INF), ppl_vis(b, 0)));
  ppl_vb full = ppl_vbselect(at_end, ppl_vis(y, 0), ppl_vbor(ppl_vis(b, PPL_INF), ppl_vis(a, 0)));
  ppl_dual first = {a, ppl_vsplat(wanted == PPL_IN_A)};
  ppl_dual second = {b, ppl_vsplat(wanted == PPL_IN_B)};
  ppl_vb mirror = ppl_vlt((a + 1) * y, (b + 1) * x);
  ppl_tail tail = ppl_lower_beta_tail(
      ppl_vbut(valid, ppl_vbor(empty, full)), ppl_dual_select(mirror, second, first),
      ppl_dual_select(mirror, first, second), ppl_vselect(mirror, y, x), ppl_vselect(mirror, x, y),
      ppl_vselect(mirror, log_y, log_x), ppl_vselect(mirror, log_x, log_y),
      wanted == PPL_IN_A || wanted == PPL_IN_B);
  ppl_vd answer = ppl_unless_at_an_end(ppl_tail_answer(tail, mirror, wanted), empty, full, wanted);
  return ppl_vselect(valid, answer, ppl_vsplat(PPL_NAN));
}

PPL_FUNCTION ppl_vd ppl_beta_tail_at(ppl_vd a, ppl_vd b, ppl_vd x, int wanted) {
  ppl_vd answer = ppl_beta_tail(a, b, x, 1 - x, ppl_tail_log(x), ppl_tail_log1p(-x), wanted);
  if (wanted != PPL_IN_X) return answer;
  return ppl_vselect(ppl_vis(answer, 0), answer, answer / (x * (1 - x)));
}

PPL_FUNCTION ppl_vd ppl_beta_tail_at_logit(ppl_vd a, ppl_vd b, ppl_vd logit, int wanted) {
  ppl_vd odds = ppl_tail_exp(-ppl_vabs(logit)), large = 1 / (1 + odds), small = odds * large;
  ppl_vd log_large = -ppl_tail_log1p(odds), log_small = log_large - ppl_vabs(logit);
  ppl_vb left = ppl_vbelow(logit, 0);
  return ppl_beta_tail(a, b, ppl_vselect(left, small, large), ppl_vselect(left, large, small),
                       ppl_vselect(left, log_small, log_large),
                       ppl_vselect(left, log_large, log_small), wanted);
}

#define PPL_GAMMA_TAIL(name, upper, wanted)           \
  PPL_INLINE ppl_vd ppl_v##name(ppl_vd a, ppl_vd x) { \
    return ppl_gamma_tail(a, x, upper, wanted);       \
  }                                                   \
  PPL_FROM_VECTOR_2(name)
PPL_GAMMA_TAIL(log_gammainc, 0, PPL_VALUE)
PPL_GAMMA_TAIL(log_gammainc_da, 0, PPL_IN_A)
PPL_GAMMA_TAIL(log_gammainc_dx, 0, PPL_IN_X)
PPL_GAMMA_TAIL(log_gammaincc, 1, PPL_VALUE)
PPL_GAMMA_TAIL(log_gammaincc_da, 1, PPL_IN_A)
PPL_GAMMA_TAIL(log_gammaincc_dx, 1, PPL_IN_X)

#define PPL_BETA_TAIL(name, function, wanted)                   \
  PPL_INLINE ppl_vd ppl_v##name(ppl_vd a, ppl_vd b, ppl_vd x) { \
    return function(a, b, x, wanted);                           \
  }                                                             \
  PPL_FROM_VECTOR_3(name)
PPL_BETA_TAIL(log_betainc, ppl_beta_tail_at, PPL_VALUE)
PPL_BETA_TAIL(log_betainc_da, ppl_beta_tail_at, PPL_IN_A)
PPL_BETA_TAIL(log_betainc_db, ppl_beta_tail_at, PPL_IN_B)
PPL_BETA_TAIL(log_betainc_dx, ppl_beta_tail_at, PPL_IN_X)
PPL_BETA_TAIL(log_betainc_logit, ppl_beta_tail_at_logit, PPL_VALUE)
PPL_BETA_TAIL(log_betainc_logit_da, ppl_beta_tail_at_logit, PPL_IN_A)
PPL_BETA_TAIL(log_betainc_logit_db, ppl_beta_tail_at_logit, PPL_IN_B)
PPL_BETA_TAIL(log_betainc_logit_dx, ppl_beta_tail_at_logit, PPL_IN_X)

#endif
