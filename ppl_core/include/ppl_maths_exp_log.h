/* Vector exponentials and logarithms. Include ppl_maths.h, not this file.
 *
 * Targets that look up 16 entries from registers (PPL_HAS_LOOKUP) use a table and a short
 * polynomial. The others use a longer polynomial, which is cheaper there than a gather.
 */
#ifndef PPL_MATHS_EXP_LOG_H
#define PPL_MATHS_EXP_LOG_H

/* exp(x) = 2^n exp(r). Adding PPL_EXP_ROUNDER to x / log 2 rounds it to n, and leaves n in the
 * last bits of the sum, which is called `rounded` below. */
#if PPL_HAS_LOOKUP

#define PPL_EXP_ROUNDER 0x1.8p48 /* n is a multiple of 1/16 */
#define PPL_EXP_CLAMP(x, limit) (x)

/* 2^n exp(r) */
PPL_INLINE ppl_vd ppl_vexp_join(ppl_vd rounded, ppl_vd r) {
  /* For a huge x, r is garbage. Clearing one bit brings it below 2, where the series is positive,
   * and then the scaling gives the right 0 or infinity: cheaper than clamping x. */
  r = ppl_vifrom_bits(ppl_vto_bits(r) & ~(1LL << 62));
  ppl_vd step = ppl_vlookup16(ppl_exp_steps, ppl_vto_bits(rounded));
  return ppl_vscale(ppl_vfma(step * r, PPL_SERIES(exp, r), step), rounded - PPL_EXP_ROUNDER);
}

/* 2^(n - 1), for a moderate n. Its rounding error, as a logarithm, is added to *r. */
PPL_INLINE ppl_vd ppl_vexp_half_power(ppl_vd rounded, ppl_vd *r) {
  *r += ppl_vlookup16(ppl_exp_step_errors, ppl_vto_bits(rounded));
  ppl_vd step = ppl_vlookup16(ppl_exp_steps, ppl_vto_bits(rounded));
  return ppl_vscale(step, rounded - (PPL_EXP_ROUNDER + 1));
}

#else

#define PPL_EXP_ROUNDER (0x1.8p52 + 2046) /* n is whole, and carries two exponent biases */
#define PPL_EXP_CLAMP(x, limit) ppl_vclamp(x, -limit, limit)

/* The power is applied in two halves, so that the result may be subnormal or overflow. */
PPL_INLINE ppl_vd ppl_vexp_join(ppl_vd rounded, ppl_vd r) {
  ppl_vi whole = ppl_vto_bits(rounded) & 0xfff, half = ppl_vishift_right(whole, 1);
  ppl_vd first = ppl_vifrom_bits(ppl_vishift_left(half, 52));
  ppl_vd second = ppl_vifrom_bits(ppl_vishift_left(whole - half, 52));
  return ppl_vfma(r, PPL_SERIES(exp, r), ppl_vsplat(1)) * first * second;
}

PPL_INLINE ppl_vd ppl_vexp_half_power(ppl_vd rounded, ppl_vd *r) {
  (void)r;
  return ppl_vifrom_bits(ppl_vishift_left(ppl_vto_bits(rounded - 1024), 52));
}

#endif

/* Returns `rounded`. r is *head, which is exact, less *n times the rest of log 2. */
PPL_INLINE ppl_vd ppl_vexp_reduce(ppl_vd x, ppl_vd *n, ppl_vd *head) {
  ppl_vd rounded = ppl_vfma(x, ppl_vsplat(ppl_log2_e[0]), ppl_vsplat(PPL_EXP_ROUNDER));
  *n = rounded - PPL_EXP_ROUNDER;
  *head = ppl_vfma(*n, ppl_vsplat(-ppl_ln2[0]), x);
  return rounded;
}

PPL_INLINE ppl_vd ppl_vexp(ppl_vd x) {
  ppl_vd n, head, rounded = ppl_vexp_reduce(PPL_EXP_CLAMP(x, 750), &n, &head);
  return ppl_vexp_join(rounded, ppl_vfma(n, ppl_vsplat(-ppl_ln2[1]), head));
}

/* exp(x + small) 2^shift, where `small` is what x lost to rounding. */
PPL_INLINE ppl_vd ppl_vlong_exp(ppl_vd x, ppl_vd small, int shift) {
  ppl_vd n, head, rounded = ppl_vexp_reduce(ppl_vclamp(x, -750, 750), &n, &head);
  small = ppl_vselect(ppl_vlt(ppl_vabs(x), ppl_vsplat(750)), small, ppl_vsplat(0));
  return ppl_vexp_join(rounded + (double)shift, head + ppl_vfma(n, ppl_vsplat(-ppl_ln2[1]), small));
}

PPL_INLINE ppl_vd ppl_vexp2(ppl_vd x) {
  x = PPL_EXP_CLAMP(x, 1080);
  ppl_vd rounded = x + PPL_EXP_ROUNDER;
  return ppl_vexp_join(rounded, (x - (rounded - PPL_EXP_ROUNDER)) * PPL_LN2);
}

/* (exp(x) - 1) / 2 for x in [-40, 710], with the last sum's rounding error in *error. */
PPL_INLINE ppl_vd ppl_vhalf_expm1(ppl_vd x, ppl_vd *error) {
  ppl_vd n, head, rounded = ppl_vexp_reduce(x, &n, &head);
  ppl_vd rest = n * -ppl_ln2[1];
  ppl_vd power = ppl_vexp_half_power(rounded, &rest);
  ppl_vd r = head + rest;
  ppl_vd large = ppl_vfma(power, head, power - 0.5);
  ppl_vd small = power * ppl_vfma(r * r, PPL_SERIES(expm1, r), rest);
  ppl_vd sum = large + small;
  *error = (large - sum) + small;
  return sum;
}

/* For functions that are x to double precision near 0: keeps subnormals and the sign of 0. */
PPL_INLINE ppl_vd ppl_vunless_tiny(ppl_vd x, ppl_vd value) {
  return ppl_vselect(ppl_vlt(ppl_vabs(x), ppl_vsplat(0x1p-54)), x, value);
}

PPL_INLINE ppl_vd ppl_vexpm1(ppl_vd x) {
  ppl_vd error, half = ppl_vhalf_expm1(ppl_vclamp(x, -40, 710), &error);
  return ppl_vunless_tiny(x, half + half);
}

/* log(x) = e log 2 + log(m), with x = m 2^e. Zero, infinity and NaN ride on e or m. */
#if PPL_HAS_LOOKUP

/* The nearest fifteenth to m, in [1, 2). Both 1 and 2 are among them, so x near 1 loses nothing. */
PPL_INLINE ppl_vi ppl_vlog_step(ppl_vd m) {
  return ppl_vto_bits(ppl_vfma(m, ppl_vsplat(15), ppl_vsplat(0x1.8p52)));
}

/* With 1 + r = m times the step's inverse. */
PPL_INLINE ppl_vd ppl_vlog_join(ppl_vd e, ppl_vi step, ppl_vd r) {
  ppl_vd whole = ppl_vfma(e, ppl_vsplat(-PPL_LN2), ppl_vlookup16(ppl_log_of_inverses, step));
  return ppl_vfma(r * r, PPL_SERIES(log, r), r) - whole;
}

PPL_INLINE ppl_vd ppl_vlog(ppl_vd x) {
  ppl_vd e, m = ppl_vsplit(x, &e);
  ppl_vi step = ppl_vlog_step(m);
  return ppl_vlog_join(e, step, ppl_vfma(m, ppl_vlookup16(ppl_log_inverses, step), ppl_vsplat(-1)));
}

PPL_INLINE ppl_vd ppl_vlog1p(ppl_vd x) {
  ppl_vd e, m = ppl_vsplit(x + 1, &e);
  ppl_vi step = ppl_vlog_step(m);
  ppl_vd inverse = ppl_vscale(ppl_vlookup16(ppl_log_inverses, step), -e);
  ppl_vd r = ppl_vfma(x, inverse, -(1 - inverse)); /* from x, not from the rounded 1 + x */
  /* r is below m, so this only swaps the NaN of r (x is -1 or infinite) for that of m (x < -1). */
  return ppl_vlog_join(e, step, ppl_vat_most(m, r));
}

#else

/* With m = 1 + f near 1: log(m) = 2 atanh(s), s = f / (2 + f), and 2 s = f - s f. */
PPL_INLINE ppl_vd ppl_vlog_join(ppl_vd e, ppl_vd f) {
  ppl_vd s = f / (f + 2), square = s * s;
  ppl_vd near_one = ppl_vfma(s, ppl_vfma(square, PPL_SERIES(log, square), -f), f);
  return ppl_vfma(e, ppl_vsplat(PPL_LN2), near_one);
}

PPL_INLINE ppl_vd ppl_vlog(ppl_vd x) {
  ppl_vd e, m = ppl_vsplit_from(x, PPL_SQRT_HALF, &e);
  return ppl_vlog_join(e, m - 1);
}

PPL_INLINE ppl_vd ppl_vlog1p(ppl_vd x) {
  ppl_vd sum = x + 1, e, m = ppl_vsplit_from(sum, PPL_SQRT_HALF, &e);
  ppl_vd scale = ppl_vifrom_bits(ppl_vishift_left(ppl_vto_bits((0x1.8p52 + 1023) - e), 52));
  ppl_vd lost = ppl_vselect(ppl_vlt(x, ppl_vsplat(0x1p53)), (x - (sum - 1)) * scale, ppl_vsplat(0));
  ppl_vd result = ppl_vlog_join(e, (m - 1) + lost);
  return ppl_vifrom_bits(ppl_vto_bits(result) | (ppl_vto_bits(x) & PPL_SIGN_BIT)); /* keeps -0 */
}

#endif

/* log(x) to about 64 bits, as the result plus *small, which is NaN if the result is not finite. */
PPL_FUNCTION ppl_vd ppl_vlong_log(ppl_vd x, ppl_vd *small) {
  ppl_vd e, f = ppl_vsplit_from(x, PPL_SQRT_HALF, &e) - 1;
  ppl_vd divisor = f + 2, inverse = 1 / divisor, s = f * inverse;
  ppl_vd product_error, product = ppl_vexact_mul(s, divisor, &product_error);
  ppl_vd s_error = (((f - product) - product_error) - s * (f - (divisor - 2))) * inverse;

  ppl_vd square_error, square = ppl_vexact_mul(s, s, &square_error);
  ppl_vd cube_error, cube = ppl_vexact_mul(square, s, &cube_error);
  ppl_vd term_error, term = ppl_vexact_mul(cube, ppl_vsplat(2.0 / 3), &term_error);
  term_error += ppl_vfma(square_error, s, cube_error) * (2.0 / 3) + cube * (0x1p-53 / 3);
  ppl_vd slope = 2 * ppl_vfma(square, square + 1, ppl_vsplat(1));
  ppl_vd rest = ppl_vfma(cube * square, PPL_SERIES(long_log, square),
                         ppl_vfma(s_error, slope, term_error));

  ppl_vd first_error, second_error;
  ppl_vd sum = ppl_vexact_add(s + s, term, &first_error);
  sum = ppl_vexact_add(sum, e * ppl_ln2[0], &second_error);
  rest = ppl_vfma(e, ppl_vsplat(ppl_ln2[1]), rest + first_error + second_error);
  ppl_vd result = ppl_vselect(ppl_visnan(rest), sum, sum + rest);
  *small = (sum - result) + rest;
  return result;
}

/* log(x) times a constant given in two parts. */
PPL_FUNCTION ppl_vd ppl_vscaled_log(ppl_vd x, const double *factor) {
  ppl_vd small, large = ppl_vlong_log(x, &small);
  ppl_vd error, product = ppl_vexact_mul(large, ppl_vsplat(factor[0]), &error);
  error += small * factor[0] + large * factor[1];
  return ppl_vselect(ppl_visnan(error), product, product + error);
}

PPL_INLINE ppl_vd ppl_vlog2(ppl_vd x) { return ppl_vscaled_log(x, ppl_log2_e); }
PPL_INLINE ppl_vd ppl_vlog10(ppl_vd x) { return ppl_vscaled_log(x, ppl_log10_e); }

#endif
