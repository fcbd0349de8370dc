/* Lanes: the vector types and basic operations that kernels, the maths and NUTS are written in.
 *
 * ppl_vd holds PPL_LANES doubles, ppl_vi as many integers, and ppl_vb is an opaque mask. Infix
 * + - * work on both number types and / on ppl_vd, with a scalar on either side.
 *
 * A name is ppl_, then v for the vector form, then the operands' type (nothing for double, i for
 * integer, b for boolean), then the operation: ppl_lt, ppl_vlt, ppl_ilt, ppl_vilt. Every
 * elementwise operation has both forms, with NumPy's meaning, and none traps or hangs on garbage.
 * A `count` means the first min(count, PPL_LANES) lanes, and none if it is 0 or less.
 */
#ifndef PPL_LANES_H
#define PPL_LANES_H

#include "ppl_abi.h"

#ifdef __CUDACC__
#include "ppl_lanes_cuda.h"
#else

#ifndef PPL_LANES
#if defined(__AVX512F__) && defined(__AVX512DQ__)
#define PPL_LANES 8
#elif defined(__AVX__)
#define PPL_LANES 4
#elif defined(__SSE2__) || defined(__aarch64__)
#define PPL_LANES 2
#else
#define PPL_LANES 1
#endif
#endif

#if defined(__FMA__) || defined(__AVX512F__) && PPL_LANES == 8 || defined(__aarch64__)
#define PPL_HAS_FMA 1
#else
#define PPL_HAS_FMA 0
#endif

#define PPL_INLINE static inline __attribute__((always_inline, unused))
#define PPL_FUNCTION static __attribute__((noinline, unused))
#define PPL_TABLE static const __attribute__((aligned(64), unused))
#define PPL_STRUCT(type) (type) /* before braces, which C++ spells differently */
#define PPL_LIBM(name) __builtin_##name /* needs no declaration */
#define PPL_INF __builtin_inf()
#define PPL_NAN __builtin_nan("")

#ifdef __has_builtin
#define PPL_HAS_BUILTIN(name) __has_builtin(name)
#else
#define PPL_HAS_BUILTIN(name) 0
#endif

/* Vectors wider than the CPU's are passed only between static functions, so no ABI is at stake. */
#pragma GCC diagnostic ignored "-Wpsabi"
#define PPL_ON_ONE_LANE(...) (void)(__VA_ARGS__) /* scalar code, which a GPU's lanes all run */
#define PPL_ROLLED /* marks a loop that a GPU's compiler would unroll for nothing */
#ifdef __clang__
#define PPL_UNROLL _Pragma("unroll")
#else
#define PPL_UNROLL _Pragma("GCC unroll 32")
#endif

#include "ppl_lanes_scalar.h"

/* Types, and what needs no mask. */

#if PPL_LANES == 1
typedef double ppl_vd, ppl_unaligned_vd;
typedef ppl_int ppl_vi, ppl_unaligned_vi;
typedef ppl_unsigned ppl_vunsigned;
#define PPL_LANE(v, lane) (v)
#define PPL_CONVERT(v, type) ((type)(v))
#else
typedef double ppl_vd __attribute__((vector_size(8 * PPL_LANES)));
typedef ppl_int ppl_vi __attribute__((vector_size(8 * PPL_LANES)));
typedef ppl_unsigned ppl_vunsigned __attribute__((vector_size(8 * PPL_LANES)));
typedef double ppl_unaligned_vd __attribute__((vector_size(8 * PPL_LANES), aligned(8)));
typedef ppl_int ppl_unaligned_vi __attribute__((vector_size(8 * PPL_LANES), aligned(8)));
#define PPL_LANE(v, lane) (v)[lane]
#define PPL_CONVERT(v, type) __builtin_convertvector(v, type)
#endif

/* f(lane, argument) for each lane, with commas between. */
#if PPL_LANES == 1
#define PPL_LIST(f, a) f(0, a)
#elif PPL_LANES == 2
#define PPL_LIST(f, a) f(0, a), f(1, a)
#elif PPL_LANES == 4
#define PPL_LIST(f, a) f(0, a), f(1, a), f(2, a), f(3, a)
#elif PPL_LANES == 8
#define PPL_LIST(f, a) f(0, a), f(1, a), f(2, a), f(3, a), f(4, a), f(5, a), f(6, a), f(7, a)
#else
#error "PPL_LANES must be 1, 2, 4 or 8"
#endif
#define PPL_GATHERED(lane, p) p[PPL_LANE(index, lane)]
#define PPL_LISTED(lane, p) p[list[lane] * stride]
#define PPL_STRIDED(lane, p) p[lane * stride]
#define PPL_SAME(lane, value) value
#define PPL_PARTNER(lane, distance) (lane ^ distance)
#define PPL_EACH_LANE PPL_UNROLL for (int lane = 0; lane < PPL_LANES; lane++)

PPL_INLINE ppl_vd ppl_vsplat(double x) { return (ppl_vd){PPL_LIST(PPL_SAME, x)}; }
PPL_INLINE ppl_vi ppl_visplat(ppl_int x) { return (ppl_vi){PPL_LIST(PPL_SAME, x)}; }
PPL_INLINE ppl_vi ppl_viiota(void) { return (ppl_vi){PPL_LIST(PPL_PARTNER, 0)}; }
PPL_INLINE ppl_vd ppl_vload(const double *p) { return *(const ppl_unaligned_vd *)p; }
PPL_INLINE ppl_vi ppl_viload(const ppl_int *p) { return *(const ppl_unaligned_vi *)p; }
PPL_INLINE void ppl_vstore(double *p, ppl_vd v) { *(ppl_unaligned_vd *)p = v; }
PPL_INLINE void ppl_vistore(ppl_int *p, ppl_vi v) { *(ppl_unaligned_vi *)p = v; }

/* Code that a GPU runs too stores a scalar with these, where the lanes share the memory. */
PPL_INLINE void ppl_store(double *p, double x) { *p = x; }
PPL_INLINE void ppl_istore(ppl_int *p, ppl_int x) { *p = x; }

/* A loop's arithmetic leaves gaps in its reading, in which the CPU's own prefetching stalls. */
#define PPL_FETCH_AHEAD(p) __builtin_prefetch((const void *)((ppl_unsigned)(p) + 4096))
PPL_INLINE ppl_vd ppl_vload_streaming(const double *p) { return PPL_FETCH_AHEAD(p), ppl_vload(p); }
PPL_INLINE ppl_vi ppl_viload_streaming(const ppl_int *p) {
  return PPL_FETCH_AHEAD(p), ppl_viload(p);
}

#define PPL_SIGN_BIT (-0x7fffffffffffffffLL - 1)
#define PPL_ONE_BITS 0x3ff0000000000000LL
typedef union { ppl_vd value; ppl_vi bits; } ppl_vbits;
PPL_INLINE ppl_vi ppl_vto_bits(ppl_vd x) { return (ppl_vbits){.value = x}.bits; }
PPL_INLINE ppl_vd ppl_vifrom_bits(ppl_vi x) { return (ppl_vbits){.bits = x}.value; }

/* Shifts fill with zeros. */
PPL_INLINE ppl_vi ppl_vishift_left(ppl_vi x, int n) { return (ppl_vi)((ppl_vunsigned)x << n); }
PPL_INLINE ppl_vi ppl_vishift_right(ppl_vi x, int n) { return (ppl_vi)((ppl_vunsigned)x >> n); }

/* The vector form of a scalar function, lane by lane. */
#define PPL_BY_LANE(vector, name, parameters, ...)                                \
  PPL_FUNCTION vector name parameters {                                           \
    for (int lane = 0; lane < PPL_LANES; lane++) PPL_LANE(a, lane) = __VA_ARGS__; \
    return a;                                                                     \
  }
#define PPL_BY_LANE_1(name) \
  PPL_BY_LANE(ppl_vd, ppl_v##name, (ppl_vd a), ppl_##name(PPL_LANE(a, lane)))
#define PPL_BY_LANE_2(name)                              \
  PPL_BY_LANE(ppl_vd, ppl_v##name, (ppl_vd a, ppl_vd b), \
              ppl_##name(PPL_LANE(a, lane), PPL_LANE(b, lane)))
#define PPL_BY_INTEGER_LANE_2(name)                      \
  PPL_BY_LANE(ppl_vi, ppl_v##name, (ppl_vi a, ppl_vi b), \
              ppl_##name(PPL_LANE(a, lane), PPL_LANE(b, lane)))

/* The scalar form of a vector function. */
#define PPL_FROM_VECTOR_1(name) \
  PPL_INLINE double ppl_##name(double a) { return PPL_LANE(ppl_v##name(ppl_vsplat(a)), 0); }
#define PPL_FROM_VECTOR_2(name)                                    \
  PPL_INLINE double ppl_##name(double a, double b) {               \
    return PPL_LANE(ppl_v##name(ppl_vsplat(a), ppl_vsplat(b)), 0); \
  }
#define PPL_FROM_VECTOR_3(name)                                                   \
  PPL_INLINE double ppl_##name(double a, double b, double c) {                    \
    return PPL_LANE(ppl_v##name(ppl_vsplat(a), ppl_vsplat(b), ppl_vsplat(c)), 0); \
  }

/* Each target gives: ppl_vb with splat, first, any and all; comparisons; select; fma; sqrt and
 * rounding; gather_some and scatter; store_first; split (see ppl_split) and split_from, whose
 * mantissa is in [least, 2 least); and at_most and at_least, which clamp x, keep its NaN and ignore
 * a NaN limit.
 */
#if PPL_LANES == 8 && defined(__AVX512F__) && defined(__AVX512DQ__)
#include "ppl_lanes_avx512.h"
#else
#include "ppl_lanes_portable.h"
#endif

/* Masks. */

PPL_INLINE ppl_vb ppl_vband(ppl_vb a, ppl_vb b) { return a & b; }
PPL_INLINE ppl_vb ppl_vbor(ppl_vb a, ppl_vb b) { return a | b; }
PPL_INLINE ppl_vb ppl_vbxor(ppl_vb a, ppl_vb b) { return a ^ b; }
PPL_INLINE ppl_vb ppl_vbnot(ppl_vb a) { return (ppl_vb)~a; }
PPL_INLINE ppl_vb ppl_vbselect(ppl_vb mask, ppl_vb a, ppl_vb b) { return (mask & a) | (~mask & b); }
PPL_INLINE ppl_vd ppl_vbto_double(ppl_vb a) { return ppl_vselect(a, ppl_vsplat(1), ppl_vsplat(0)); }
PPL_INLINE ppl_vi ppl_vbto_int(ppl_vb a) { return ppl_viselect(a, ppl_visplat(1), ppl_visplat(0)); }

/* Integers. */

PPL_INLINE ppl_vi ppl_viand(ppl_vi a, ppl_vi b) { return a & b; }
PPL_INLINE ppl_vi ppl_vior(ppl_vi a, ppl_vi b) { return a | b; }
PPL_INLINE ppl_vi ppl_vixor(ppl_vi a, ppl_vi b) { return a ^ b; }
PPL_INLINE ppl_vi ppl_vinot(ppl_vi a) { return ~a; }
PPL_INLINE ppl_vi ppl_vimaximum(ppl_vi a, ppl_vi b) { return ppl_viselect(ppl_vilt(b, a), a, b); }
PPL_INLINE ppl_vi ppl_viminimum(ppl_vi a, ppl_vi b) { return ppl_viselect(ppl_vilt(a, b), a, b); }
PPL_INLINE ppl_vi ppl_viabs(ppl_vi a) { return ppl_vimaximum(a, (ppl_vi)(0 - (ppl_vunsigned)a)); }
PPL_INLINE ppl_vi ppl_visign(ppl_vi a) {
  return ppl_vimaximum(ppl_viminimum(a, ppl_visplat(1)), ppl_visplat(-1));
}
PPL_INLINE ppl_vd ppl_vito_double(ppl_vi a) { return PPL_CONVERT(a, ppl_vd); }
PPL_BY_INTEGER_LANE_2(ifloordiv)
PPL_BY_INTEGER_LANE_2(imod)
PPL_BY_INTEGER_LANE_2(ipow)

/* Doubles. */

PPL_INLINE ppl_vb ppl_visnan(ppl_vd a) { return ppl_vne(a, a); }
PPL_INLINE ppl_vd ppl_vabs(ppl_vd a) { return ppl_vifrom_bits(ppl_vto_bits(a) & ~PPL_SIGN_BIT); }
PPL_INLINE ppl_vd ppl_vcopysign(ppl_vd a, ppl_vd b) {
  return ppl_vifrom_bits((ppl_vto_bits(a) & ~PPL_SIGN_BIT) | (ppl_vto_bits(b) & PPL_SIGN_BIT));
}
PPL_INLINE ppl_vd ppl_vmaximum(ppl_vd a, ppl_vd b) {
  return ppl_vselect(ppl_visnan(a), a, ppl_vat_least(b, a));
}
PPL_INLINE ppl_vd ppl_vminimum(ppl_vd a, ppl_vd b) {
  return ppl_vselect(ppl_visnan(a), a, ppl_vat_most(b, a));
}
PPL_INLINE ppl_vd ppl_vsign(ppl_vd a) {
  ppl_vb nonzero = ppl_vlt(ppl_vsplat(0), ppl_vabs(a));
  return ppl_vselect(nonzero, ppl_vcopysign(ppl_vsplat(1), a), ppl_vabs(a));
}
PPL_INLINE ppl_vd ppl_vmul0(ppl_vd a, ppl_vd b) {
  return ppl_vselect(ppl_vne(a, ppl_vsplat(0)), a * b, ppl_vsplat(0));
}
PPL_INLINE ppl_vi ppl_vto_int(ppl_vd a) {
  ppl_vb fits = ppl_vlt(ppl_vabs(a), ppl_vsplat(0x1p63));
  return PPL_CONVERT(ppl_vselect(fits, a, ppl_vsplat(-0x1p63)), ppl_vi);
}
PPL_INLINE ppl_vd ppl_vmantissa(ppl_vd a) { return ppl_vsplit(a, &a); }
PPL_INLINE ppl_vd ppl_vexponent(ppl_vd a) { return ppl_vsplit(a, &a), a; }
PPL_BY_LANE_2(floordiv)
PPL_BY_LANE_2(mod)

/* Memory, and reductions. Scatters go in lane order, so an index may repeat. A reduction folds the
 * upper half of the lanes onto the lower half until one is left. */

#if PPL_LANES == 1
#define PPL_FOLD(combine, v, distance)
#elif defined(__clang__)
#define PPL_FOLD(combine, v, distance) \
  if (distance < PPL_LANES)            \
    v = combine(v, __builtin_shufflevector(v, v, PPL_LIST(PPL_PARTNER, distance % PPL_LANES)));
#else
#define PPL_FOLD(combine, v, distance) \
  if (distance < PPL_LANES)            \
    v = combine(v, __builtin_shuffle(v, (ppl_vi){PPL_LIST(PPL_PARTNER, distance % PPL_LANES)}));
#endif
#define PPL_ADD(a, b) ((a) + (b))
#define PPL_MUL(a, b) ((a) * (b))
#define PPL_REDUCTION(name, vector, scalar, combine)                        \
  PPL_INLINE scalar name(vector v) {                                        \
    PPL_FOLD(combine, v, 4) PPL_FOLD(combine, v, 2) PPL_FOLD(combine, v, 1) \
    return PPL_LANE(v, 0);                                                  \
  }
#define PPL_FIRST_LANES(count) for (int lane = 0; lane < PPL_LANES && lane < (count); lane++)

#define PPL_ACROSS_LANES(prefix, vector, scalar, scalar_maximum)                                \
  PPL_INLINE vector prefix##gather(const scalar *p, ppl_vi index, ppl_vb active) {              \
    if (__builtin_expect(!ppl_vball(active), 0)) return prefix##gather_some(p, index, active);  \
    return (vector){PPL_LIST(PPL_GATHERED, p)}; /* plain loads outrun the gather instruction */ \
  }                                                                                             \
  PPL_INLINE vector prefix##gather_listed(const scalar *p, const ppl_int *list, ppl_int stride) { \
    return (vector){PPL_LIST(PPL_LISTED, p)};                                                   \
  }                                                                                             \
  PPL_INLINE vector prefix##load_strided(const scalar *p, ppl_int stride, ppl_int count) {      \
    if (__builtin_expect(count >= PPL_LANES, 1)) return (vector){PPL_LIST(PPL_STRIDED, p)};     \
    return prefix##gather_some(p, ppl_viiota() * stride, ppl_vbfirst(count));                   \
  }                                                                                             \
  PPL_INLINE void prefix##store_strided(scalar *p, ppl_int stride, vector v, ppl_int count) {   \
    PPL_FIRST_LANES(count) p[lane * stride] = PPL_LANE(v, lane);                                \
  }                                                                                             \
  PPL_INLINE void prefix##scatter_add(scalar *p, ppl_vi index, vector v, ppl_int count) {       \
    if (__builtin_expect(count >= PPL_LANES, 1)) {                                              \
      PPL_EACH_LANE p[PPL_LANE(index, lane)] += PPL_LANE(v, lane);                              \
    } else {                                                                                    \
      PPL_FIRST_LANES(count) p[PPL_LANE(index, lane)] += PPL_LANE(v, lane);                     \
    }                                                                                           \
  }                                                                                             \
  PPL_INLINE void prefix##scatter_maximum(scalar *p, ppl_vi index, vector v, ppl_int count) {   \
    PPL_FIRST_LANES(count) {                                                                    \
      scalar *target = p + PPL_LANE(index, lane);                                               \
      *target = scalar_maximum(*target, PPL_LANE(v, lane));                                     \
    }                                                                                           \
  }                                                                                             \
  PPL_REDUCTION(prefix##reduce_add, vector, scalar, PPL_ADD)                                    \
  PPL_REDUCTION(prefix##reduce_mul, vector, scalar, PPL_MUL)                                    \
  PPL_REDUCTION(prefix##reduce_maximum, vector, scalar, prefix##maximum)                        \
  PPL_REDUCTION(prefix##reduce_minimum, vector, scalar, prefix##minimum)
PPL_ACROSS_LANES(ppl_v, ppl_vd, double, ppl_maximum)
PPL_ACROSS_LANES(ppl_vi, ppl_vi, ppl_int, ppl_imaximum)

/* Indices that are in memory are quicker read one by one than taken out of a vector. */
PPL_INLINE void ppl_vscatter_listed(double *p, const ppl_int *list, ppl_int stride,
                                    ppl_int lane_stride, ppl_vd v) {
  PPL_EACH_LANE p[list[lane] * stride + lane * lane_stride] += PPL_LANE(v, lane);
}

#endif
#endif
