/* Random numbers as a function of a chain's key and a counter: two keyed rounds of the generator.
 * Each transition sets the counter from its own number, so there is no state to save. */
#ifndef PPL_RANDOM_H
#define PPL_RANDOM_H

#include "ppl_chain.h"
#include "ppl_generator.h"

/* Move to the numbers of one transition, or with a negative `tuned`, of one try at a start. */
PPL_INLINE void ppl_seek(ppl_random *random, ppl_int tuned, ppl_int drawn) {
  ppl_unsigned z = random->key[0] + (ppl_unsigned)tuned * PPL_LEAP;
  z += (ppl_unsigned)drawn * PPL_GOLDEN;
  PPL_MIX(z);
  random->counter = z;
}

PPL_INLINE ppl_unsigned ppl_random_bits(ppl_random *random) {
  ppl_unsigned z = (random->counter += PPL_GOLDEN) ^ random->key[1];
  PPL_MIX(z);
  return z;
}

/* In (0, 1). */
PPL_INLINE double ppl_uniform(ppl_random *random) {
  return (double)(ppl_int)(ppl_random_bits(random) >> 11 | 1) * 0x1p-53;
}

PPL_INLINE ppl_vd ppl_vuniform(ppl_random *random) {
  ppl_vunsigned z = (ppl_vunsigned)(ppl_viiota() + 1) * PPL_GOLDEN + random->counter;
  random->counter += PPL_LANES * PPL_GOLDEN;
  return ppl_virandom_uniform((ppl_vi)(z ^ random->key[1]));
}

/* The numbers for what changes after a transition: its own, under another key. */
PPL_INLINE ppl_random ppl_update_numbers(const ppl_random *of_chain, ppl_int tuned, ppl_int drawn) {
  ppl_random random = {{of_chain->key[1], of_chain->key[0]}, 0};
  ppl_seek(&random, tuned, drawn);
  return random;
}

PPL_INLINE void ppl_fill_with_noise(ppl_random *random, double *to, ppl_int size) {
  PPL_EACH_BLOCK(i, size) {
    ppl_vd noise = ppl_vuniform(random);
    ppl_vstore_first(to + i, noise, size - i);
  }
}

/* A uniform point on the unit circle: Taylor series at a quarter of the angle, doubled twice. */
PPL_INLINE void ppl_vdirection(ppl_random *random, ppl_vd *cosine, ppl_vd *sine) {
  ppl_vd angle = (ppl_vuniform(random) - 0.5) * (PPL_PI / 2), square = angle * angle;
  ppl_vd series = ppl_vsplat(-1 / 1307674368000.0);
  series = ppl_vfma(series, square, ppl_vsplat(1 / 6227020800.0));
  series = ppl_vfma(series, square, ppl_vsplat(-1 / 39916800.0));
  series = ppl_vfma(series, square, ppl_vsplat(1 / 362880.0));
  series = ppl_vfma(series, square, ppl_vsplat(-1 / 5040.0));
  series = ppl_vfma(series, square, ppl_vsplat(1 / 120.0));
  series = ppl_vfma(series, square, ppl_vsplat(-1 / 6.0));
  ppl_vd s = ppl_vfma(series * square, angle, angle), c = ppl_vsqrt(1 - s * s);
  ppl_vd half_sine = 2 * s * c, half_cosine = 1 - 2 * s * s;
  *sine = 2 * half_sine * half_cosine;
  *cosine = 1 - 2 * half_sine * half_sine;
}

/* Given a standard normal vector, make another, by Box and Muller's method with one change.
 *
 * Each pair of coordinates gets a new direction, but its length is the old one mirrored in its
 * distribution, and blurred. Fast pairs become slow and slow ones fast, so the energy, which
 * limits how quickly scale parameters and variances mix, moves further than by a fresh draw.
 * A blur of 2 leaves nothing of the old length. */
PPL_INLINE void ppl_refresh_momentum(ppl_random *random, double *to, const double *from,
                                     ppl_int dimension, double blur) {
  ppl_random local = *random;
  for (ppl_int i = 0; i < dimension; i += 2 * PPL_LANES) {
    ppl_int count = ppl_iminimum(dimension - i, 2 * PPL_LANES);
    ppl_int pairs = count / 2, split = count - pairs;
    ppl_vd a = ppl_vload(from + i), b = ppl_vload(from + i + split);
    ppl_vd fresh = ppl_vuniform(&local), cosine, sine;
    ppl_vd tail = ppl_vexp(-0.5 * ppl_vfma(a, a, b * b)); /* uniform */
    tail = ppl_vabs(1 - ppl_vabs(tail + blur * (fresh - 0.5)));
    tail = ppl_vselect(ppl_vbfirst(pairs), ppl_vat_least(tail, ppl_vsplat(0x1p-54)), fresh);
    ppl_vd length = ppl_vsqrt(-2 * ppl_vlog(tail));
    ppl_vdirection(&local, &cosine, &sine);
    ppl_vstore_first(to + i, length * cosine, split);
    ppl_vstore_first(to + i + split, length * sine, pairs);
  }
  random->counter = local.counter;
}

#endif
