/* The primitives of the lanes layer for 8 lanes of AVX-512. Include ppl_lanes.h, not this file.
 *
 * An instruction that the compiler gains nothing by seeing through is inline assembly, because
 * builtins differ between GCC and Clang, and between their releases.
 */
#ifndef PPL_LANES_AVX512_H
#define PPL_LANES_AVX512_H

#define PPL_HAS_LOOKUP 1

typedef unsigned char ppl_vb;

PPL_INLINE ppl_vb ppl_vbsplat(int a) { return a ? 0xff : 0; }
PPL_INLINE int ppl_vbany(ppl_vb mask) { return mask != 0; }
PPL_INLINE int ppl_vball(ppl_vb mask) { return mask == 0xff; }

PPL_INLINE ppl_vb ppl_vbfirst(ppl_int count) {
  static const ppl_vb first[9] = {0, 1, 3, 7, 15, 31, 63, 127, 255};
  return first[ppl_imaximum(ppl_iminimum(count, 8), 0)];
}

#define PPL_COMPARE(name, double_test, int_test)                     \
  PPL_INLINE ppl_vb ppl_v##name(ppl_vd a, ppl_vd b) {                \
    return __builtin_ia32_cmppd512_mask(a, b, double_test, 0xff, 4); \
  }                                                                  \
  PPL_INLINE ppl_vb ppl_vi##name(ppl_vi a, ppl_vi b) {               \
    return __builtin_ia32_cmpq512_mask(a, b, int_test, 0xff);        \
  }
PPL_COMPARE(eq, 0, 0)
PPL_COMPARE(lt, 17, 1)
PPL_COMPARE(le, 18, 2)
PPL_COMPARE(ne, 4, 4)

#ifdef __clang__
PPL_INLINE ppl_vd ppl_vselect(ppl_vb mask, ppl_vd a, ppl_vd b) {
  return __builtin_ia32_selectpd_512(mask, a, b);
}
PPL_INLINE ppl_vi ppl_viselect(ppl_vb mask, ppl_vi a, ppl_vi b) {
  return __builtin_ia32_selectq_512(mask, a, b);
}
#else
PPL_INLINE ppl_vd ppl_vselect(ppl_vb mask, ppl_vd a, ppl_vd b) {
  return __builtin_ia32_movapd512_mask(a, b, mask);
}
PPL_INLINE ppl_vi ppl_viselect(ppl_vb mask, ppl_vi a, ppl_vi b) {
  return __builtin_ia32_movdqa64_512_mask(a, b, mask);
}
#endif

PPL_INLINE ppl_vd ppl_vfma(ppl_vd a, ppl_vd b, ppl_vd c) {
  return __builtin_ia32_vfmaddpd512_mask(a, b, c, 0xff, 4);
}

#define PPL_INSTRUCTION(name, text)    \
  PPL_INLINE ppl_vd name(ppl_vd x) {   \
    __asm__(text " %0, %0" : "+v"(x)); \
    return x;                          \
  }
PPL_INSTRUCTION(ppl_vsqrt, "vsqrtpd")
PPL_INSTRUCTION(ppl_vrint, "vrndscalepd $8,")
PPL_INSTRUCTION(ppl_vfloor, "vrndscalepd $9,")
PPL_INSTRUCTION(ppl_vceil, "vrndscalepd $10,")
PPL_INSTRUCTION(ppl_vtrunc, "vrndscalepd $11,")

PPL_INLINE ppl_vd ppl_vat_most(ppl_vd x, ppl_vd limit) {
  ppl_vd result;
  __asm__("vminpd %1, %2, %0" : "=v"(result) : "v"(x), "v"(limit));
  return result;
}

PPL_INLINE ppl_vd ppl_vat_least(ppl_vd x, ppl_vd limit) {
  ppl_vd result;
  __asm__("vmaxpd %1, %2, %0" : "=v"(result) : "v"(x), "v"(limit));
  return result;
}

PPL_INLINE ppl_vd ppl_vsplit(ppl_vd x, ppl_vd *exponent) {
  *exponent = __builtin_ia32_getexppd512_mask(x, x, 0xff, 4);
  return __builtin_ia32_getmantpd512_mask(x, 12, x, 0xff, 4); /* NaN below 0 */
}

PPL_INLINE ppl_vd ppl_vsplit_from(ppl_vd x, double least, ppl_vd *exponent) {
  ppl_vd mantissa = ppl_vsplit(x, exponent);
  ppl_vb over = ppl_vle(ppl_vsplat(2 * least), mantissa);
  *exponent = ppl_vselect(over, *exponent + 1, *exponent);
  return ppl_vselect(over, mantissa * 0.5, mantissa);
}

/* x * 2^floor(exponent), for any exponent. Only targets with PPL_HAS_LOOKUP have it. */
PPL_INLINE ppl_vd ppl_vscale(ppl_vd x, ppl_vd exponent) {
  return __builtin_ia32_scalefpd512_mask(x, exponent, x, 0xff, 4);
}

/* table[index % 16], from registers. Only targets with PPL_HAS_LOOKUP have it. */
PPL_INLINE ppl_vd ppl_vlookup16(const double *table, ppl_vi index) {
#ifdef __clang__
  return __builtin_ia32_vpermi2varpd512(ppl_vload(table), index, ppl_vload(table + 8));
#else
  return __builtin_shuffle(ppl_vload(table), ppl_vload(table + 8), index);
#endif
}

PPL_INLINE ppl_vd ppl_vgather_some(const double *p, ppl_vi index, ppl_vb active) {
  return __builtin_ia32_gatherdiv8df(ppl_vsplat(0), p, index, active, 8);
}

PPL_INLINE ppl_vi ppl_vigather_some(const ppl_int *p, ppl_vi index, ppl_vb active) {
  return __builtin_ia32_gatherdiv8di(ppl_visplat(0), p, index, active, 8);
}

PPL_INLINE void ppl_vscatter(double *p, ppl_vi index, ppl_vd v, ppl_vb active) {
  __builtin_ia32_scatterdiv8df(p, active, index, v, 8);
}

PPL_INLINE void ppl_vstore_first(double *p, ppl_vd v, ppl_int count) {
  __builtin_ia32_storeupd512_mask((void *)p, v, ppl_vbfirst(count));
}

PPL_INLINE void ppl_vistore_first(ppl_int *p, ppl_vi v, ppl_int count) {
  __builtin_ia32_storedqudi512_mask((void *)p, v, ppl_vbfirst(count));
}

#endif
