/* Steps of stochastic natural-gradient ascent on the evidence lower bound of a normal.
 *
 * A step takes the gradient at two mirrored draws, mean + L noise and mean - L noise. Their even
 * part moves the mean, and has no noise if the density is normal. Their odd part moves L, without
 * the score term (Roeder, Wu and Duvenaud 2017), and has none if the approximation is exact.
 * Both are whitened by L, so nothing depends on units.
 */
#include "ppl_random.h"

#define MOMENTUM 0.9
#define TOP_MEAN_RATE 0.5 /* of a Newton step */
#define TOP_SCALE_RATE 0.2
#define SHEAR_RATE 4.0 /* times the scale's rate, over the dimension: the noise grows with that */
#define LONGEST_MEAN_STEP 1.0
#define LONGEST_SCALE_STEP 0.5
#define FAILURES_BEFORE_RETREAT 64

/* The rows of `vectors`, as samplers/variational.py lists them. SCALE is the diagonal of L. */
enum {
  MEAN, SCALE, MEAN_SLOPE, SCALE_SLOPE, MEAN_POWER, SCALE_POWER, ANCHOR, ANCHOR_GRADIENT, LAST_MEAN,
  MEAN_SUM, SCALE_SUM, MEAN_RATES, SCALE_RATES, SHEAR_RATES, /* sums over a round */
  VELOCITY, NOISE, SHIFT, POSITION, EVEN, ODD, OTHER, STRETCH, ZERO
};

typedef struct {
  const ppl_kernel *kernel;
  void **io;
  double *work;
  ppl_int dimension, width;
  double *vectors;
  double *columns, *columns_sum; /* of L, each as a row; none for a mean field */
  ppl_int batch_count;           /* the kernel's inputs after the position, which list rows */
  const ppl_int *batch_sizes, *row_counts;
  ppl_unsigned key[2];
  ppl_int failures; /* in a row */
  const double *couplings; /* any symmetric matrix with a zero diagonal, or none */
  ppl_int steps, summed;
  double anchored; /* the density of all rows at the anchor */
} ascent;

#define ROW(name) (a->vectors + (name) * a->width)
#define GET(name) ppl_vload(ROW(name) + i)
#define PUT(name, value) ppl_vstore(ROW(name) + i, value)
#define EACH_COORDINATE PPL_EACH_BLOCK(i, a->dimension)
/* The blocks of column j that may hold more than zeros. */
#define EACH_BLOCK_FROM(j) for (ppl_int i = (j) & -PPL_LANES; i < a->dimension; i += PPL_LANES)

PPL_INLINE int is_finite(double x) { return ppl_abs(x) < PPL_INF; }

PPL_INLINE ppl_vd clipped(ppl_vd x, ppl_vd limit) {
  return ppl_vat_most(ppl_vat_least(x, -limit), limit);
}

PPL_INLINE ppl_random numbers_of(const ascent *a, ppl_int step) {
  ppl_random random = {{a->key[0], a->key[1]}, 0};
  ppl_seek(&random, 0, step);
  return random;
}

static void draw_rows(const ascent *a, ppl_random *random) {
  for (ppl_int k = 0; k < a->batch_count; k++)
    for (ppl_int i = 0, *rows = a->io[1 + k]; i < a->batch_sizes[k]; i++)
      rows[i] = (ppl_int)((ppl_random_bits(random) >> 1) % (ppl_unsigned)a->row_counts[k]);
}

static int evaluate(const ascent *a, int position, int gradient, double *value) {
  a->io[0] = ROW(position);
  a->io[1 + a->batch_count] = value;
  a->io[2 + a->batch_count] = ROW(gradient);
  return a->kernel->run(a->kernel, a->io, a->work);
}

/* Fill EVEN, ODD and `value`, which is NaN unless all are finite, and return the kernel's status.
 * A batch only gives the change from the anchor,
 * where all rows were read (Johnson and Zhang 2013). */
static int mirror(const ascent *a, ppl_random *random, double *value) {
  double ahead, behind, at_anchor = 0;
  draw_rows(a, random);
  EACH_COORDINATE PUT(POSITION, GET(MEAN) + GET(SHIFT));
  int status = evaluate(a, POSITION, EVEN, &ahead);
  if (status) return status;
  EACH_COORDINATE PUT(POSITION, GET(MEAN) - GET(SHIFT));
  if ((status = evaluate(a, POSITION, OTHER, &behind))) return status;
  EACH_COORDINATE {
    PUT(ODD, 0.5 * (GET(EVEN) - GET(OTHER)));
    PUT(EVEN, 0.5 * (GET(EVEN) + GET(OTHER)));
  }
  if (a->batch_count) {
    status = evaluate(a, ANCHOR, OTHER, &at_anchor);
    EACH_COORDINATE PUT(EVEN, GET(EVEN) + (GET(ANCHOR_GRADIENT) - GET(OTHER)));
  }
  *value = 0.5 * (ahead + behind) + (a->anchored - at_anchor);
  const double size = ppl_dot(ROW(EVEN), ROW(EVEN), a->dimension) +
                      ppl_dot(ROW(ODD), ROW(ODD), a->dimension);
  if (!is_finite(size + *value)) *value = PPL_NAN;
  return status;
}

/* Average over fixed noise and batches, which makes a smooth function of a mean field. The slopes
 * are in the mean and the log of the scale, and lack the entropy. */
PPL_EXPORT int ppl_fixed_average(const ascent *a, const double *noise, ppl_int noise_count,
                                 ppl_int pairs, double *average) {
  EACH_COORDINATE PUT(MEAN_SLOPE, ppl_vsplat(0)), PUT(SCALE_SLOPE, ppl_vsplat(0));
  *average = 0;
  for (ppl_int pair = 0; pair < pairs && is_finite(*average); pair++) {
    ppl_random random = numbers_of(a, -1 - pair);
    const double *own = noise + pair % noise_count * a->width;
    double value;
    EACH_COORDINATE PUT(SHIFT, GET(SCALE) * ppl_vload(own + i));
    const int status = mirror(a, &random, &value);
    if (status) return status;
    *average += value / pairs;
    EACH_COORDINATE {
      PUT(MEAN_SLOPE, GET(MEAN_SLOPE) + GET(EVEN) * (1.0 / pairs));
      PUT(SCALE_SLOPE, GET(SCALE_SLOPE) + GET(ODD) * GET(SHIFT) * (1.0 / pairs));
    }
  }
  return PPL_OK;
}

/* SHIFT = L times a vector. */
static void colour(const ascent *a, const double *white) {
  EACH_COORDINATE PUT(SHIFT, a->columns ? ppl_vsplat(0) : GET(SCALE) * ppl_vload(white + i));
  for (ppl_int j = 0; a->columns && j < a->dimension; j++) {
    const double *column = a->columns + j * a->width;
    const ppl_vd weight = ppl_vsplat(white[j]);
    EACH_BLOCK_FROM(j) PUT(SHIFT, ppl_vfma(weight, ppl_vload(column + i), GET(SHIFT)));
  }
}

/* Multiply EVEN and ODD by the transpose of L. */
static void whiten(const ascent *a) {
  if (!a->columns) {
    EACH_COORDINATE PUT(EVEN, GET(EVEN) * GET(SCALE)), PUT(ODD, GET(ODD) * GET(SCALE));
    return;
  }
  for (ppl_int j = 0; j < a->dimension; j++) { /* later columns are 0 at j, so it can be replaced */
    const double *column = a->columns + j * a->width;
    ppl_vd even = ppl_vsplat(0), odd = even;
    EACH_BLOCK_FROM(j) {
      even = ppl_vfma(ppl_vload(column + i), GET(EVEN), even);
      odd = ppl_vfma(ppl_vload(column + i), GET(ODD), odd);
    }
    ROW(OTHER)[j] = ppl_vreduce_add(even), ROW(POSITION)[j] = ppl_vreduce_add(odd);
  }
  EACH_COORDINATE PUT(EVEN, GET(OTHER)), PUT(ODD, GET(POSITION));
}

/* In a mean field, the other coordinates' noise reaches each one's gradient through the Hessian.
 * Take out what `couplings` predict of that, whose mean is 0. Return the like part of the loss. */
static double decouple(const ascent *a) {
  double part = 0;
  for (ppl_int j = 0; a->couplings && j < a->dimension; j++) {
    const double others = ppl_dot(a->couplings + j * a->width, ROW(NOISE), a->dimension);
    ROW(ODD)[j] += others;
    part += 0.5 * others * ROW(NOISE)[j];
  }
  return part;
}

/* Turn whitened gradients into steps: VELOCITY, STRETCH, and in ODD the weights of a shear.
 * A coordinate's rate falls with the size of its last `memory` gradients. */
static void choose_steps(const ascent *a, double rate, double memory) {
  const double forgetting = 1 / memory;
  const double shear = ppl_minimum(1, SHEAR_RATE / a->dimension);
  const ppl_vd longest_shear = ppl_vsplat(LONGEST_SCALE_STEP / ppl_sqrt(a->dimension));
  EACH_COORDINATE {
    const ppl_vd misfit = GET(ODD) + GET(NOISE);
    const ppl_vd mean_unit = /* the reciprocals of the rates */
        ppl_vat_least(ppl_vsqrt(GET(MEAN_POWER)) * (1 / rate), ppl_vsplat(1 / TOP_MEAN_RATE));
    const ppl_vd scale_unit =
        ppl_vat_least(ppl_vsqrt(GET(SCALE_POWER)) * (1 / rate), ppl_vsplat(1 / TOP_SCALE_RATE));
    const ppl_vd pull = clipped(GET(EVEN), LONGEST_MEAN_STEP * mean_unit);
    const ppl_vd push = clipped(misfit * GET(NOISE), 2 * LONGEST_SCALE_STEP * scale_unit);
    /* A shear's own noise adds to the misfit, so a large one would feed on itself. */
    const ppl_vd shear_rate = shear / scale_unit / ppl_vat_least(rate * scale_unit, ppl_vsplat(1));
    PUT(VELOCITY, MOMENTUM * GET(VELOCITY) + (1 - MOMENTUM) * pull / mean_unit);
    PUT(STRETCH, ppl_vexp(0.5 * push / scale_unit));
    PUT(ODD, clipped(shear_rate * misfit, longest_shear));
    PUT(MEAN_RATES, GET(MEAN_RATES) + 1 / mean_unit);
    PUT(SCALE_RATES, GET(SCALE_RATES) + 0.5 / scale_unit);
    PUT(SHEAR_RATES, GET(SHEAR_RATES) + shear_rate);
    PUT(MEAN_POWER, GET(MEAN_POWER) + forgetting * (pull * pull - GET(MEAN_POWER)));
    PUT(SCALE_POWER, GET(SCALE_POWER) + forgetting * (push * push - GET(SCALE_POWER)));
  }
}

/* L becomes L (diag(STRETCH) + the part of ODD NOISE' below the diagonal), in one pass. */
static void reshape(const ascent *a) {
  EACH_COORDINATE PUT(SCALE, GET(SCALE) * GET(STRETCH)), PUT(OTHER, ppl_vsplat(0));
  for (ppl_int j = a->dimension - 1; a->columns && j >= 0; j--) {
    double *column = a->columns + j * a->width, *sum = a->columns_sum + j * a->width;
    const ppl_vd noise = ppl_vsplat(ROW(NOISE)[j]), weight = ppl_vsplat(ROW(ODD)[j]);
    const double stretch = ROW(STRETCH)[j];
    EACH_BLOCK_FROM(j) {
      const ppl_vd old = ppl_vload(column + i), later = GET(OTHER);
      const ppl_vd moved = ppl_vfma(noise, later, stretch * old);
      ppl_vstore(column + i, moved);
      ppl_vstore(sum + i, ppl_vload(sum + i) + moved);
      PUT(OTHER, ppl_vfma(weight, old, later));
    }
  }
}

static void retreat(const ascent *a) {
  EACH_COORDINATE {
    PUT(MEAN, GET(LAST_MEAN)), PUT(VELOCITY, ppl_vsplat(0)), PUT(SCALE, 0.5 * GET(SCALE));
  }
  for (ppl_int i = 0; a->columns && i < a->dimension * a->width; i++) a->columns[i] *= 0.5;
}

/* The log density of the approximation at NOISE. */
static double logq(const ascent *a) {
  ppl_vd sum = ppl_vsplat(0);
  EACH_COORDINATE {
    const ppl_vd scale = ppl_vselect(ppl_vbfirst(a->dimension - i), GET(SCALE), ppl_vsplat(1));
    sum += ppl_vlog(scale) + 0.5 * GET(NOISE) * GET(NOISE);
  }
  return -ppl_vreduce_add(sum) - 0.5 * a->dimension * ppl_log(2 * PPL_PI);
}

/* Take `count` steps, and write each one's estimate of minus the bound. One that meets a density
 * or gradient that is not finite moves nothing, joins no sum and has an infinite loss. */
PPL_EXPORT int ppl_ascend(ascent *a, ppl_int count, double rate, double memory, double *losses) {
  for (ppl_int step = 0; step < count; step++, a->steps++) {
    ppl_random random = numbers_of(a, a->steps);
    double value;
    ppl_refresh_momentum(&random, ROW(NOISE), ROW(ZERO), a->dimension, 2);
    colour(a, ROW(NOISE));
    const int status = mirror(a, &random, &value);
    if (status) return status;
    if (!is_finite(value)) {
      losses[step] = PPL_INF;
      if (++a->failures % FAILURES_BEFORE_RETREAT == 0) retreat(a);
      continue;
    }
    a->failures = 0, a->summed++;
    whiten(a);
    losses[step] = logq(a) - value - decouple(a);
    choose_steps(a, rate, memory);
    colour(a, ROW(VELOCITY));
    reshape(a);
    EACH_COORDINATE {
      PUT(LAST_MEAN, GET(MEAN));
      PUT(MEAN, GET(MEAN) + GET(SHIFT));
      PUT(MEAN_SUM, GET(MEAN_SUM) + GET(MEAN));
      PUT(SCALE_SUM, GET(SCALE_SUM) + GET(SCALE));
    }
  }
  return PPL_OK;
}
