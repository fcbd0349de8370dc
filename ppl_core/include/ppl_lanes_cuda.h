/* The lanes layer where a lane is a thread of a warp. Include ppl_lanes.h, not this file.
 *
 * Each thread holds one element of a vector, and runs all scalar code for itself. Every store waits
 * for the warp before and after, so no lane overwrites what another has yet to read, and every
 * lane sees what was stored. All 32 lanes must therefore reach each store, reduction and scatter.
 * Elementwise functions and loads involve no other lane, and may be called anywhere.
 */
#ifndef PPL_LANES_CUDA_H
#define PPL_LANES_CUDA_H

#define PPL_LANES 32
#define PPL_ALL_LANES 0xffffffffu
#define PPL_HAS_FMA 1
#define PPL_HAS_LOOKUP 0

#define PPL_INLINE static __device__ __forceinline__
#define PPL_FUNCTION static __device__ __noinline__
#undef PPL_EXPORT
#define PPL_EXPORT PPL_FUNCTION
#define PPL_TABLE static __device__ const
#define PPL_STRUCT(type) type
#define PPL_LIBM(name) ::name
#define PPL_INF __longlong_as_double(0x7ff0000000000000LL)
#define PPL_NAN __longlong_as_double(0x7ff8000000000000LL)
#define PPL_UNROLL _Pragma("unroll")
#define PPL_ROLLED _Pragma("unroll 1")
#define PPL_LOWEST_BIT(bits) (__ffsll((long long)(bits)) - 1)
#define restrict /* it would let the compiler assume that no other lane writes */

/* Blocks are whole warps, in one dimension, and at most this many. */
#define PPL_MOST_WARPS 4
#define PPL_KERNEL extern "C" __global__ void __launch_bounds__(PPL_MOST_WARPS * PPL_LANES, 1)

#include "ppl_lanes_scalar.h"

typedef double ppl_vd;
typedef ppl_int ppl_vi;
typedef ppl_unsigned ppl_vunsigned;
typedef int ppl_vb;

PPL_INLINE int ppl_lane(void) { return threadIdx.x % PPL_LANES; }
PPL_INLINE ppl_int ppl_warp_count(void) { return (ppl_int)gridDim.x * (blockDim.x / PPL_LANES); }
PPL_INLINE ppl_int ppl_warp(void) {
  return (ppl_int)blockIdx.x * (blockDim.x / PPL_LANES) + threadIdx.x / PPL_LANES;
}
PPL_INLINE void ppl_wait_for_lanes(void) { __syncwarp(); }
PPL_INLINE int ppl_in_any_lane(int flag) { return __any_sync(PPL_ALL_LANES, flag); }

/* `statement` may load and store as it likes, but must not involve other lanes. */
#define PPL_ON_ONE_LANE(...)          \
  do {                                \
    ppl_wait_for_lanes();             \
    if (ppl_lane() == 0) __VA_ARGS__; \
    ppl_wait_for_lanes();             \
  } while (0)

/* Elementwise: the vector form is the scalar form. */

#define PPL_LANE(v, lane) (v)
#define PPL_SAME_AS(vector_form, scalar_form) \
  template <typename... T> PPL_INLINE auto vector_form(T... x) { return scalar_form(x...); }
#define PPL_BY_LANE_1(name) PPL_SAME_AS(ppl_v##name, ppl_##name)
#define PPL_BY_LANE_2(name) PPL_SAME_AS(ppl_v##name, ppl_##name)
#define PPL_FROM_VECTOR_1(name) PPL_SAME_AS(ppl_##name, ppl_v##name)
#define PPL_FROM_VECTOR_2(name) PPL_SAME_AS(ppl_##name, ppl_v##name)
#define PPL_FROM_VECTOR_3(name) PPL_SAME_AS(ppl_##name, ppl_v##name)
#define PPL_VECTOR(name) PPL_SAME_AS(ppl_v##name, ppl_##name)

PPL_VECTOR(band) PPL_VECTOR(bor) PPL_VECTOR(bxor) PPL_VECTOR(bnot) PPL_VECTOR(bselect)
PPL_VECTOR(bto_double) PPL_VECTOR(bto_int)
PPL_VECTOR(ilt) PPL_VECTOR(ile) PPL_VECTOR(ieq) PPL_VECTOR(ine) PPL_VECTOR(iselect)
PPL_VECTOR(iand) PPL_VECTOR(ior) PPL_VECTOR(ixor) PPL_VECTOR(inot)
PPL_VECTOR(imaximum) PPL_VECTOR(iminimum) PPL_VECTOR(iabs) PPL_VECTOR(isign)
PPL_VECTOR(ito_double) PPL_VECTOR(ifloordiv) PPL_VECTOR(imod) PPL_VECTOR(ipow)
PPL_VECTOR(lt) PPL_VECTOR(le) PPL_VECTOR(eq) PPL_VECTOR(ne) PPL_VECTOR(isnan) PPL_VECTOR(select)
PPL_VECTOR(maximum) PPL_VECTOR(minimum) PPL_VECTOR(abs) PPL_VECTOR(sign) PPL_VECTOR(copysign)
PPL_VECTOR(sqrt) PPL_VECTOR(floor) PPL_VECTOR(ceil) PPL_VECTOR(trunc) PPL_VECTOR(rint)
PPL_VECTOR(mul0) PPL_VECTOR(fma) PPL_VECTOR(to_int) PPL_VECTOR(mod) PPL_VECTOR(floordiv)

PPL_INLINE ppl_vd ppl_vsplat(double x) { return x; }
PPL_INLINE ppl_vi ppl_visplat(ppl_int x) { return x; }
PPL_INLINE ppl_vb ppl_vbsplat(int x) { return x != 0; }
PPL_INLINE ppl_vi ppl_viiota(void) { return ppl_lane(); }
PPL_INLINE ppl_vb ppl_vbfirst(ppl_int count) { return ppl_lane() < count; }

/* The maths asks only to skip work that no lane needs, which a thread can decide alone. */
PPL_INLINE int ppl_vbany(ppl_vb mask) { return mask; }

#define PPL_SIGN_BIT (-0x7fffffffffffffffLL - 1)
PPL_INLINE ppl_vi ppl_vto_bits(ppl_vd x) { return __double_as_longlong(x); }
PPL_INLINE ppl_vd ppl_vifrom_bits(ppl_vi x) { return __longlong_as_double(x); }
PPL_INLINE ppl_vi ppl_vishift_left(ppl_vi x, int n) { return (ppl_vi)((ppl_vunsigned)x << n); }
PPL_INLINE ppl_vi ppl_vishift_right(ppl_vi x, int n) { return (ppl_vi)((ppl_vunsigned)x >> n); }
PPL_INLINE ppl_vd ppl_vat_most(ppl_vd x, ppl_vd limit) { return limit < x ? limit : x; }
PPL_INLINE ppl_vd ppl_vat_least(ppl_vd x, ppl_vd limit) { return x < limit ? limit : x; }
PPL_INLINE ppl_vd ppl_vmantissa(ppl_vd a) { return ppl_split(a, &a); }
PPL_INLINE ppl_vd ppl_vexponent(ppl_vd a) { return ppl_split(a, &a), a; }

PPL_INLINE ppl_vd ppl_vsplit_from(ppl_vd x, double least, ppl_vd *exponent) {
  ppl_vd mantissa = ppl_split(x, exponent);
  if (mantissa < 2 * least) return mantissa;
  *exponent += 1;
  return 0.5 * mantissa;
}

/* Memory, and reductions. Nothing is atomic, so the order of every sum is fixed. */

/* Spares each access the test of which kind of memory it is in. */
template <typename T> PPL_INLINE T *ppl_global(T *p) {
  __builtin_assume(__isGlobal(p));
  return p;
}

/* Start fetching data that is read soon. The start and the size are multiples of 16 bytes. */
PPL_INLINE void ppl_prefetch(const void *p, unsigned bytes) {
#if __CUDA_ARCH__ >= 900
  if (ppl_lane() == 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(p)),
                 "r"(bytes));
#endif
}

template <typename T> PPL_INLINE void ppl_store_if(int is_active, T *p, T value) {
  ppl_wait_for_lanes();
  if (is_active) *p = value;
  ppl_wait_for_lanes();
}

PPL_INLINE void ppl_vscatter(double *p, ppl_vi index, ppl_vd v, ppl_vb active) {
  ppl_store_if(active, p + index, v);
}

/* Both lanes of a pair combine in the same order, so all end with the same bits. */
template <typename T, typename Combine> PPL_INLINE T ppl_reduce(T v, Combine combine) {
  PPL_UNROLL for (int distance = PPL_LANES / 2; distance; distance /= 2) {
    T other = __shfl_xor_sync(PPL_ALL_LANES, v, distance);
    v = Combine::commutes || !(ppl_lane() & distance) ? combine(v, other) : combine(other, v);
  }
  return v;
}

/* Lanes with one index fold their values pairwise onto the first of them, which stores. */
template <typename T, typename Combine>
PPL_INLINE void ppl_scatter(T *p, ppl_vi index, T v, ppl_int count, Combine combine) {
  const int lane = ppl_lane(), is_active = lane < count;
  const unsigned active = __ballot_sync(PPL_ALL_LANES, is_active);
  const unsigned peers = __match_any_sync(PPL_ALL_LANES, index) & active;
  const int rank = __popc(peers & ((1u << lane) - 1));
  unsigned later = is_active ? peers & (0xfffffffeu << lane) : 0;
  for (int place = rank; ppl_in_any_lane(later != 0); place /= 2) {
    T next = __shfl_sync(PPL_ALL_LANES, v, later ? PPL_LOWEST_BIT(later) : lane);
    if (later) v = combine(v, next);
    later &= __ballot_sync(PPL_ALL_LANES, place % 2 == 0);
  }
  ppl_wait_for_lanes();
  if (is_active && rank == 0) p[index] = combine(p[index], v);
  ppl_wait_for_lanes();
}

#define PPL_REDUCTION(prefix, name, type, is_commutative, expression)          \
  struct prefix##combine_##name {                                              \
    static const bool commutes = is_commutative;                               \
    __device__ type operator()(type a, type b) const { return expression; }    \
  };                                                                           \
  PPL_INLINE type prefix##reduce_##name(type v) {                              \
    return ppl_reduce(v, prefix##combine_##name());                            \
  }                                                                            \
  PPL_INLINE void prefix##scatter_##name(type *p, ppl_vi index, type v, ppl_int count) { \
    ppl_scatter(p, index, v, count, prefix##combine_##name());                 \
  }

#define PPL_ACROSS_LANES(letter, type)                                                           \
  PPL_INLINE type ppl_v##letter##load(const type *p) { return p[ppl_lane()]; }                   \
  PPL_INLINE type ppl_v##letter##gather(const type *p, ppl_vi index, ppl_vb active) {            \
    return active ? p[index] : 0;                                                                \
  }                                                                                              \
  PPL_INLINE type ppl_v##letter##load_strided(const type *p, ppl_int stride, ppl_int count) {    \
    return ppl_v##letter##gather(p, ppl_lane() * stride, ppl_vbfirst(count));                    \
  }                                                                                              \
  PPL_INLINE void ppl_##letter##store(type *p, type x) { ppl_store_if(ppl_lane() == 0, p, x); }  \
  PPL_INLINE void ppl_v##letter##store(type *p, type v) { ppl_store_if(1, p + ppl_lane(), v); }  \
  PPL_INLINE void ppl_v##letter##store_strided(type *p, ppl_int stride, type v, ppl_int count) { \
    ppl_store_if(ppl_vbfirst(count), p + ppl_lane() * stride, v);                                \
  }                                                                                              \
  PPL_INLINE void ppl_v##letter##store_first(type *p, type v, ppl_int count) {                   \
    ppl_v##letter##store_strided(p, 1, v, count);                                                \
  }                                                                                              \
  PPL_REDUCTION(ppl_v##letter, add, type, true, a + b)                                           \
  PPL_REDUCTION(ppl_v##letter, mul, type, true, a * b)                                           \
  PPL_REDUCTION(ppl_v##letter, maximum, type, false, ppl_##letter##maximum(a, b))                \
  PPL_REDUCTION(ppl_v##letter, minimum, type, false, ppl_##letter##minimum(a, b))
PPL_ACROSS_LANES(, double)
PPL_ACROSS_LANES(i, ppl_int)

#endif
