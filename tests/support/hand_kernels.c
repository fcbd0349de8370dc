/* Densities whose moments are known, in one kernel. sizes = {family, dimension, chunks}. */
#include "ppl_lanes.h"

enum {
  GAUSSIAN, LOG_GAMMA, HALF_NORMAL, SHIFTED, REGRESSION, NOWHERE, BAD_INDEX, SLOW, FUNNEL, MODES
};

/* A normal mean for each column of the data. Phase 0 sums chunks of rows; phase 1 combines them. */
PPL_EXPORT int ppl_run_chunks(const ppl_kernel *kernel, void *const *io, double *work,
                              ppl_int phase, ppl_int first, ppl_int last) {
  const ppl_int dimension = kernel->sizes[1], chunks = kernel->sizes[2];
  const double *x = io[0], *data = kernel->arrays[0];
  double *logp = io[1], *gradient = io[2];
  if (phase == 0) {
    for (ppl_int i = first * dimension; i < last * dimension; i++)
      work[i] = data[i] - x[i % dimension];
    return PPL_OK;
  }
  *logp = 0;
  for (ppl_int i = 0; i < dimension; i++) gradient[i] = 0;
  for (ppl_int i = 0; i < chunks * dimension; i++) {
    *logp -= 0.5 * work[i] * work[i];
    gradient[i % dimension] += work[i];
  }
  return PPL_OK;
}

PPL_EXPORT int ppl_run(const ppl_kernel *kernel, void *const *io, double *work) {
  const ppl_int family = kernel->sizes[0], dimension = kernel->sizes[1];
  if (family == REGRESSION) {
    ppl_run_chunks(kernel, io, work, 0, 0, kernel->sizes[2]);
    return ppl_run_chunks(kernel, io, work, 1, 0, 1);
  }
  const double *x = io[0], *a = kernel->arrays[0], *b = kernel->arrays[1];
  const ppl_int *shift = io[1];
  double logp = 0, *gradient = io[family == SHIFTED ? 3 : 2];
  for (ppl_int i = 0; i < dimension; i++) {
    if (family == GAUSSIAN) { /* mean a, precision b */
      gradient[i] = 0;
      for (ppl_int j = 0; j < dimension; j++) gradient[i] -= b[i * dimension + j] * (x[j] - a[j]);
      logp += 0.5 * gradient[i] * (x[i] - a[i]);
    } else if (family == LOG_GAMMA) { /* shape a; the gradient is wrong by the part b[0] */
      logp += a[i] * x[i] - PPL_LIBM(exp)(x[i]);
      gradient[i] = (1 + b[0]) * (a[i] - PPL_LIBM(exp)(x[i]));
    } else if (family == FUNNEL) { /* x[0] has sd a[0], and is the log sd of the others */
      double precision = i ? PPL_LIBM(exp)(-2 * x[0]) : 1 / (a[0] * a[0]);
      logp -= 0.5 * x[i] * x[i] * precision + (i ? x[0] : 0);
      gradient[i] = -x[i] * precision;
      if (i) gradient[0] += x[i] * x[i] * precision - 1;
    } else if (family == MODES) { /* at 20 and, lower by a[0], at -20 */
      gradient[i] = (x[i] < 0 ? -20 : 20) - x[i];
      logp -= 0.5 * gradient[i] * gradient[i] + (x[i] < 0 ? a[0] : 0);
    } else {
      double z = family == SHIFTED ? x[i] - (double)shift[i] : x[i];
      logp -= family == HALF_NORMAL && z < 0 ? PPL_INF : 0.5 * z * z;
      gradient[i] = family == NOWHERE ? PPL_NAN : -z;
    }
  }
  if (family == SLOW)
    for (volatile double spins = 0; spins < a[0]; spins += 1) continue;
  *(double *)io[family == SHIFTED ? 2 : 1] = logp;
  return family == BAD_INDEX && x[0] > 2 ? PPL_BAD_INDEX : PPL_OK;
}
