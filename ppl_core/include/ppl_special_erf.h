/* The error function, its inverse, and Owen's T. Include ppl_special.h, not this file. */
#ifndef PPL_SPECIAL_ERF_H
#define PPL_SPECIAL_ERF_H

/* For x >= 0. The argument of the series maps that half line to [-1, 1]. */
PPL_INLINE ppl_vd ppl_vpositive_erfcx(ppl_vd x) {
  ppl_vd inverse = 1 / (x + 4);
  return inverse * PPL_SERIES(erfcx, ppl_vfma(inverse, ppl_vsplat(-8), ppl_vsplat(1)));
}

/* exp(factor x^2), for a power of two as the factor, without rounding x^2. */
PPL_FUNCTION ppl_vd ppl_vexp_of_square(ppl_vd x, double factor) {
  ppl_vd error, square = ppl_vexact_mul(x, x, &error);
  return ppl_vlong_exp(square * factor, error * factor, 0);
}

PPL_FUNCTION ppl_vd ppl_verfcx(ppl_vd x) {
  ppl_vd right = ppl_vpositive_erfcx(ppl_vabs(x));
  ppl_vb left = ppl_vlt(x, ppl_vsplat(0));
  return ppl_vbany(left) ? ppl_vselect(left, 2 * ppl_vexp_of_square(x, 1) - right, right) : right;
}

PPL_FUNCTION ppl_vd ppl_verf(ppl_vd x) {
  ppl_vd size = ppl_vabs(x), square = x * x;
  ppl_vd far = 1 - ppl_vexp(-ppl_vat_most(square, ppl_vsplat(50))) * ppl_vpositive_erfcx(size);
  ppl_vd near = x * PPL_SERIES(erf, square);
  return ppl_vselect(ppl_vlt(size, ppl_vsplat(1)), near, ppl_vcopysign(far, x));
}

PPL_FUNCTION ppl_vd ppl_verfc(ppl_vd x) {
  ppl_vd tail = ppl_vexp_of_square(x, -1) * ppl_vpositive_erfcx(ppl_vabs(x));
  return ppl_vselect(ppl_vlt(x, ppl_vsplat(0)), 2 - tail, tail);
}

PPL_FROM_LIBM(erf, erf)
PPL_FROM_LIBM(erfc, erfc)
PPL_FROM_VECTOR_1(erfcx)

/* The x with erf(x) = y, given also tail = 1 - |y|: whichever is below 1/2 is used. */
PPL_FUNCTION ppl_vd ppl_vinvert_erf(ppl_vd y, ppl_vd tail) {
  ppl_vd depth = -ppl_vlog(ppl_vat_most(tail, ppl_vsplat(0.5)));
  ppl_vd x = ppl_vsqrt(depth - 0.5 * ppl_vlog(PPL_PI * depth + 0.35));
  for (int step = 0; step < 3; step++) { /* Halley's method on log(erfc(x)) + depth */
    ppl_vd scaled = ppl_vpositive_erfcx(x), slope = (2 / PPL_SQRT_PI) / scaled;
    ppl_vd miss = ppl_vlog(scaled) + ppl_vfma(-x, x, depth);
    x += miss / (slope + miss * (0.5 * slope - x));
  }
  x = ppl_vcopysign(ppl_vselect(ppl_veq(tail, ppl_vsplat(0)), ppl_vsplat(PPL_INF), x), y);
  return ppl_vselect(ppl_vlt(tail, ppl_vsplat(0.5)), x, y * PPL_SERIES(erfinv, y * y));
}

PPL_INLINE ppl_vd ppl_verfinv(ppl_vd y) { return ppl_vinvert_erf(y, 1 - ppl_vabs(y)); }
PPL_INLINE ppl_vd ppl_verfcinv(ppl_vd p) { return ppl_vinvert_erf(1 - p, ppl_vminimum(p, 2 - p)); }
PPL_INLINE ppl_vd ppl_vndtri(ppl_vd p) { return ppl_verfcinv(p + p) * (-2 * PPL_SQRT_HALF); }
PPL_FROM_VECTOR_1(erfinv)
PPL_FROM_VECTOR_1(erfcinv)
PPL_FROM_VECTOR_1(ndtri)

/* The standard normal probability above x >= 0. */
PPL_INLINE ppl_vd ppl_vnormal_tail(ppl_vd x) {
  return 0.5 * ppl_vexp_of_square(x, -0.5) * ppl_verfcx(x * PPL_SQRT_HALF);
}

/* The integral of exp(-h^2 (1 + x^2) / 2) / (2 pi (1 + x^2)) from 0 to a, by a Gauss rule that
 * stops where the integrand has vanished. Beyond a = 1, T(h, a) follows from T(a h, 1 / a). */
PPL_FUNCTION ppl_vd ppl_vowens_t(ppl_vd h, ppl_vd a) {
  h = ppl_vabs(h);
  ppl_vd size = ppl_vabs(a), other = ppl_vmul0(h, size);
  ppl_vb wide = ppl_vlt(ppl_vsplat(1), size);
  ppl_vd height = ppl_vat_most(ppl_vselect(wide, other, h), ppl_vsplat(40));
  ppl_vd end = ppl_vat_most(ppl_vselect(wide, 1 / size, size), 9 / height), sum = ppl_vsplat(0);
  for (int k = 0; k < 24; k++) {
    ppl_vd x = end * ppl_legendre_nodes[k], z = x * height;
    sum += ppl_legendre_weights[k] * ppl_vexp(-0.5 * z * z) / (1 + x * x);
  }
  ppl_vd t = sum * end * (0.5 / PPL_PI) * ppl_vexp_of_square(height, -0.5);
  if (ppl_vbany(wide)) {
    ppl_vd p = ppl_vnormal_tail(h), q = ppl_vnormal_tail(other);
    t = ppl_vselect(wide, 0.5 * (p + q) - p * q - t, t);
  }
  return ppl_vcopysign(t, a);
}
PPL_FROM_VECTOR_2(owens_t)

#endif
