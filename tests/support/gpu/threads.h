/* What CUDA gives device code, for a C++ compiler on the CPU. driver.c runs the threads. */

struct dim3 { unsigned x, y, z; };
extern "C" {
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
/* Wait for all 32 lanes, which must name the same kind of meeting. Returns the value of each. */
const unsigned long long *meet(int kind, unsigned mask, unsigned long long value);
long long clock64(void);
double exp(double), exp2(double), expm1(double), log(double), log1p(double), sqrt(double);
double sin(double), cos(double), tan(double), sinh(double), cosh(double), asin(double);
double acos(double), atan(double), asinh(double), acosh(double), atanh(double), erf(double);
double erfc(double), tgamma(double), fabs(double), floor(double), ceil(double), trunc(double);
double rint(double), atan2(double, double), pow(double, double), fmod(double, double);
double copysign(double, double), fma(double, double, double);
}

#define __CUDACC__
#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __builtin_assume(condition)
#define __CUDA_ARCH__ 900
#undef __SSE2__

/* The only assembly is ppl_prefetch's, which needs whole units of 16 bytes that exist. */
inline void check_prefetch(const void *p, unsigned bytes) {
  const volatile char *first = ((unsigned long long)p | bytes) % 16 ? 0 : (const char *)p;
  (void)(first[0] + first[bytes - 1]);
}
#define asm
#define volatile(...) check_prefetch(p, bytes)

enum { SYNC, SHUFFLE, BUTTERFLY, VOTE, MATCH };

template <typename To, typename From> inline To same_bits(From x) {
  static_assert(sizeof(To) == sizeof(From));
  To y;
  __builtin_memcpy(&y, &x, sizeof y);
  return y;
}
inline double __longlong_as_double(long long x) { return same_bits<double>(x); }
inline long long __double_as_longlong(double x) { return same_bits<long long>(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline void atomicOr(unsigned long long *p, unsigned long long x) { *p |= x; }

inline void __syncwarp() { meet(SYNC, ~0u, 0); }

template <typename T> inline T __shfl_sync(unsigned mask, T v, int lane) {
  return same_bits<T>(meet(SHUFFLE, mask, same_bits<unsigned long long>(v))[lane & 31]);
}
template <typename T> inline T __shfl_xor_sync(unsigned mask, T v, int distance) {
  int lane = threadIdx.x ^ distance;
  return same_bits<T>(meet(BUTTERFLY, mask, same_bits<unsigned long long>(v))[lane & 31]);
}
inline unsigned lanes_with(const unsigned long long *values, unsigned long long value) {
  unsigned lanes = 0;
  for (int lane = 0; lane < 32; lane++) lanes |= (unsigned)(values[lane] == value) << lane;
  return lanes;
}
inline unsigned __ballot_sync(unsigned mask, int x) { return lanes_with(meet(VOTE, mask, !!x), 1); }
inline int __any_sync(unsigned mask, int x) { return __ballot_sync(mask, x) != 0; }
inline unsigned __match_any_sync(unsigned mask, long long x) {
  return lanes_with(meet(MATCH, mask, x), x);
}
