/* The one generator: a random number is the SplitMix64 finaliser (Steele, Lea and Flood 2014) of a
 * key. The keys of a sequence lie PPL_GOLDEN apart, so there is no state to keep or to share. */
#ifndef PPL_GENERATOR_H
#define PPL_GENERATOR_H

#include "ppl_maths.h"

#define PPL_MIX(z)                             \
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL; \
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL; \
  z ^= z >> 31
#define PPL_GOLDEN 0x9e3779b97f4a7c15ULL
#define PPL_LEAP 0xd1342543de82ef95ULL /* from one sequence to another */

/* In (0, 1). */
PPL_INLINE ppl_vd ppl_virandom_uniform(ppl_vi key) {
  ppl_vunsigned z = (ppl_vunsigned)key;
  PPL_MIX(z);
  return ppl_vifrom_bits((ppl_vi)(z >> 12 | 0x3ff0000000000000ULL)) - (1 - 0x1p-53);
}

PPL_TABLE double ppl_taylor_sine_series[] = {
    1.0, -1 / 6.0, 1 / 120.0, -1 / 5040.0, 1 / 362880.0, -1 / 39916800.0, 1 / 6227020800.0,
    -1 / 1307674368000.0, 1 / 355687428096000.0, -1 / 121645100408832000.0};

/* The sine of a uniform angle. */
PPL_INLINE ppl_vd ppl_virandom_sine(ppl_vi key) {
  ppl_vd angle = (ppl_virandom_uniform(key) - 0.5) * PPL_PI;
  return angle * PPL_SERIES(taylor_sine, angle * angle);
}

/* For a draw that takes several numbers. */
PPL_INLINE ppl_vi ppl_later_key(ppl_vi key, int count) {
  return (ppl_vi)((ppl_vunsigned)key + count * PPL_LEAP);
}

/* By Box and Muller's method. */
PPL_INLINE ppl_vd ppl_virandom_normal(ppl_vi key) {
  ppl_vd length = ppl_vsqrt(-2 * ppl_vlog(ppl_virandom_uniform(key)));
  return length * ppl_virandom_sine(ppl_later_key(key, 1));
}

#define PPL_OF_ONE_KEY(name) \
  PPL_INLINE double ppl_i##name(ppl_int key) { return PPL_LANE(ppl_vi##name(ppl_visplat(key)), 0); }
PPL_OF_ONE_KEY(random_uniform)
PPL_OF_ONE_KEY(random_sine)
PPL_OF_ONE_KEY(random_normal)

#endif
