/* Draws by rejection, for whole arrays. Their NumPy rules are in ops/random.py.
 *
 * An attempt gives each lane a draw, or a negative number if it is rejected. Those elements are
 * listed and tried again with their next keys, so no lane waits for another, and an element depends
 * on its own key and parameters alone. Invalid parameters give NaN.
 */
#ifndef PPL_REJECTION_H
#define PPL_REJECTION_H

#include "ppl_generator.h"
#include "ppl_special.h"

#define PPL_TILE 512
#define PPL_MOST_ATTEMPTS 200 /* of which each succeeds more often than not */
#define PPL_KEYS_PER_ATTEMPT 3
#define PPL_SMALL_MEAN 16 /* below it, counting up is quicker than rejection */
#define PPL_MOST_COUNTED 80

typedef ppl_vd ppl_attempt(ppl_vi key, ppl_vd a, ppl_vd b);

PPL_INLINE ppl_vd ppl_unless_rejected(ppl_vb is_accepted, ppl_vd x) {
  return ppl_vselect(is_accepted, x, ppl_vsplat(-1));
}

/* Marsaglia and Tsang (2000), with the test in a form that a huge shape does not cancel. */
PPL_INLINE ppl_vd ppl_try_gamma(ppl_vi key, ppl_vd shape, ppl_vd unused) {
  ppl_vd x = ppl_virandom_normal(key), d = shape - 1 / 3.0;
  ppl_vd t = x / (3 * ppl_vsqrt(d)), root = 1 + t;
  ppl_vd bound = 0.5 * x * x + d * (3 * (ppl_vlog1p(t) - t) - t * t * (3 + t));
  ppl_vd level = ppl_vlog(ppl_virandom_uniform(ppl_later_key(key, 2)));
  return ppl_unless_rejected(ppl_vlt(level, bound), d * (root * root * root));
}

/* Best and Fisher (1979), for the tangent of half the angle, which keeps its digits near 0. */
PPL_INLINE ppl_vd ppl_try_von_mises(ppl_vi key, ppl_vd kappa, ppl_vd unused) {
  ppl_vd u = ppl_virandom_uniform(key), sine = ppl_virandom_sine(ppl_later_key(key, 1));
  ppl_vd least = 0.5 + 0.5 / (ppl_vsqrt(1 + 4 * kappa * kappa) + 2 * kappa);
  ppl_vd square = least * (1 - u) * (1 + u) * sine * sine / (u * u) / (least + 2 * kappa);
  ppl_vd c = least + 2 * kappa * square / (1 + square);
  ppl_vb is_under = ppl_vlt(ppl_virandom_uniform(ppl_later_key(key, 2)), c * ppl_vexp(1 - c));
  return ppl_unless_rejected(is_under, ppl_vsqrt(square));
}

#define PPL_FOUR_INVERSES(k) 1.0 / (k + 1), 1.0 / (k + 2), 1.0 / (k + 3), 1.0 / (k + 4)
#define PPL_TWENTY_INVERSES(k)                                               \
  PPL_FOUR_INVERSES(k), PPL_FOUR_INVERSES(k + 4), PPL_FOUR_INVERSES(k + 8), \
      PPL_FOUR_INVERSES(k + 12), PPL_FOUR_INVERSES(k + 16)
PPL_TABLE double ppl_inverses[PPL_MOST_COUNTED] = {
    PPL_TWENTY_INVERSES(0), PPL_TWENTY_INVERSES(20), PPL_TWENTY_INVERSES(40),
    PPL_TWENTY_INVERSES(60)};

/* Invert a CDF in which the mass at k + 1 is that at k times odds (left - fall k) / (k + 1). */
PPL_INLINE ppl_vd ppl_count_up(ppl_vi key, ppl_vd mass, ppl_vd odds, ppl_vd left, double fall) {
  ppl_vd count = ppl_vsplat(0), level = ppl_virandom_uniform(key) - mass;
  for (int k = 0; k < PPL_MOST_COUNTED && ppl_vbany(ppl_vabove(level, 0)); k += 4) {
    PPL_UNROLL for (int next = k; next < k + 4; next++) {
      count = ppl_vselect(ppl_vabove(level, 0), count + 1, count);
      mass *= odds * ppl_inverses[next] * left;
      left -= fall;
      level -= mass;
    }
  }
  return ppl_unless_rejected(ppl_vbnot(ppl_vabove(level, 0)), count);
}

PPL_INLINE ppl_vd ppl_try_small_poisson(ppl_vi key, ppl_vd mean, ppl_vd unused) {
  return ppl_count_up(key, ppl_vexp(-mean), mean, ppl_vsplat(1), 0);
}

PPL_INLINE ppl_vd ppl_try_small_binomial(ppl_vi key, ppl_vd n, ppl_vd p) {
  return ppl_count_up(key, ppl_vexp(n * ppl_vlog1p(-p)), p / (1 - p), n, 1);
}

/* The log of the Poisson mass at k times sqrt(2 pi (k + 1)), to which a huge mean adds no error. */
PPL_INLINE ppl_vd ppl_log_scaled_mass(ppl_vd k, ppl_vd mean) {
  ppl_vd x = k + 1, gap = x - mean, rest = ppl_vstirling_series(1 / x);
  ppl_vb is_small = ppl_vbelow(x, PPL_LARGE);
  if (ppl_vbany(is_small)) {
    ppl_vd formula = (x - 0.5) * ppl_tail_log(x) - x + PPL_HALF_LOG_2PI;
    rest = ppl_vselect(is_small, ppl_vpositive_gammaln(x) - formula, rest);
  }
  return gap - k * ppl_vlog1p(gap / mean) - rest;
}

/* Hörmann's (1993) transformed rejection: a count, and in *level a point below its hat. */
PPL_INLINE ppl_vd ppl_under_hat(ppl_vi key, ppl_vd a, ppl_vd b, ppl_vd centre, ppl_vd *level) {
  ppl_vd u = ppl_virandom_uniform(key) - 0.5, inverse = 1 / (0.5 - ppl_vabs(u));
  *level = ppl_virandom_uniform(ppl_later_key(key, 1)) / (a * inverse * inverse + b);
  return ppl_vfloor((2 * a * inverse + b) * u + centre);
}

PPL_INLINE ppl_vd ppl_try_poisson(ppl_vi key, ppl_vd mean, ppl_vd unused) {
  ppl_vd b = 0.931 + 2.53 * ppl_vsqrt(mean), level;
  ppl_vd k = ppl_under_hat(key, 0.02483 * b - 0.059, b, mean + 0.445, &level);
  level *= 1.1239 + 1.1328 / (b - 3.4);
  ppl_vd bound = ppl_log_scaled_mass(ppl_vselect(ppl_vnot_negative(k), k, mean), mean);
  ppl_vb is_under = ppl_vle(ppl_vlog(level * level * (2 * PPL_PI) * (k + 1)), 2 * bound);
  return ppl_unless_rejected(is_under, k); /* as a negative count is anyway */
}

/* A binomial mass is in proportion to the Poisson masses of its successes and its failures. */
PPL_INLINE ppl_vd ppl_try_binomial(ppl_vi key, ppl_vd n, ppl_vd p) {
  ppl_vd mean = n * p, others = n - mean, spread = ppl_vsqrt(mean * (1 - p));
  ppl_vd b = 1.15 + 2.53 * spread, mode = ppl_vfloor(mean + p), level;
  ppl_vd found = ppl_under_hat(key, 0.0248 * b + 0.01 * p - 0.0873, b, mean + 0.5, &level);
  ppl_vb is_inside = ppl_vband(ppl_vnot_negative(found), ppl_vle(found, n));
  ppl_vd k = ppl_vselect(is_inside, found, mode);
  level *= (2.83 + 5.1 / b) * spread;
  ppl_vd bound = ppl_log_scaled_mass(k, mean) + ppl_log_scaled_mass(n - k, others);
  bound -= ppl_log_scaled_mass(mode, mean) + ppl_log_scaled_mass(n - mode, others);
  ppl_vd scale = (k + 1) * (n - k + 1) / ((mode + 1) * (n - mode + 1));
  ppl_vb is_under = ppl_vle(ppl_vlog(level * level * scale), 2 * bound);
  return ppl_unless_rejected(ppl_vband(is_inside, is_under), k);
}

/* Draw those of a tile's elements whose `method` is the `chosen` one. */
PPL_INLINE void ppl_until_accepted(ppl_attempt *attempt, double *out, const ppl_int *keys,
                                   const double *a, const double *b, const double *method,
                                   int chosen, ppl_int count) {
  ppl_int list[PPL_TILE + PPL_LANES];
  double found[PPL_TILE];
  int is_whole = count == PPL_TILE;
  for (ppl_int i = 0, next = 0; next < count && !is_whole; i++) {
    list[next] = i;
    next += method[i] == chosen;
  }
  for (int turn = 0; count && turn < PPL_MOST_ATTEMPTS; turn++, is_whole = 0) {
    if (!is_whole) ppl_vistore(list + count, ppl_visplat(list[0]));
    for (ppl_int i = 0; i < count; i += PPL_LANES) {
      ppl_vi key = is_whole ? ppl_viload(keys + i) : ppl_vigather_listed(keys, list + i, 1);
      ppl_vd first = is_whole ? ppl_vload(a + i) : ppl_vgather_listed(a, list + i, 1);
      ppl_vd second = is_whole ? ppl_vload(b + i) : ppl_vgather_listed(b, list + i, 1);
      key = ppl_later_key(key, turn * PPL_KEYS_PER_ATTEMPT);
      ppl_vstore((is_whole ? out : found) + i, attempt(key, first, second));
    }
    ppl_int left = 0;
    if (is_whole) {
      for (ppl_int i = 0; i < count; i++) list[left] = i, left += out[i] < 0;
    } else {
      for (ppl_int i = 0; i < count; i++) {
        out[list[left] = list[i]] = found[i];
        left += found[i] < 0;
      }
    }
    count = left;
  }
}

/* The method that each lane's parameters need: 1 or 2, or 0 if they are invalid. */
typedef ppl_vd ppl_choice(ppl_vd a, ppl_vd b);

PPL_INLINE ppl_vd ppl_by_mean(ppl_vd mean, ppl_vd unused) {
  ppl_vb is_valid = ppl_vband(ppl_vnot_negative(mean), ppl_vbelow(mean, 0x1p100));
  return ppl_vbto_double(is_valid) * (2 - ppl_vbto_double(ppl_vbelow(mean, PPL_SMALL_MEAN)));
}

PPL_INLINE ppl_vd ppl_by_trials(ppl_vd n, ppl_vd p) {
  ppl_vb is_valid = ppl_vband(ppl_vnot_negative(p), ppl_vle(p, ppl_vsplat(0.5)));
  is_valid = ppl_vband(is_valid, ppl_vband(ppl_vnot_negative(n), ppl_veq(n, ppl_vfloor(n))));
  return ppl_vbto_double(is_valid) * ppl_by_mean(n * p, p);
}

PPL_INLINE ppl_vd ppl_by_shape(ppl_vd shape, ppl_vd unused) {
  return ppl_vbto_double(ppl_vband(ppl_vle(ppl_vsplat(1), shape), ppl_vbelow(shape, PPL_INF)));
}

PPL_INLINE ppl_vd ppl_by_concentration(ppl_vd kappa, ppl_vd unused) {
  return ppl_vbto_double(ppl_vband(ppl_vnot_negative(kappa), ppl_vbelow(kappa, 1e300)));
}

PPL_INLINE int ppl_draw_all(ppl_choice *choice, ppl_attempt *first, ppl_attempt *second,
                            double *out, const ppl_int *keys, const double *a, const double *b,
                            ppl_int total) {
  for (ppl_int size; total > 0; total -= size, out += size, keys += size, a += size, b += size) {
    size = ppl_iminimum(total, PPL_TILE);
    double method[PPL_TILE];
    ppl_vi firsts = ppl_visplat(0), seconds = firsts;
    for (ppl_int i = 0; i < size; i += PPL_LANES) {
      ppl_vd own = choice(ppl_vload(a + i), ppl_vload(b + i));
      own = ppl_vselect(ppl_vbfirst(size - i), own, ppl_vsplat(0));
      ppl_vstore(method + i, own);
      ppl_vstore_first(out + i, ppl_vsplat(PPL_NAN), size - i);
      firsts += ppl_vbto_int(ppl_vis(own, 1));
      seconds += ppl_vbto_int(ppl_vis(own, 2));
    }
    ppl_until_accepted(first, out, keys, a, b, method, 1, ppl_vireduce_add(firsts));
    if (second) ppl_until_accepted(second, out, keys, a, b, method, 2, ppl_vireduce_add(seconds));
  }
  return PPL_OK;
}

PPL_FUNCTION int ppl_random_gamma(double *out, const ppl_int *keys, const double *shape,
                                  double *scratch, void *const *routines, ppl_int size) {
  return ppl_draw_all(ppl_by_shape, ppl_try_gamma, 0, out, keys, shape, shape, size);
}

PPL_FUNCTION int ppl_random_von_mises(double *out, const ppl_int *keys, const double *kappa,
                                      double *scratch, void *const *routines, ppl_int size) {
  return ppl_draw_all(ppl_by_concentration, ppl_try_von_mises, 0, out, keys, kappa, kappa, size);
}

PPL_FUNCTION int ppl_random_poisson(double *out, const ppl_int *keys, const double *mean,
                                    double *scratch, void *const *routines, ppl_int size) {
  return ppl_draw_all(ppl_by_mean, ppl_try_small_poisson, ppl_try_poisson, out, keys, mean, mean,
                      size);
}

PPL_FUNCTION int ppl_random_binomial(double *out, const ppl_int *keys, const double *n,
                                     const double *p, double *scratch, void *const *routines,
                                     ppl_int size) {
  return ppl_draw_all(ppl_by_trials, ppl_try_small_binomial, ppl_try_binomial, out, keys, n, p,
                      size);
}

#endif
