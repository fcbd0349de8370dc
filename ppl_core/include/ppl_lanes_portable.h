/* The primitives of the lanes layer for any CPU and width, with single instructions where the
 * width is one that AVX, SSE or NEON has. Include ppl_lanes.h, not this file. */
#ifndef PPL_LANES_PORTABLE_H
#define PPL_LANES_PORTABLE_H

#define PPL_HAS_LOOKUP 0
#if PPL_LANES == 4 && defined(__AVX__)
#define PPL_X86(name) __builtin_ia32_##name##256
#elif PPL_LANES == 2 && defined(__SSE2__)
#define PPL_X86(name) __builtin_ia32_##name
#elif PPL_LANES == 2 && defined(__aarch64__)
#define PPL_NEON
#endif

typedef ppl_vi ppl_vb; /* each lane all ones or all zeros */

PPL_INLINE ppl_vb ppl_vbsplat(int a) { return ppl_visplat(a ? -1 : 0); }

PPL_INLINE ppl_vb ppl_vbfirst(ppl_int count) {
  static const ppl_int edge[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
  return ppl_viload(edge + 8 - ppl_imaximum(ppl_iminimum(count, PPL_LANES), 0));
}

PPL_INLINE int ppl_vbany(ppl_vb mask) {
#ifdef PPL_X86
  return PPL_X86(movmskpd)(ppl_vifrom_bits(mask)) != 0;
#else
  ppl_int any = 0;
  PPL_EACH_LANE any |= PPL_LANE(mask, lane);
  return any != 0;
#endif
}
PPL_INLINE int ppl_vball(ppl_vb mask) { return !ppl_vbany(~mask); }

#if PPL_LANES == 1
#define PPL_MASK(test) (-(ppl_vb)(test))
#else
#define PPL_MASK(test) ((ppl_vb)(test))
#endif
#define PPL_COMPARE(name, test)                                                    \
  PPL_INLINE ppl_vb ppl_v##name(ppl_vd a, ppl_vd b) { return PPL_MASK(a test b); } \
  PPL_INLINE ppl_vb ppl_vi##name(ppl_vi a, ppl_vi b) { return PPL_MASK(a test b); }
PPL_COMPARE(eq, ==)
PPL_COMPARE(lt, <)
PPL_COMPARE(le, <=)
PPL_COMPARE(ne, !=)

PPL_INLINE ppl_vi ppl_viselect(ppl_vb mask, ppl_vi a, ppl_vi b) { return (mask & a) | (~mask & b); }
PPL_INLINE ppl_vd ppl_vselect(ppl_vb mask, ppl_vd a, ppl_vd b) {
  return ppl_vifrom_bits(ppl_viselect(mask, ppl_vto_bits(a), ppl_vto_bits(b)));
}

PPL_INLINE ppl_vd ppl_vfma(ppl_vd a, ppl_vd b, ppl_vd c) {
#if !PPL_HAS_FMA
  return a * b + c;
#elif PPL_HAS_BUILTIN(__builtin_elementwise_fma)
  return __builtin_elementwise_fma(a, b, c);
#elif defined(PPL_X86)
  return PPL_X86(vfmaddpd)(a, b, c);
#elif defined(PPL_NEON)
  __asm__("fmla %0.2d, %1.2d, %2.2d" : "+w"(c) : "w"(a), "w"(b));
  return c;
#else
  PPL_EACH_LANE {
    PPL_LANE(c, lane) = ppl_fma(PPL_LANE(a, lane), PPL_LANE(b, lane), PPL_LANE(c, lane));
  }
  return c;
#endif
}

#if defined(PPL_X86) && defined(__AVX__)
#define PPL_INSTRUCTION(name, avx, neon) \
  PPL_INLINE ppl_vd ppl_v##name(ppl_vd x) { __asm__(avx " %0, %0" : "+x"(x)); return x; }
#elif defined(PPL_NEON)
#define PPL_INSTRUCTION(name, avx, neon) \
  PPL_INLINE ppl_vd ppl_v##name(ppl_vd x) { __asm__(neon " %0.2d, %0.2d" : "+w"(x)); return x; }
#else
#define PPL_INSTRUCTION(name, avx, neon) PPL_BY_LANE_1(name)
#endif
PPL_INSTRUCTION(sqrt, "vsqrtpd", "fsqrt")
PPL_INSTRUCTION(rint, "vroundpd $8,", "frintn")
PPL_INSTRUCTION(floor, "vroundpd $9,", "frintm")
PPL_INSTRUCTION(ceil, "vroundpd $10,", "frintp")
PPL_INSTRUCTION(trunc, "vroundpd $11,", "frintz")

#ifdef PPL_X86
PPL_INLINE ppl_vd ppl_vat_most(ppl_vd x, ppl_vd limit) { return PPL_X86(minpd)(limit, x); }
PPL_INLINE ppl_vd ppl_vat_least(ppl_vd x, ppl_vd limit) { return PPL_X86(maxpd)(limit, x); }
#else
PPL_INLINE ppl_vd ppl_vat_most(ppl_vd x, ppl_vd limit) {
  return ppl_vselect(ppl_vlt(limit, x), limit, x);
}
PPL_INLINE ppl_vd ppl_vat_least(ppl_vd x, ppl_vd limit) {
  return ppl_vselect(ppl_vlt(x, limit), limit, x);
}
#endif

/* For positive normal x, and `least` in [1/2, 1]. */
PPL_INLINE ppl_vd ppl_vsplit_normal(ppl_vd x, double least, ppl_vd *exponent) {
  ppl_vi start = ppl_vto_bits(ppl_vsplat(least));
  ppl_vi bits = (ppl_vi)((ppl_vunsigned)ppl_vto_bits(x) + (ppl_vunsigned)(PPL_ONE_BITS - start));
  /* The exponent's bits become a double by landing in the last places of 2^52. */
  *exponent = ppl_vifrom_bits(ppl_vishift_right(bits, 52) | 0x4330000000000000LL) - (0x1p52 + 1023);
  return ppl_vifrom_bits((bits & 0xfffffffffffffLL) + start);
}

PPL_INLINE ppl_vd ppl_vsplit_from(ppl_vd x, double least, ppl_vd *exponent) {
  ppl_vb large = ppl_vle(ppl_vsplat(0x1p-1022), x), finite = ppl_vlt(x, ppl_vsplat(PPL_INF));
  /* This branch all but never mispredicts, and costs far less than the selects below. */
  if (__builtin_expect(ppl_vball(large & finite), 1)) return ppl_vsplit_normal(x, least, exponent);
  ppl_vd found, mantissa = ppl_vsplit_normal(ppl_vselect(large, x, x * 0x1p54), least, &found);
  found = ppl_vselect(finite, ppl_vselect(large, found, found - 54), x);
  found = ppl_vselect(ppl_veq(x, ppl_vsplat(0)), ppl_vsplat(-PPL_INF), found);
  *exponent = ppl_vselect(ppl_vlt(x, ppl_vsplat(0)), ppl_vsplat(PPL_NAN), found);
  return mantissa;
}

PPL_INLINE ppl_vd ppl_vsplit(ppl_vd x, ppl_vd *exponent) { return ppl_vsplit_from(x, 1, exponent); }

#define PPL_PARTIAL_ACCESS(prefix, vector, scalar)                                          \
  PPL_INLINE vector prefix##gather_some(const scalar *p, ppl_vi index, ppl_vb active) {     \
    vector v = prefix##splat(0);                                                            \
    PPL_EACH_LANE if (PPL_LANE(active, lane)) PPL_LANE(v, lane) = p[PPL_LANE(index, lane)]; \
    return v;                                                                               \
  }                                                                                         \
  PPL_INLINE void prefix##store_first(scalar *p, vector v, ppl_int count) {                 \
    if (__builtin_expect(count >= PPL_LANES, 1)) {                                          \
      prefix##store(p, v);                                                                  \
    } else {                                                                                \
      PPL_EACH_LANE if (lane < count) p[lane] = PPL_LANE(v, lane);                          \
    }                                                                                       \
  }
PPL_PARTIAL_ACCESS(ppl_v, ppl_vd, double)
PPL_PARTIAL_ACCESS(ppl_vi, ppl_vi, ppl_int)

PPL_INLINE void ppl_vscatter(double *p, ppl_vi index, ppl_vd v, ppl_vb active) {
  for (int lane = 0; lane < PPL_LANES; lane++)
    if (PPL_LANE(active, lane)) p[PPL_LANE(index, lane)] = PPL_LANE(v, lane);
}

#endif
