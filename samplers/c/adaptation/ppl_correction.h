/* The low-rank correction B to the diagonal mass matrix, fitted to draws and gradients that
 * the diagonal has whitened.
 *
 * The covariance S with S cov(gradients) S = cov(draws) brings the posterior nearest to a standard
 * normal in Fisher divergence (Seyboldt, Carlson and Carpenter 2026). For a Gaussian it is exact
 * from one draw more than there are dimensions. B is its square root, less what is noise and what
 * would not pay.
 */
#ifndef PPL_CORRECTION_H
#define PPL_CORRECTION_H

#include "adaptation/ppl_matrices.h"

typedef struct {
  double *next;
} ppl_arena;

enum { PPL_PADDING = PPL_LANES > 8 ? PPL_LANES : 8 };

PPL_INLINE ppl_int ppl_padded(ppl_int size) { return (size + PPL_PADDING - 1) & -PPL_PADDING; }

PPL_FUNCTION ppl_matrix ppl_new_matrix(ppl_arena *arena, ppl_int rows, ppl_int width) {
  ppl_matrix m = {arena->next, rows, width};
  arena->next += ppl_padded(rows * width);
  return m;
}

PPL_INLINE double ppl_low_rank_cost(const ppl_plan *plan, ppl_int rank) {
  return (double)rank * (PPL_COST_PER_RANK_ELEMENT * (double)plan->width + PPL_COST_PER_RANK);
}

PPL_INLINE double ppl_dense_cost(const ppl_plan *plan) {
  return PPL_COST_PER_DENSE_ELEMENT * (double)(plan->dimension * plan->width) + PPL_COST_OF_DENSE;
}

PPL_INLINE double ppl_stretch_cost(const ppl_plan *plan, ppl_int rank) {
  return ppl_minimum(ppl_low_rank_cost(plan, rank), ppl_dense_cost(plan));
}

/* Of a fit within a subspace of `size` dimensions. */
PPL_INLINE double ppl_fit_cost(const ppl_plan *plan, ppl_int rows, ppl_int size) {
  double n = (double)rows, k = (double)size, width = (double)plan->width;
  double search = (PPL_COST_PER_SEARCH_ROW * n + PPL_COST_PER_SEARCH_RANK * k) * k * width;
  double solve = k * k * (n + PPL_COST_PER_ROTATION_ELEMENT * k + PPL_COST_PER_ROTATION);
  return size < plan->dimension ? search + solve : solve;
}

/* Where the draws differ most from minus their gradients, which for a standard normal they equal.
 * Unlike the draws' own principal directions, these are not drowned by the well-scaled bulk. */
PPL_FUNCTION void ppl_find_subspace(ppl_matrix basis, ppl_matrix columns, ppl_matrix x,
                                    ppl_matrix g, ppl_arena arena) {
  ppl_matrix scores = ppl_new_matrix(&arena, x.rows, columns.width);
  ppl_add_row(x.values, 1, g.values, x.rows * x.width);
  for (ppl_int k = 0; k < basis.rows; k++)
    ppl_scale_row(ppl_row(basis, k), 1, ppl_row(x, k * x.rows / basis.rows), x.width);
  for (int round = 0; round < PPL_POWER_ROUNDS; round++) {
    ppl_transpose(columns, basis);
    ppl_multiply(scores, x, columns);
    ppl_cross(basis, scores, x);
    ppl_orthonormalise(basis);
  }
  ppl_transpose(columns, basis);
  ppl_add_row(x.values, -1, g.values, x.rows * x.width);
}

/* Put the eigenvectors of S into `vectors`, and the logs of its eigenvalues, shrunk by as much as
 * chance would have spread them, into `logs`. Returns whether S exists. */
PPL_FUNCTION int ppl_solve(ppl_matrix vectors, double *logs, ppl_matrix x, ppl_matrix g,
                           ppl_arena arena) {
  const ppl_int size = vectors.rows, width = vectors.width;
  ppl_matrix x_root = ppl_new_matrix(&arena, size, width);
  ppl_matrix g_root = ppl_new_matrix(&arena, size, width);
  ppl_matrix product = ppl_new_matrix(&arena, size, width);
  ppl_cross(x_root, x, x);
  ppl_cross(g_root, g, g);
  if (!ppl_factorise(x_root) || !ppl_factorise(g_root)) return 0;

  /* With g_root x_root' = U D V', S is F' F for F = D^(-1/2) V' x_root. */
  ppl_transpose(vectors, x_root);
  ppl_multiply(product, g_root, vectors);
  ppl_orthogonalise(product, logs, PPL_ROUGH_TOLERANCE);
  double spread = 0;
  for (ppl_int k = 0; k < size; k++) {
    double singular = ppl_sqrt(logs[k]);
    spread += singular;
    double *row = ppl_row(product, k);
    ppl_scale_row(row, 1 / (singular * ppl_sqrt(singular)), row, width);
  }
  ppl_multiply(vectors, product, x_root);
  ppl_orthogonalise(vectors, logs, PPL_FINE_TOLERANCE);

  /* Draws and gradients correlate perfectly for a Gaussian, and then the fit has no noise. */
  double correlation = ppl_row_dot(x.values, g.values, x.rows * width) / spread;
  double misfit = 1 - correlation * correlation, noise = PPL_NOISE_FACTOR * misfit * (double)size;
  noise = ppl_maximum(noise / (double)ppl_imaximum(x.rows - size, 1), 0);
  for (ppl_int k = 0; k < size; k++) {
    if (!(logs[k] > 0 && logs[k] < PPL_INF)) return 0;
    ppl_scale_row(ppl_row(vectors, k), 1 / ppl_sqrt(logs[k]), ppl_row(vectors, k), width);
    double raw = PPL_LIBM(log)(logs[k]);
    double trusted = ppl_sqrt(ppl_maximum(raw * raw - noise, 0));
    ppl_store(logs + k, ppl_copysign(trusted, raw));
  }
  return 1;
}

/* Sort the eigenpairs, those furthest from 1 first. */
PPL_INLINE void ppl_sort_eigenpairs(ppl_int *order, double *logs, ppl_int size) {
  for (ppl_int k = 0, j; k < size; k++) {
    double value = logs[k];
    for (j = k; j > 0 && ppl_abs(logs[j - 1]) < ppl_abs(value); j--)
      ppl_store(logs + j, logs[j - 1]), ppl_istore(order + j, order[j - 1]);
    ppl_store(logs + j, value), ppl_istore(order + j, k);
  }
}

/* How many of the sorted eigenpairs to correct. The widest direction left sets a trajectory's
 * time, the narrow ones set the step size, and each one corrected makes a step dearer. */
PPL_INLINE ppl_int ppl_choose_rank(const ppl_plan *plan, const double *logs, ppl_int size) {
  while (size && ppl_abs(logs[size - 1]) < PPL_LEAST_LOG_EIGENVALUE) size--;
  if (plan->metric == PPL_METRIC_DENSE) return size;
  double widest = 1, stiffness = (double)plan->dimension, least_cost = PPL_INF;
  ppl_int best = 0;
  for (ppl_int rank = size; rank >= 0; rank--) {
    if (rank < size) {
      double variance = PPL_LIBM(exp)(logs[rank]);
      widest = ppl_maximum(widest, variance);
      stiffness += 1 / (variance * variance) - 1;
    }
    double cost = ppl_sqrt(widest * ppl_sqrt(stiffness));
    cost *= plan->gradient_cost + ppl_stretch_cost(plan, rank);
    if (cost < least_cost) least_cost = cost, best = rank;
  }
  return best;
}

/* Fit B within a subspace of `size` dimensions, leaving it the identity where the fit fails. */
PPL_FUNCTION void ppl_fit_correction(ppl_chain *chain, ppl_matrix x, ppl_matrix g, ppl_int size,
                                     ppl_arena arena) {
  const ppl_plan *plan = &chain->plan;
  const ppl_int width = plan->width;
  const int is_whole = size == plan->dimension;
  ppl_matrix basis = ppl_new_matrix(&arena, size, width);
  if (!is_whole) {
    ppl_matrix columns = ppl_new_matrix(&arena, plan->dimension, ppl_padded(size));
    ppl_find_subspace(basis, columns, x, g, arena);
    ppl_matrix x_within = ppl_new_matrix(&arena, x.rows, columns.width);
    ppl_matrix g_within = ppl_new_matrix(&arena, x.rows, columns.width);
    ppl_multiply(x_within, x, columns);
    ppl_multiply(g_within, g, columns);
    x = x_within, g = g_within;
  }
  ppl_matrix vectors = ppl_new_matrix(&arena, size, x.width);
  double *logs = ppl_new_matrix(&arena, 1, size).values;
  ppl_int *order = (ppl_int *)ppl_new_matrix(&arena, 1, size).values;
  if (!ppl_solve(vectors, logs, x, g, arena)) return;
  ppl_sort_eigenpairs(order, logs, size);
  ppl_int rank = ppl_choose_rank(plan, logs, size);

  ppl_matrix directions = {chain->vectors.directions, rank, width};
  for (ppl_int k = 0; k < rank; k++) {
    ppl_matrix direction = {ppl_row(directions, k), 1, width};
    if (is_whole) ppl_scale_row(direction.values, 1, ppl_row(vectors, order[k]), width);
    else ppl_multiply_strided(direction, ppl_row(vectors, order[k]), 0, 1, basis);
    ppl_store(chain->vectors.stretches + k, PPL_LIBM(exp)(0.5 * logs[k]) - 1);
  }
  chain->state.rank = rank;
  chain->state.is_dense =
      plan->max_rank >= width && ppl_dense_cost(plan) < ppl_low_rank_cost(plan, rank);
  if (!chain->state.is_dense) return;

  ppl_matrix plain = ppl_new_matrix(&arena, rank, width), stretched = {basis.values, rank, width};
  for (ppl_int k = 0; k < rank; k++) {
    ppl_scale_row(ppl_row(plain, k), 1, ppl_row(directions, k), width);
    ppl_scale_row(ppl_row(stretched, k), chain->vectors.stretches[k], ppl_row(plain, k), width);
  }
  directions.rows = width;
  ppl_cross(directions, plain, stretched);
  for (ppl_int i = 0; i < plan->dimension; i++)
    ppl_store(ppl_row(directions, i) + i, ppl_row(directions, i)[i] + 1);
}

#endif
