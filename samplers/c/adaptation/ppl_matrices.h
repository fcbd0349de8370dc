/* The little linear algebra that fitting a metric needs. Rows are padded with zeros to `width`.
 * Unlike BLAS, it gives the same bits under any number of threads and needs no GIL. */
#ifndef PPL_MATRICES_H
#define PPL_MATRICES_H

#include "ppl_chain.h"

typedef struct {
  double *values;
  ppl_int rows, width;
} ppl_matrix;

PPL_INLINE double *ppl_row(ppl_matrix m, ppl_int row) { return m.values + row * m.width; }

PPL_FUNCTION double ppl_row_dot(const double *a, const double *b, ppl_int width) {
  return ppl_dot(a, b, width);
}

PPL_FUNCTION void ppl_scale_row(double *to, double factor, const double *from, ppl_int width) {
  PPL_EACH_BLOCK(i, width) ppl_vstore(to + i, factor * ppl_vload(from + i));
}

PPL_FUNCTION void ppl_add_row(double *to, double factor, const double *from, ppl_int width) {
  ppl_add_multiple(to, to, factor, from, width);
}

/* to = a b, with element (i, j) of a at a[i * down + j * across]. */
PPL_FUNCTION void ppl_multiply_strided(ppl_matrix to, const double *a, ppl_int down, ppl_int across,
                                       ppl_matrix b) {
  for (ppl_int row = 0; row < to.rows; row += 4) {
    ppl_int rows[4]; /* the last is repeated to make up four */
    PPL_UNROLL for (int k = 0; k < 4; k++) rows[k] = ppl_iminimum(row + k, to.rows - 1);
    PPL_EACH_BLOCK(i, to.width) {
      ppl_vd sums[4] = {0};
      for (ppl_int j = 0; j < b.rows; j++) {
        ppl_vd block = ppl_vload(ppl_row(b, j) + i);
        PPL_UNROLL for (int k = 0; k < 4; k++)
          sums[k] = ppl_vfma(ppl_vsplat(a[rows[k] * down + j * across]), block, sums[k]);
      }
      PPL_UNROLL for (int k = 0; k < 4; k++) ppl_vstore(ppl_row(to, rows[k]) + i, sums[k]);
    }
  }
}

/* to = a b */
PPL_INLINE void ppl_multiply(ppl_matrix to, ppl_matrix a, ppl_matrix b) {
  ppl_multiply_strided(to, a.values, a.width, 1, b);
}

/* to = a' b */
PPL_INLINE void ppl_cross(ppl_matrix to, ppl_matrix a, ppl_matrix b) {
  ppl_multiply_strided(to, a.values, 1, a.width, b);
}

PPL_FUNCTION void ppl_transpose(ppl_matrix to, ppl_matrix from) {
  for (ppl_int i = 0; i < to.rows; i++)
    PPL_EACH_BLOCK(j, to.width)
      ppl_vstore(ppl_row(to, i) + j,
                 ppl_vload_strided(ppl_row(from, j) + i, from.width, from.rows - j));
}

/* Replace a covariance, with a slight ridge, by the upper R with R' R equal to it.
 * Returns whether that exists. */
PPL_FUNCTION int ppl_factorise(ppl_matrix m) {
  double trace = 0;
  for (ppl_int i = 0; i < m.rows; i++) trace += ppl_row(m, i)[i];
  for (ppl_int i = 0; i < m.rows; i++) {
    double *row = ppl_row(m, i);
    ppl_store(row + i, row[i] + 1e-13 * trace);
    if (!(row[i] > 0 && row[i] < PPL_INF)) return 0;
    ppl_scale_row(row, 1 / ppl_sqrt(row[i]), row, m.width);
    for (ppl_int j = 0; j < m.rows; j++)
      if (j < i) ppl_store(row + j, 0);
      else if (j > i) ppl_add_row(ppl_row(m, j), -row[j], row, m.width);
  }
  return 1;
}

/* Gram and Schmidt's method. A row in the span of those before becomes zero. */
PPL_FUNCTION void ppl_orthonormalise(ppl_matrix m) {
  for (ppl_int i = 0; i < m.rows; i++) {
    double *row = ppl_row(m, i), before = ppl_row_dot(row, row, m.width);
    for (ppl_int j = 0; j < 2 * i; j++) { /* a second pass removes the rounding of the first */
      const double *other = ppl_row(m, j % i);
      ppl_add_row(row, -ppl_row_dot(row, other, m.width), other, m.width);
    }
    double after = ppl_row_dot(row, row, m.width);
    ppl_scale_row(row, after > 1e-26 * before ? 1 / ppl_sqrt(after) : 0, row, m.width);
  }
}

/* Rotate pairs of rows until all are orthogonal (Hestenes 1958). They are then the right singular
 * vectors times the singular values, whose squares go into `squares`. */
PPL_FUNCTION void ppl_orthogonalise(ppl_matrix m, double *squares, double tolerance) {
  for (int sweep = 0, is_done = 0;; sweep++) {
    for (ppl_int i = 0; i < m.rows; i++)
      ppl_store(squares + i, ppl_row_dot(ppl_row(m, i), ppl_row(m, i), m.width));
    if (is_done || sweep == 30) return;
    is_done = 1;
    /* Pairs with the same sum share no row, so the CPU can overlap their rotations. */
    for (ppl_int sum = 1; sum < 2 * m.rows - 2; sum++)
      for (ppl_int i = ppl_imaximum(sum - m.rows + 1, 0), j = sum - i; i < j; i++, j--) {
        double *a = ppl_row(m, i), *b = ppl_row(m, j), overlap = ppl_dot(a, b, m.width);
        if (!(overlap * overlap > tolerance * tolerance * squares[i] * squares[j])) continue;
        is_done = 0;
        double gap = 0.5 * (squares[j] - squares[i]);
        double radius = ppl_sqrt(gap * gap + overlap * overlap);
        double tangent = overlap / (gap + ppl_copysign(radius, gap));
        double cosine = 1 / ppl_sqrt(1 + tangent * tangent), sine = cosine * tangent;
        ppl_store(squares + i, squares[i] - tangent * overlap);
        ppl_store(squares + j, squares[j] + tangent * overlap);
        PPL_EACH_BLOCK(k, m.width) {
          ppl_vd x = ppl_vload(a + k), y = ppl_vload(b + k);
          ppl_vstore(a + k, cosine * x - sine * y);
          ppl_vstore(b + k, sine * x + cosine * y);
        }
      }
  }
}

#endif
