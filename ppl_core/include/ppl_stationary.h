/* The row vector that each of a stack of stochastic matrices keeps; see ops/stationary.py. */
#ifndef PPL_STATIONARY_H
#define PPL_STATIONARY_H

#include "ppl_lanes.h"

PPL_FUNCTION int ppl_stationary(double *out, const double *matrix, double *table,
                                void *const *routines __attribute__((unused)), ppl_int count,
                                ppl_int n) {
  for (; count--; out += n, matrix += n * n) {
    for (ppl_int i = 0; i < n * n; i++) table[i] = matrix[i];
    for (ppl_int last = n - 1; last; last--) {
      double leaving = 0, *exits = table + last * n;
      for (ppl_int j = 0; j < last; j++) leaving += exits[j];
      for (ppl_int i = 0; i < last; i++) {
        double visits = table[i * n + last] /= leaving;
        for (ppl_int j = 0; j < last; j++) table[i * n + j] += visits * exits[j];
      }
    }
    double total = 0;
    for (ppl_int j = 0; j < n; total += out[j++]) {
      out[j] = !j;
      for (ppl_int i = 0; i < j; i++) out[j] += out[i] * table[i * n + j];
    }
    for (ppl_int j = 0; j < n; j++) out[j] /= total;
  }
  return PPL_OK;
}

#endif
