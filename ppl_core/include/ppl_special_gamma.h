/* The gamma function and its kin. Include ppl_special.h, not this file. */
#ifndef PPL_SPECIAL_GAMMA_H
#define PPL_SPECIAL_GAMMA_H

#define PPL_LARGE 7.5 /* from here on, the two series below hold */

/* gammaln(x) less Stirling's formula, given 1 / x. */
PPL_INLINE ppl_vd ppl_vstirling_series(ppl_vd inverse) {
  return inverse * PPL_SERIES(stirling, inverse * inverse);
}

/* log(x) - 1 / 2x - digamma(x), given 1 / x. */
PPL_INLINE ppl_vd ppl_vdigamma_series(ppl_vd inverse) {
  ppl_vd square = inverse * inverse;
  return square * PPL_SERIES(digamma, square);
}

/* x (x + 1) ... (x + 7), in four pairs, with its derivative in *slope. */
PPL_INLINE ppl_vd ppl_veight_rising(ppl_vd x, ppl_vd *slope) {
  ppl_vd y = x * (x + 7), outer = y * (y + 12), inner = (y + 6) * (y + 10);
  *slope = (x + x + 7) * ppl_vfma(y + 6, inner, (y + 8) * outer) * 2;
  return outer * inner;
}

/* For x >= 0. A small x is stepped to 2 + t, and the steps' product takes x's place in the log. */
PPL_FUNCTION ppl_vd ppl_vpositive_gammaln(ppl_vd x) {
  ppl_vb small = ppl_vlt(x, ppl_vsplat(PPL_LARGE));
  ppl_vd whole = (x + 0x1p52) - 0x1p52, t = x - whole, product = ppl_vsplat(1);
  PPL_UNROLL for (int k = 2; k < 7; k++) {
    product = ppl_vselect(ppl_vlt(ppl_vsplat(k), whole), product * (t + (double)k), product);
  }
  ppl_vb below = ppl_vlt(whole, ppl_vsplat(2));
  product = ppl_vselect(below, x, product);
  product = ppl_vselect(ppl_vlt(whole, ppl_vsplat(1)), ppl_vfma(x, x, x), product);
  ppl_vd logarithm = ppl_vlog(ppl_vselect(small, product, x));
  ppl_vd stepped = ppl_vfma(t, PPL_SERIES(gammaln, t), ppl_vselect(below, -logarithm, logarithm));
  ppl_vd far = ppl_vstirling_series(1 / x) + (PPL_HALF_LOG_2PI - 0.5);
  far = ppl_vfma(x - 0.5, logarithm - 1, far);
  return ppl_vselect(small, stepped, far);
}

PPL_FUNCTION ppl_vd ppl_vpositive_digamma(ppl_vd x) {
  ppl_vb small = ppl_vlt(x, ppl_vsplat(PPL_LARGE));
  ppl_vd slope, product = ppl_veight_rising(x, &slope);
  ppl_vd large = ppl_vselect(small, x + 8, x), inverse = 1 / large;
  ppl_vd steps = ppl_vselect(small, slope / product, ppl_vsplat(0));
  ppl_vd rest = ppl_vfma(inverse, ppl_vsplat(0.5), ppl_vdigamma_series(inverse));
  return (ppl_vlog(large) - steps) - rest;
}

/* Negative arguments are rare, so their reflections go lane by lane, and compile quickly. */
PPL_INLINE double ppl_reflect_gammaln(double x, double mirrored) {
  if (x == -PPL_INF) return PPL_INF;
  return -ppl_log(ppl_abs(ppl_sin(PPL_PI * (x - ppl_rint(x))) / PPL_PI)) - ppl_log(-x) - mirrored;
}

PPL_INLINE double ppl_reflect_digamma(double x, double mirrored) {
  double part = x - ppl_rint(x);
  return part == 0 ? PPL_NAN : mirrored - 1 / x - PPL_PI / ppl_tan(PPL_PI * part);
}

#define PPL_REFLECTED(name)                                               \
  PPL_BY_LANE_2(reflect_##name)                                           \
  PPL_FUNCTION ppl_vd ppl_v##name(ppl_vd x) {                             \
    ppl_vd result = ppl_vpositive_##name(ppl_vabs(x));                    \
    ppl_vb negative = ppl_vlt(x, ppl_vsplat(0));                          \
    if (!ppl_vbany(negative)) return result;                              \
    return ppl_vselect(negative, ppl_vreflect_##name(x, result), result); \
  }                                                                       \
  PPL_FROM_VECTOR_1(name)
PPL_REFLECTED(gammaln)
PPL_REFLECTED(digamma)

PPL_FROM_LIBM(gamma, tgamma)
PPL_BY_LANE_1(gamma)

/* An argument, raised by 8 if it was small, with the product of those steps and its derivative. */
typedef struct { ppl_vd value, step, product, slope; } ppl_vraised;

PPL_INLINE ppl_vraised ppl_vraise(ppl_vd x) {
  ppl_vb small = ppl_vlt(x, ppl_vsplat(PPL_LARGE));
  ppl_vd slope, product = ppl_veight_rising(x, &slope);
  ppl_vd step = ppl_vselect(small, ppl_vsplat(8), ppl_vsplat(0));
  return PPL_STRUCT(ppl_vraised){x + step, step, ppl_vselect(small, product, ppl_vsplat(1)),
                       ppl_vselect(small, slope, ppl_vsplat(0))};
}

/* The lesser of a and a + n, kept finite so that an infinite a gives the limit. */
PPL_INLINE ppl_vd ppl_vlower_end(ppl_vd a, ppl_vd n) {
  return ppl_vat_most(ppl_vat_most(a + n, a), ppl_vsplat(0x1.fffffffffffffp1023));
}

/* The change from a to a + n, given the rise from the lesser of them to the greater. */
PPL_INLINE ppl_vd ppl_vsigned_rise(ppl_vd a, ppl_vd n, ppl_vd rise) {
  ppl_vd zero = ppl_vsplat(0);
  rise = ppl_vselect(ppl_vlt(n, zero), -rise, ppl_vselect(ppl_veq(n, zero), zero, rise));
  return ppl_vselect(ppl_vle(zero, ppl_vlower_end(a, n)), rise, ppl_vsplat(PPL_NAN));
}

/* gammaln(a + n) - gammaln(a), as a difference of Stirling's series, term by term. It is NaN
 * if a or a + n is negative: reflecting them would triple the time it takes to compile. */
PPL_FUNCTION ppl_vd ppl_vlog_rising(ppl_vd a, ppl_vd n) {
  ppl_vraised low = ppl_vraise(ppl_vlower_end(a, n)), high = ppl_vraise(ppl_vat_least(a + n, a));
  ppl_vd gap = ppl_vabs(n) + (high.step - low.step), inverse = 1 / low.value;
  ppl_vd rise = ppl_vstirling_series(1 / high.value) - ppl_vstirling_series(inverse);
  rise = ppl_vfma(low.value - 0.5, ppl_vlog1p(gap * inverse), rise);
  rise = ppl_vfma(gap, ppl_vlog(high.value) - 1, rise);
  return ppl_vsigned_rise(a, n, rise + ppl_vlog(low.product / high.product));
}

/* digamma(a + n) - digamma(a), likewise. */
PPL_FUNCTION ppl_vd ppl_vdigamma_gap(ppl_vd a, ppl_vd n) {
  ppl_vraised low = ppl_vraise(ppl_vlower_end(a, n)), high = ppl_vraise(ppl_vat_least(a + n, a));
  ppl_vd low_inverse = 1 / low.value, high_inverse = 1 / high.value;
  ppl_vd ratio = (ppl_vabs(n) + (high.step - low.step)) * low_inverse;
  ppl_vd inverse_gap = ppl_vat_most(low_inverse, ratio * high_inverse); /* even for infinite n */
  ppl_vd rise = ppl_vdigamma_series(low_inverse) - ppl_vdigamma_series(high_inverse);
  rise = ppl_vfma(inverse_gap, ppl_vsplat(0.5), rise) + ppl_vlog1p(ratio);
  return ppl_vsigned_rise(a, n, rise + (low.slope / low.product - high.slope / high.product));
}

PPL_FROM_VECTOR_2(log_rising)
PPL_FROM_VECTOR_2(digamma_gap)

/* The sum of (x + k)^-s over k >= 0, for x >= 0 and s <= 171, by Euler and Maclaurin's formula. */
PPL_FUNCTION double ppl_hurwitz_zeta(double s, double x) {
  double sum = 0;
  for (; x < 8 + 2 * s; x += 1) sum += s == 2 ? 1 / (x * x) : ppl_pow(x, -s);
  double rest = 1 / (s - 1) + 0.5 / x, factor = s / (x * x);
  for (int k = 0; k < 10; k++) {
    rest += ppl_bernoulli[k] * factor;
    factor *= (s + 2 * k + 1) * (s + 2 * k + 2) / (x * x);
  }
  return sum + rest * ppl_pow(x, 1 - s);
}

PPL_FUNCTION double ppl_polygamma(double n, double x) {
  if (!(n >= 0 && n <= 170 && n == ppl_floor(n))) return PPL_NAN;
  if (n == 0) return ppl_digamma(x);
  double sign = (int)n % 2 ? 1 : -1, zeta = ppl_hurwitz_zeta(n + 1, ppl_abs(x) + (x < 0));
  if (x < 0) {
    double part = x - ppl_floor(x), rest = (ppl_floor(x) + 1) - x;
    zeta = ppl_hurwitz_zeta(n + 1, part) + sign * (ppl_hurwitz_zeta(n + 1, rest) - zeta);
  }
  return sign * ppl_gamma(n + 1) * zeta;
}
PPL_BY_LANE_2(polygamma)

#endif
