/* Elementary functions, in scalar and vector form, named as ppl_lanes.h describes.
 *
 * The vector code is within 2 ulp, treats infinities, NaN and subnormals as NumPy does, and gives
 * each lane a result that does not depend on the other lanes. It uses only the lanes layer.
 */
#ifndef PPL_MATHS_H
#define PPL_MATHS_H

#include "ppl_lanes.h"
#include "ppl_maths_tables.h"

#define PPL_PI 3.141592653589793
#define PPL_LN2 0.6931471805599453
#define PPL_SQRT_HALF 0.7071067811865476

/* Horner's rule in x^2 over pairs of terms: one more operation for half the latency. */
PPL_INLINE ppl_vd ppl_vpolynomial(ppl_vd x, const double *c, int count) {
  ppl_vd square = x * x, sum = ppl_vsplat(c[count - 1]);
  if (count % 2 == 0) sum = ppl_vfma(sum, x, ppl_vsplat(c[count - 2]));
  PPL_UNROLL for (int k = (count - 1) / 2 * 2 - 2; k >= 0; k -= 2)
    sum = ppl_vfma(sum, square, ppl_vfma(x, ppl_vsplat(c[k + 1]), ppl_vsplat(c[k])));
  return sum;
}
#define PPL_SERIES(name, x) \
  ppl_vpolynomial(x, ppl_##name##_series, sizeof ppl_##name##_series / sizeof(double))

/* Keeps NaN. */
PPL_INLINE ppl_vd ppl_vclamp(ppl_vd x, double low, double high) {
  return ppl_vat_most(ppl_vat_least(x, ppl_vsplat(low)), ppl_vsplat(high));
}

/* a + b, and in *error what the rounding lost (Knuth's two-sum). */
PPL_INLINE ppl_vd ppl_vexact_add(ppl_vd a, ppl_vd b, ppl_vd *error) {
  ppl_vd sum = a + b, from_b = sum - a;
  *error = (a - (sum - from_b)) + (b - from_b);
  return sum;
}

/* a * b, and in *error what the rounding lost (by Dekker's product, without FMA). */
PPL_INLINE ppl_vd ppl_vexact_mul(ppl_vd a, ppl_vd b, ppl_vd *error) {
  ppl_vd product = a * b;
#if PPL_HAS_FMA
  *error = ppl_vfma(a, b, -product);
#else
  ppl_vd a_high = ppl_vifrom_bits(ppl_vto_bits(a) & -0x8000000LL), a_low = a - a_high;
  ppl_vd b_high = ppl_vifrom_bits(ppl_vto_bits(b) & -0x8000000LL), b_low = b - b_high;
  *error = (((a_high * b_high - product) + a_high * b_low) + a_low * b_high) + a_low * b_low;
#endif
  return product;
}

#include "ppl_maths_exp_log.h"

#define PPL_FROM_LIBM(name, libm_name) \
  PPL_INLINE double ppl_##name(double x) { return PPL_LIBM(libm_name)(x); }
PPL_FROM_LIBM(exp, exp)
PPL_FROM_LIBM(exp2, exp2)
PPL_FROM_LIBM(expm1, expm1)
PPL_FROM_LIBM(log, log)
PPL_FROM_LIBM(log1p, log1p)
PPL_FROM_LIBM(sin, sin)
PPL_FROM_LIBM(cos, cos)
PPL_FROM_LIBM(tan, tan)
PPL_FROM_LIBM(sinh, sinh)
PPL_FROM_LIBM(cosh, cosh)
PPL_FROM_LIBM(arcsin, asin)
PPL_FROM_LIBM(arccos, acos)
PPL_FROM_LIBM(arctan, atan)
PPL_FROM_LIBM(arcsinh, asinh)
PPL_FROM_LIBM(arccosh, acosh)
PPL_FROM_LIBM(arctanh, atanh)
PPL_INLINE double ppl_arctan2(double y, double x) { return PPL_LIBM(atan2)(y, x); }
PPL_INLINE double ppl_pow(double x, double y) { return PPL_LIBM(pow)(x, y); }

PPL_FROM_VECTOR_1(log2) /* zig's is wrong for subnormals */
PPL_FROM_VECTOR_1(log10)

PPL_BY_LANE_1(tan)
PPL_BY_LANE_1(arcsin)
PPL_BY_LANE_1(arccos)
PPL_BY_LANE_1(arctan)
PPL_BY_LANE_1(arcsinh)
PPL_BY_LANE_1(arccosh)
PPL_BY_LANE_1(arctanh)
PPL_BY_LANE_2(arctan2)

/* The slow paths of the vector functions below. */
#define ppl_libm_sin ppl_sin
#define ppl_libm_cos ppl_cos
#define ppl_libm_pow ppl_pow
PPL_BY_LANE_1(libm_sin)
PPL_BY_LANE_1(libm_cos)
PPL_BY_LANE_2(libm_pow)

/* h / (h + 1) with h = (exp(2 |x|) - 1) / 2, then one correction for the roundings on the way. */
PPL_INLINE ppl_vd ppl_vtanh(ppl_vd x) {
  ppl_vd error, h = ppl_vhalf_expm1(ppl_vat_most(ppl_vabs(x + x), ppl_vsplat(40)), &error);
  ppl_vd inverse = 1 / (h + 1), quotient = h * inverse;
#if PPL_HAS_FMA
  ppl_vd residual = ppl_vfma(-quotient, h, h - quotient);
#else
  ppl_vd lost, residual = (h - quotient) - ppl_vexact_mul(quotient, h, &lost);
  residual -= lost;
#endif
  residual = ppl_vfma(error, inverse, residual);
  return ppl_vunless_tiny(x, ppl_vcopysign(ppl_vfma(residual, inverse, quotient), x));
}
PPL_FROM_VECTOR_1(tanh) /* glibc's is over 2 ulp out */

/* h + h / (2 h + 1) with h = (exp(|x|) - 1) / 2, but a series below 1 and exp(|x|) / 2 from 40. */
PPL_FUNCTION ppl_vd ppl_vsinh(ppl_vd x) {
  ppl_vd size = ppl_vabs(x), square = x * x;
  ppl_vd error, h = ppl_vhalf_expm1(ppl_vat_most(size, ppl_vsplat(40)), &error);
  ppl_vd near = ppl_vfma(size * square, PPL_SERIES(sinh, square), size);
  ppl_vd far = ppl_vlong_exp(size, ppl_vsplat(0), -1);
  ppl_vd result = ppl_vselect(ppl_vlt(size, ppl_vsplat(40)), h + (h / (h + h + 1) + error), far);
  return ppl_vcopysign(ppl_vselect(ppl_vlt(size, ppl_vsplat(1)), near, result), x);
}

PPL_FUNCTION ppl_vd ppl_vcosh(ppl_vd x) {
  ppl_vd half = ppl_vlong_exp(ppl_vabs(x), ppl_vsplat(0), -1);
  return half + 0.25 / half;
}

PPL_FUNCTION ppl_vd ppl_vpow(ppl_vd x, ppl_vd y) {
  ppl_vd log_error, logarithm = ppl_vlong_log(ppl_vabs(x), &log_error);
  ppl_vd error, exponent = ppl_vexact_mul(logarithm, y, &error);
  ppl_vd result = ppl_vlong_exp(exponent, ppl_vfma(log_error, y, error), 0);
  /* That is right for a base of +0 too, unless it made NaN. libm has the rules for the rest. */
  ppl_vb special = ppl_vbor(ppl_vilt(ppl_vto_bits(x), ppl_visplat(0)), ppl_visnan(result));
  return ppl_vbany(special) ? ppl_vselect(special, ppl_vlibm_pow(x, y), result) : result;
}

#define PPL_TURNS_LIMIT 0x1p20 /* below it, multiples of the pieces of pi / 2 are exact */

/* sin(x + quarters pi / 2) */
PPL_FUNCTION ppl_vd ppl_vturned_sin(ppl_vd x, int quarters) {
  ppl_vd rounded = ppl_vfma(x, ppl_vsplat(2 / PPL_PI), ppl_vsplat(0x1.8p52));
  ppl_vd n = 0x1.8p52 - rounded, first_error, second_error;
  ppl_vd r = ppl_vfma(n, ppl_vsplat(ppl_half_pi[0]), x);
  r = ppl_vexact_add(r, n * ppl_half_pi[1], &first_error);
  r = ppl_vexact_add(r, n * ppl_half_pi[2], &second_error);
  ppl_vd small = ppl_vfma(n, ppl_vsplat(ppl_half_pi[3]), first_error + second_error);

  ppl_vd square = r * r, parabola = ppl_vfma(square, ppl_vsplat(-0.5), ppl_vsplat(1));
  ppl_vd sine = r + ppl_vfma(r * square, PPL_SERIES(sin, square), small * parabola);
  ppl_vd cosine = parabola + ppl_vfma(square * square, PPL_SERIES(cos, square), -r * small);
  ppl_vi quadrant = ppl_viand(ppl_vto_bits(rounded), ppl_visplat(3)) + quarters;
  ppl_vd result = ppl_vselect(ppl_vieq(quadrant & 1, ppl_visplat(0)), sine, cosine);
  result = ppl_vifrom_bits(ppl_vto_bits(result) ^ ppl_vishift_left(quadrant & 2, 62));

  ppl_vb huge = ppl_vlt(ppl_vsplat(PPL_TURNS_LIMIT), ppl_vabs(x));
  if (!ppl_vbany(huge)) return result;
  return ppl_vselect(huge, quarters ? ppl_vlibm_cos(x) : ppl_vlibm_sin(x), result);
}

PPL_INLINE ppl_vd ppl_vsin(ppl_vd x) { return ppl_vunless_tiny(x, ppl_vturned_sin(x, 0)); }
PPL_INLINE ppl_vd ppl_vcos(ppl_vd x) { return ppl_vturned_sin(x, 1); }

#endif
