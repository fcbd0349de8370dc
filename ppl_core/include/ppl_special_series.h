/* Sums over j of products of the gamma kind, as logarithms, with their slopes.
 *
 * All terms are positive and fall away on both sides of one peak, so each sum goes outward from
 * there until its terms no longer count. Where the peak is wide, every h-th term stands for h of
 * them: that is the trapezoid rule, whose error for h under half the width is below rounding.
 * A lane stops changing once it converges, and one that does not converge is NaN. */
#ifndef PPL_SPECIAL_SERIES_H
#define PPL_SPECIAL_SERIES_H

#include "ppl_special.h"

#define PPL_MOST_SERIES_TERMS 200000
#define PPL_STRIDE_PER_WIDTH 0.45

/* c^a exp(-c) / gamma(a) is `factor` exp(`log`) / sqrt(2 pi). `stretch` is the slope of its
 * logarithm in t, if a and c both grow as exp(t). */
typedef struct { ppl_vd log, factor, stretch; } ppl_gamma_term;

/* `gap` is a - c. Beside a large a, the terms that would cancel come from a series. */
PPL_INLINE ppl_gamma_term ppl_vgamma_term(ppl_vd a, ppl_vd gap, ppl_vd log_c) {
  const ppl_vraised raised = ppl_vraise(a);
  const ppl_vd inverse = 1 / raised.value, log_raised = ppl_vlog(raised.value);
  ppl_vd lead = a * (log_c - log_raised) + gap;
  const ppl_vb near = ppl_vband(ppl_vabove(a, 1000), ppl_vlt(ppl_vabs(gap), 0.18 * a));
  if (ppl_vbany(near)) {
    const ppl_vd v = gap / (2 * a - gap), square = v * v;
    ppl_vd odd = ppl_vsplat(0);
    for (double k = 17; k > 1; k -= 2) odd = (odd + 1 / k) * square;
    lead = ppl_vselect(near, -v * (gap + 2 * a * odd), lead);
  }
  const ppl_vd rest = (0.5 - raised.step) * log_raised + raised.step;
  const ppl_vd lag = 0.5 * inverse + ppl_vdigamma_series(inverse) + raised.slope / raised.product;
  return PPL_STRUCT(ppl_gamma_term){lead + (rest - ppl_vstirling_series(inverse)), raised.product,
                                    lead + a * lag};
}

PPL_INLINE ppl_vd ppl_series_stride(ppl_vd peak, ppl_vd step) {
  const ppl_vd width = ppl_vsqrt(peak / (1 + step));
  return ppl_vmaximum(ppl_vfloor(PPL_STRIDE_PER_WIDTH * width), ppl_vsplat(1));
}

/* Wright's function, scaled: the sum of m^j exp(-m) / j! (m s)^(j s) exp(-m s) / gamma(j s). */
PPL_FUNCTION ppl_vparts ppl_vlog_wright(ppl_vd log_m, ppl_vd s) {
  const ppl_vd zero = ppl_vsplat(0), one = ppl_vsplat(1), nan = ppl_vsplat(PPL_NAN);
  ppl_vb valid = ppl_vband(ppl_vabove(s, 0), ppl_vbelow(ppl_vabs(log_m) + s, PPL_INF));
  ppl_vparts f = {{nan, nan, nan, zero, zero}};
  if (!ppl_vbany(valid)) return f;
  const ppl_vd m = ppl_tail_exp(log_m), log_c = log_m + ppl_tail_log(s);
  const ppl_vb wide = ppl_vband(ppl_vabove(m * (1 + s), 1e12), ppl_vlt(4 * (1 + s), m));
  const ppl_vd stride = ppl_series_stride(m, s), first = ppl_vmaximum(ppl_vfloor(m), one);

  /* The highest term may be either of the two beside m, so the scale follows the first pair. */
  ppl_vd scale = zero, sum = zero, in_m = zero, in_s = zero;
  ppl_vb falling = ppl_vbut(valid, wide), rising = falling;
  for (double k = 0; k < PPL_MOST_SERIES_TERMS && ppl_vbany(ppl_vbor(falling, rising)); k++) {
    const int is_up = (ppl_int)k & 1;
    const ppl_vd j = first + (is_up ? 0.5 * (k + 1) : -0.5 * k) * stride, gap = j - m;
    ppl_vb active = is_up ? rising : (falling = ppl_vband(falling, ppl_vabove(j, 0)));
    if (!ppl_vbany(active)) continue;
    const ppl_gamma_term count = ppl_vgamma_term(j, gap, log_m);
    const ppl_gamma_term size = ppl_vgamma_term(j * s, gap * s, log_c);
    const ppl_vd log = count.log + size.log;
    if (k == 0) scale = log;
    if (k == 1) {
      const ppl_vd shrink = ppl_tail_exp(ppl_vminimum(scale - log, zero));
      sum *= shrink, in_m *= shrink, in_s *= shrink, scale = ppl_vmaximum(scale, log);
    }
    const ppl_vd term = count.factor * size.factor / j * ppl_vexp(log - scale);
    sum = ppl_vselect(active, sum + term, sum);
    in_m = ppl_vselect(active, in_m + term * gap, in_m);
    in_s = ppl_vselect(active, in_s + term * size.stretch, in_s);
    active = ppl_vband(active, ppl_vlt(0x1p-52 * sum, term));
    if (is_up) rising = active;
    else falling = active;
  }
  ppl_vd value = scale + ppl_tail_log(sum * stride) - 2 * PPL_HALF_LOG_2PI;
  in_m *= (1 + s) / sum, in_s /= sum;
  if (ppl_vbany(wide)) { /* Laplace's method, whose error is about 1 / (m (1 + s)). */
    const ppl_vd c = ppl_vminimum(m * s, ppl_vsplat(1e300)), stretch = c * ppl_log_less_digamma(c);
    const ppl_vd peak = 0.5 * (log_c - ppl_tail_log1p(s)) - ppl_stirling_remainder(c);
    value = ppl_vselect(wide, peak - PPL_HALF_LOG_2PI, value);
    in_m = ppl_vselect(wide, stretch, in_m);
    in_s = ppl_vselect(wide, stretch - 0.5 * s / (1 + s), in_s);
  }
  valid = ppl_vbut(valid, ppl_vbor(falling, rising));
  f.part[0] = ppl_vselect(valid, value, nan);
  f.part[1] = ppl_vselect(valid, in_m, nan);
  f.part[2] = ppl_vselect(valid, in_s / s, nan);
  return f;
}

/* Debye's polynomials u_n(t) / t^n in t^2, for n from 1 to 8, each from its highest power down. */
PPL_TABLE double ppl_debye[] = {
    -0.20833333333333334, 0.125, 0.3342013888888889, -0.4010416666666667, 0.0703125,
    -1.0258125964506173, 1.8464626736111112, -0.8912109375, 0.0732421875, 4.669584423426247,
    -11.207002616222995, 8.78912353515625, -2.3640869140625, 0.112152099609375,
    -28.212072558200244, 84.63621767460074, -91.81824154324003, 42.53499874538846,
    -7.368794359479631, 0.22710800170898438, 212.5701300392171, -765.2524681411816,
    1059.9904525279999, -699.5796273761327, 218.1905117442116, -26.491430486951554,
    0.5725014209747314, -1919.4576623184068, 8061.722181737308, -13586.550006434136,
    11655.393336864536, -5305.646978613405, 1200.9029132163525, -108.09091978839464,
    1.7277275025844574, 20204.29133096615, -96980.5983886375, 192547.0012325315,
    -203400.17728041555, 122200.46498301747, -41192.65496889756, 7109.514302489364,
    -493.915304773088, 6.074042001273483};

/* The sum of q^j / (j! (v + 1) ... (v + j)), which is I(v, 2 sqrt(q)) over its first term. */
PPL_FUNCTION ppl_vparts ppl_vlog_hyp0f1(ppl_vd q, ppl_vd v) {
  const ppl_vd zero = ppl_vsplat(0), nan = ppl_vsplat(PPL_NAN), square = v * v + 4 * q;
  ppl_vb valid = ppl_vband(ppl_vnot_negative(q), ppl_vnot_negative(v));
  valid = ppl_vband(valid, ppl_vbelow(square, PPL_INF));
  const ppl_vb far = ppl_vband(valid, ppl_vabove(square, 2500));
  ppl_vd term = ppl_vsplat(1), sum = zero, slope = zero;
  ppl_vb active = ppl_vbut(valid, far);
  for (double j = 1; j < 100 && ppl_vbany(active); j++) {
    const ppl_vd over_q = term * (1 / (j * (v + j)));
    term = over_q * q;
    sum = ppl_vselect(active, sum + term, sum);
    slope = ppl_vselect(active, slope + j * over_q, slope);
    active = ppl_vband(active, ppl_vlt(0x1p-54 * sum, term));
  }
  ppl_vd value = ppl_vlog1p(sum);
  slope /= 1 + sum;
  if (ppl_vbany(far)) {
    const ppl_vd radius = ppl_vsqrt(square), inverse = 1 / radius, t2 = v * v / square;
    const ppl_vd mean = 0.5 * (radius + v);
    ppl_vd power = ppl_vsplat(1), total = zero, moment = zero;
    for (int n = 1, place = 0; n <= 8; n++) {
      ppl_vd own = zero, weighted = zero;
      for (int i = n; i >= 0; i--, place++) {
        own = own * t2 + ppl_debye[place];
        weighted = weighted * t2 + (n + 2 * i) * ppl_debye[place];
      }
      power *= inverse, total += power * own, moment += power * weighted;
    }
    const ppl_vd lead = ppl_vpositive_gammaln(v + 1) + (radius - v * ppl_tail_log(mean));
    const ppl_vd rest = ppl_tail_log((1 + total) / ppl_vsqrt(radius)) - PPL_HALF_LOG_2PI;
    value = ppl_vselect(far, lead + rest, value);
    slope = ppl_vselect(far, 1 / mean - (1 + 2 * moment / (1 + total)) / square, slope);
  }
  value = ppl_vselect(valid, value, nan), slope = ppl_vselect(valid, slope, nan);
  ppl_vparts f = {{value, slope, zero, zero, zero}};
  return f;
}

/* The sum of m^j exp(-m) / j! P(a + j s, x), or of Q where `upper` is not 0, with its slopes in m,
 * x and s. The smaller of the two, whose highest term is near j = `peak`, gives the other. */
PPL_FUNCTION ppl_vparts ppl_vlog_gammainc_sum(ppl_vd m, ppl_vd x, ppl_vd s, ppl_vd a, ppl_vd peak,
                                              ppl_vd upper) {
  const ppl_vd zero = ppl_vsplat(0), one = ppl_vsplat(1), nan = ppl_vsplat(PPL_NAN);
  ppl_vb valid = ppl_vband(ppl_vband(ppl_vabove(m, 0), ppl_vbelow(m, 1e20)), ppl_vabove(x, 0));
  valid = ppl_vband(valid, ppl_vband(ppl_vabove(s, 1e-17), ppl_vnot_negative(a)));
  valid = ppl_vband(valid, ppl_vbelow(x + s + a + peak, PPL_INF));
  const ppl_vd mean = a + m * s; /* Q is small above it, or if most shapes are 0 or tiny. */
  ppl_vb is_upper = ppl_vbor(ppl_vlt(mean, x), ppl_vband(ppl_vis(a, 0), ppl_vbelow(m, 1)));
  const ppl_vb is_tiny = ppl_vbelow(mean * (1 + ppl_vabs(ppl_tail_log(x))), 1);
  is_upper = ppl_vbor(is_upper, is_tiny);
  const ppl_vd first = ppl_vmaximum(ppl_vfloor(peak + 0.5), one), log_m = ppl_tail_log(m);
  const ppl_vd stride = ppl_vmaximum(ppl_series_stride(first, s), 0x1p-48 * first);
  ppl_vd top = ppl_vsplat(-PPL_INF), sum = zero, in_m = zero, in_x = zero, in_s = zero;
  for (int is_down = 0; is_down < 2; is_down++) {
    ppl_vb active = valid;
    for (double k = is_down; k < PPL_MOST_SERIES_TERMS; k++) {
      const ppl_vd j = first + (is_down ? -k : k) * stride, shape = a + j * s;
      const ppl_vb has_shape = ppl_vabove(shape, 0); /* or else P is 1, and Q is 0 */
      active = ppl_vbut(ppl_vband(active, ppl_vnot_negative(j)), ppl_vbut(is_upper, has_shape));
      if (!ppl_vbany(active)) break;
      ppl_vb opposite;
      const ppl_tail tail =
          ppl_near_gamma_tail(ppl_vband(active, has_shape), shape, x, PPL_IN_A, &opposite);
      opposite = ppl_vbxor(opposite, is_upper);
      ppl_vd parts[3];
      for (int i = 0; i < 3; i++) {
        const int wanted = i == 0 ? PPL_VALUE : i == 1 ? PPL_IN_X : PPL_IN_A;
        parts[i] = ppl_vselect(has_shape, ppl_tail_answer(tail, opposite, wanted), zero);
      }
      const ppl_gamma_term count = ppl_vgamma_term(j + 1, (j - m) + 1, log_m);
      const ppl_vd log = (count.log - log_m) + ppl_tail_log(count.factor) + parts[0];
      const ppl_vd highest = ppl_vselect(active, ppl_vmaximum(top, log), top);
      const ppl_vd shrink = ppl_tail_exp(top - highest), term = ppl_tail_exp(log - highest);
      sum = ppl_vselect(active, sum * shrink + term, sum);
      in_m = ppl_vselect(active, in_m * shrink + term * (j - m), in_m);
      in_x = ppl_vselect(active, in_x * shrink + term * parts[1], in_x);
      in_s = ppl_vselect(active, in_s * shrink + term * j * parts[2], in_s);
      top = highest;
      /* Huge logarithms need fewer terms, and their rounding hides how the terms fall. */
      active = ppl_vband(active, ppl_vlt(0x1p-46 * ppl_vabs(top) - 38, log - top));
    }
    valid = ppl_vbut(valid, active);
  }
  sum = ppl_vselect(valid, sum, nan);
  const ppl_vd log = top + ppl_tail_log(sum * stride) - PPL_HALF_LOG_2PI;
  const ppl_vd slopes[3] = {in_m / m, in_x / ppl_vselect(is_upper, -x, x), in_s};
  const ppl_vb opposite = ppl_vbxor(is_upper, ppl_vbnot(ppl_vis(upper, 0)));
  ppl_vparts f = {{zero, zero, zero, zero, zero}};
  for (int i = 0; i < 4; i++) {
    const ppl_tail whole = {log, i ? slopes[i - 1] / sum : zero, zero};
    f.part[i] = ppl_tail_answer(whole, opposite, i ? PPL_IN_A : PPL_VALUE);
  }
  return f;
}

PPL_INLINE ppl_parts ppl_log_wright(double log_m, double s) {
  return ppl_first_lane(ppl_vlog_wright(ppl_vsplat(log_m), ppl_vsplat(s)));
}
PPL_INLINE ppl_parts ppl_log_hyp0f1(double q, double v) {
  return ppl_first_lane(ppl_vlog_hyp0f1(ppl_vsplat(q), ppl_vsplat(v)));
}
PPL_INLINE ppl_parts ppl_log_gammainc_sum(double m, double x, double s, double a, double peak,
                                          double upper) {
  return ppl_first_lane(ppl_vlog_gammainc_sum(ppl_vsplat(m), ppl_vsplat(x), ppl_vsplat(s),
                                              ppl_vsplat(a), ppl_vsplat(peak), ppl_vsplat(upper)));
}

#endif
