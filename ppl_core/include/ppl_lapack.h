/* Large matrices, by the BLAS and LAPACK routines that each call site lists; see ops/linalg.py.
 *
 * Fortran reads a matrix in C order as its transpose, so our lower triangle is its upper one.
 */
#ifndef PPL_LAPACK_H
#define PPL_LAPACK_H

#include "ppl_linalg.h"

typedef const char *ppl_flag;
typedef const int *ppl_length;
typedef const double *ppl_given;
typedef void ppl_dgemm(ppl_flag, ppl_flag, ppl_length, ppl_length, ppl_length, ppl_given, ppl_given,
                       ppl_length, ppl_given, ppl_length, ppl_given, double *, ppl_length);
typedef void ppl_dtrsm_or_dtrmm(ppl_flag, ppl_flag, ppl_flag, ppl_flag, ppl_length, ppl_length,
                                ppl_given, ppl_given, ppl_length, double *, ppl_length);
typedef void ppl_dpotrf(ppl_flag, ppl_length, double *, ppl_length, int *);
typedef void ppl_dgetrf(ppl_length, ppl_length, double *, ppl_length, int *, int *);
typedef void ppl_dgetrs(ppl_flag, ppl_length, ppl_length, ppl_given, ppl_length, ppl_length,
                        double *, ppl_length, int *);
typedef void ppl_dsyevd(ppl_flag, ppl_flag, ppl_length, double *, ppl_length, double *, double *,
                        ppl_length, int *, ppl_length, int *);

#define PPL_LENGTH(n) (&(int){(int)(n)})
#define PPL_NUMBER(x) (&(double){x})
#define PPL_NOT_FIXED int fixed __attribute__((unused))

PPL_FUNCTION void ppl_copy_lower(double *restrict out, const double *restrict a, ppl_int n) {
  PPL_EACH(i, 0, n) {
    ppl_copy(out + i * n, a + i * n, i + 1);
    PPL_EACH(j, i + 1, n) out[i * n + j] = 0;
  }
}

PPL_FUNCTION void ppl_transpose(double *restrict out, const double *restrict a, ppl_int rows,
                                ppl_int columns) {
  for (ppl_int first = 0; first < rows; first += 8) /* a cache line of `out` at a time */
    PPL_EACH(j, 0, columns) PPL_EACH(i, first, ppl_iminimum(first + 8, rows))
      out[j * rows + i] = a[i * columns + j];
}

/* dtrsm or dtrmm with our lower triangle, on a matrix b that we see as n by `columns`. */
PPL_FUNCTION void ppl_by_triangle(void *routine, ppl_flag side, ppl_flag transpose, const double *l,
                                  double *b, ppl_int n, ppl_int columns) {
  ((ppl_dtrsm_or_dtrmm *)routine)(side, "U", transpose, "N", PPL_LENGTH(columns), PPL_LENGTH(n),
                                  PPL_NUMBER(1), l, PPL_LENGTH(n), b, PPL_LENGTH(columns));
}

PPL_FUNCTION int ppl_cholesky_large(double *out, const double *a, PPL_RESOURCES, PPL_NOT_FIXED,
                                    ppl_int count, ppl_int n) {
  for (; count--; out += n * n, a += n * n) {
    int failed;
    ppl_copy_lower(out, a, n);
    ((ppl_dpotrf *)routines[0])("U", PPL_LENGTH(n), out, PPL_LENGTH(n), &failed);
    PPL_EACH(i, 0, n) failed |= !ppl_is_pivot(out[i * n + i]);
    if (failed) ppl_fill(out, PPL_NAN, n * n);
  }
  return PPL_OK;
}

PPL_FUNCTION int ppl_cholesky_adjoint_large(double *out, const double *l, const double *g,
                                            PPL_RESOURCES, PPL_NOT_FIXED, ppl_int count,
                                            ppl_int n) {
  for (; count--; out += n * n, l += n * n, g += n * n) {
    ppl_copy_lower(out, g, n);
    ppl_by_triangle(routines[0], "R", "T", l, out, n, n);
    PPL_EACH(i, 0, n) PPL_EACH(j, 0, i) out[j * n + i] = out[i * n + j];
    ppl_by_triangle(routines[1], "L", "N", l, out, n, n);
    ppl_by_triangle(routines[1], "R", "T", l, out, n, n);
    PPL_EACH(i, 0, n) {
      out[i * n + i] *= 0.5;
      PPL_EACH(j, i + 1, n) out[i * n + j] = 0;
    }
  }
  return PPL_OK;
}

PPL_FUNCTION int ppl_solve_lower_large(double *x, const double *l, const double *b, PPL_RESOURCES,
                                       int transposed, int single __attribute__((unused)),
                                       PPL_NOT_FIXED, ppl_int count, ppl_int n, ppl_int columns) {
  for (; count--; x += n * columns, l += n * n, b += n * columns) {
    ppl_copy(x, b, n * columns);
    if (!ppl_invert_diagonal(scratch, l, n)) ppl_fill(x, PPL_NAN, n * columns);
    else ppl_by_triangle(routines[0], "R", transposed ? "T" : "N", l, x, n, columns);
  }
  return PPL_OK;
}

/* Factor a copy of `a` in `lu`, with the pivots behind it. Returns whether it is singular. */
PPL_INLINE int ppl_factor_lu(double *lu, const double *a, ppl_int n, void *routine) {
  int singular;
  ppl_copy(lu, a, n * n);
  ((ppl_dgetrf *)routine)(PPL_LENGTH(n), PPL_LENGTH(n), lu, PPL_LENGTH(n), (int *)(lu + n * n),
                          &singular);
  return singular;
}

PPL_FUNCTION int ppl_solve_large(double *x, const double *a, const double *b, PPL_RESOURCES,
                                 PPL_NOT_FIXED, ppl_int count, ppl_int n, ppl_int columns) {
  double *sides = scratch + n * (n + 1);
  for (; count--; x += n * columns, a += n * n, b += n * columns) {
    int failed = ppl_factor_lu(scratch, a, n, routines[0]);
    if (failed) {
      ppl_fill(x, PPL_NAN, n * columns);
      continue;
    }
    ppl_transpose(sides, b, n, columns);
    ((ppl_dgetrs *)routines[1])("T", PPL_LENGTH(n), PPL_LENGTH(columns), scratch, PPL_LENGTH(n),
                                (int *)(scratch + n * n), sides, PPL_LENGTH(n), &failed);
    ppl_transpose(x, sides, columns, n);
  }
  return PPL_OK;
}

PPL_FUNCTION int ppl_slogdet_large(double *out, const double *a, PPL_RESOURCES, PPL_NOT_FIXED,
                                   ppl_int count, ppl_int n) {
  for (; count--; out += 2, a += n * n) {
    int sign = !ppl_factor_lu(scratch, a, n, routines[0]);
    PPL_EACH(i, 0, n) if (((int *)(scratch + n * n))[i] != i + 1) sign = -sign;
    ppl_signed_log_product(out, sign, scratch, n);
  }
  return PPL_OK;
}

PPL_FUNCTION void ppl_multiply(void *routine, double *out, const double *a, const double *b,
                               int transpose_a, int transpose_b, ppl_int rows, ppl_int depth,
                               ppl_int columns) {
  if (!depth) {
    ppl_fill(out, 0, rows * columns);
    return;
  }
  ((ppl_dgemm *)routine)(transpose_b ? "T" : "N", transpose_a ? "T" : "N", PPL_LENGTH(columns),
                         PPL_LENGTH(rows), PPL_LENGTH(depth), PPL_NUMBER(1), b,
                         PPL_LENGTH(transpose_b ? depth : columns), a,
                         PPL_LENGTH(transpose_a ? rows : depth), PPL_NUMBER(0), out,
                         PPL_LENGTH(columns));
}

/* Three leading axes, each with its length and the matrices by which it moves a and b. */
PPL_FUNCTION int ppl_gemm(double *out, const double *a, const double *b, PPL_RESOURCES,
                          int transpose_a, int transpose_b, ppl_int rows, ppl_int depth,
                          ppl_int columns, ppl_int n0, ppl_int a0, ppl_int b0, ppl_int n1,
                          ppl_int a1, ppl_int b1, ppl_int n2, ppl_int a2, ppl_int b2) {
  PPL_EACH(i, 0, n0) PPL_EACH(j, 0, n1) PPL_EACH(k, 0, n2) {
    ppl_multiply(routines[0], out, a + (i * a0 + j * a1 + k * a2) * rows * depth,
                 b + (i * b0 + j * b1 + k * b2) * depth * columns, transpose_a, transpose_b, rows,
                 depth, columns);
    out += rows * columns;
  }
  return PPL_OK;
}

PPL_FUNCTION void ppl_multiply_large(double *out, const double *a, const double *b, ppl_int n,
                                     void *const *routines) {
  ppl_multiply(routines[0], out, a, b, 0, 0, n, n, n);
}

PPL_FUNCTION int ppl_expm_large(double *out, const double *a, PPL_RESOURCES, PPL_NOT_FIXED,
                                ppl_int count, ppl_int n) {
  for (; count--; out += n * n, a += n * n)
    ppl_exponential(out, a, scratch, routines, n, ppl_multiply_large);
  return PPL_OK;
}

/* Make positive the first element that is over half the largest in size. */
PPL_INLINE void ppl_fix_sign(double *vector, ppl_int n) {
  double largest = 0, sign = 1;
  PPL_EACH(i, 0, n) largest = ppl_maximum(largest, ppl_abs(vector[i]));
  for (ppl_int i = n - 1; i >= 0; i--)
    if (ppl_abs(vector[i]) > 0.5 * largest) sign = ppl_sign(vector[i]);
  PPL_EACH(i, 0, n) vector[i] *= sign;
}

PPL_FUNCTION int ppl_eigh(double *out, const double *a, PPL_RESOURCES, PPL_NOT_FIXED, ppl_int count,
                          ppl_int n) {
  ppl_int doubles = 2 * n * n + 6 * n + 1, integers = 5 * n + 3;
  for (; count--; out += n * (n + 1), a += n * n) {
    double *vectors = out + n;
    int failed = 0;
    ppl_copy_lower(vectors, a, n);
    PPL_EACH(i, 0, n * n) failed |= !(ppl_abs(vectors[i]) < PPL_INF);
    if (!failed)
      ((ppl_dsyevd *)routines[0])("V", "U", PPL_LENGTH(n), vectors, PPL_LENGTH(n), out, scratch,
                                  PPL_LENGTH(doubles), (int *)(scratch + doubles),
                                  PPL_LENGTH(integers), &failed);
    if (failed) ppl_fill(out, PPL_NAN, n * (n + 1));
    else PPL_EACH(i, 0, n) ppl_fix_sign(vectors + i * n, n);
  }
  return PPL_OK;
}

#endif
