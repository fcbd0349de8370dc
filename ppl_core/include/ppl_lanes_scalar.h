/* The scalar form of each basic elementwise operation. Include ppl_lanes.h, not this file. */
#ifndef PPL_LANES_SCALAR_H
#define PPL_LANES_SCALAR_H

typedef unsigned long long ppl_unsigned;

PPL_INLINE int ppl_band(int a, int b) { return a & b; }
PPL_INLINE int ppl_bor(int a, int b) { return a | b; }
PPL_INLINE int ppl_bxor(int a, int b) { return a ^ b; }
PPL_INLINE int ppl_bnot(int a) { return !a; }
PPL_INLINE int ppl_bselect(int mask, int a, int b) { return mask ? a : b; }
PPL_INLINE double ppl_bto_double(int a) { return a ? 1.0 : 0.0; }
PPL_INLINE ppl_int ppl_bto_int(int a) { return a != 0; }

PPL_INLINE int ppl_ilt(ppl_int a, ppl_int b) { return a < b; }
PPL_INLINE int ppl_ile(ppl_int a, ppl_int b) { return a <= b; }
PPL_INLINE int ppl_ieq(ppl_int a, ppl_int b) { return a == b; }
PPL_INLINE int ppl_ine(ppl_int a, ppl_int b) { return a != b; }
PPL_INLINE ppl_int ppl_iselect(int mask, ppl_int a, ppl_int b) { return mask ? a : b; }
PPL_INLINE ppl_int ppl_iand(ppl_int a, ppl_int b) { return a & b; }
PPL_INLINE ppl_int ppl_ior(ppl_int a, ppl_int b) { return a | b; }
PPL_INLINE ppl_int ppl_ixor(ppl_int a, ppl_int b) { return a ^ b; }
PPL_INLINE ppl_int ppl_inot(ppl_int a) { return ~a; }
PPL_INLINE ppl_int ppl_imaximum(ppl_int a, ppl_int b) { return a > b ? a : b; }
PPL_INLINE ppl_int ppl_iminimum(ppl_int a, ppl_int b) { return a < b ? a : b; }
PPL_INLINE ppl_int ppl_iabs(ppl_int a) { return a < 0 ? (ppl_int)(0 - (ppl_unsigned)a) : a; }
PPL_INLINE ppl_int ppl_isign(ppl_int a) { return (a > 0) - (a < 0); }
PPL_INLINE double ppl_ito_double(ppl_int a) { return (double)a; }

/* Division by 0 gives 0, and the one quotient that overflows wraps, as in NumPy. */
PPL_INLINE ppl_int ppl_ifloordiv(ppl_int a, ppl_int b) {
  if (b == 0) return 0;
  if (b == -1) return (ppl_int)(0 - (ppl_unsigned)a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

PPL_INLINE ppl_int ppl_imod(ppl_int a, ppl_int b) {
  if (b == 0 || b == -1) return 0;
  ppl_int rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Wraps on overflow. A negative exponent gives the true power rounded towards 0. */
PPL_FUNCTION ppl_int ppl_ipow(ppl_int base, ppl_int exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  ppl_unsigned power = 1, square = (ppl_unsigned)base;
  for (ppl_unsigned rest = (ppl_unsigned)exponent; rest; rest >>= 1, square *= square)
    if (rest & 1) power *= square;
  return (ppl_int)power;
}

PPL_INLINE int ppl_lt(double a, double b) { return a < b; }
PPL_INLINE int ppl_le(double a, double b) { return a <= b; }
PPL_INLINE int ppl_eq(double a, double b) { return a == b; }
PPL_INLINE int ppl_ne(double a, double b) { return a != b; }
PPL_INLINE int ppl_isnan(double a) { return a != a; }
PPL_INLINE double ppl_select(int mask, double a, double b) { return mask ? a : b; }
PPL_INLINE double ppl_maximum(double a, double b) { return a != a ? a : a > b ? a : b; }
PPL_INLINE double ppl_minimum(double a, double b) { return a != a ? a : a < b ? a : b; }
PPL_INLINE double ppl_abs(double a) { return PPL_LIBM(fabs)(a); }
PPL_INLINE double ppl_sign(double a) { return a > 0 ? 1.0 : a < 0 ? -1.0 : a == 0 ? 0.0 : a; }
PPL_INLINE double ppl_copysign(double a, double b) { return PPL_LIBM(copysign)(a, b); }
PPL_INLINE double ppl_sqrt(double a) { return PPL_LIBM(sqrt)(a); }
PPL_INLINE double ppl_floor(double a) { return PPL_LIBM(floor)(a); }
PPL_INLINE double ppl_ceil(double a) { return PPL_LIBM(ceil)(a); }
PPL_INLINE double ppl_trunc(double a) { return PPL_LIBM(trunc)(a); }
PPL_INLINE double ppl_rint(double a) { return PPL_LIBM(rint)(a); }
PPL_INLINE double ppl_mul0(double a, double b) { return a == 0 ? 0.0 : a * b; }

PPL_INLINE double ppl_fma(double a, double b, double c) {
#if PPL_HAS_FMA
  return PPL_LIBM(fma)(a, b, c);
#else
  return a * b + c;
#endif
}

/* NaN and values out of range give the least integer, on every CPU. */
PPL_INLINE ppl_int ppl_to_int(double a) { return (ppl_int)(ppl_abs(a) < 0x1p63 ? a : -0x1p63); }

PPL_FUNCTION double ppl_mod(double a, double b) {
  double rest = PPL_LIBM(fmod)(a, b);
  if (rest == 0) return ppl_copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Consistent with ppl_mod, which floor(a / b) is not: 1 // 0.1 is 9. */
PPL_FUNCTION double ppl_floordiv(double a, double b) {
  if (b == 0) return a / b;
  double rest = PPL_LIBM(fmod)(a, b);
  double quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
  if (quotient == 0) return ppl_copysign(0.0, a / b);
  double whole = ppl_floor(quotient);
  return quotient - whole > 0.5 ? whole + 1 : whole;
}

/* x = mantissa * 2^exponent with the mantissa in [1, 2). Where x is not positive and finite,
 * log(mantissa) + exponent * log(2) is still log(x). */
PPL_INLINE double ppl_split(double x, double *exponent) {
  if (!(x > 0 && x < PPL_INF)) {
    *exponent = x == 0 ? -PPL_INF : x > 0 ? x : PPL_NAN;
    return 1.0;
  }
  int tiny = x < 0x1p-1022;
  union { double value; ppl_int bits; } parts = {tiny ? x * 0x1p54 : x};
  *exponent = (double)((parts.bits >> 52) - (tiny ? 1077 : 1023));
  parts.bits = (parts.bits & 0xfffffffffffffLL) | 0x3ff0000000000000LL;
  return parts.value;
}

#endif
