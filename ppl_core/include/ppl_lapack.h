/* Large matrices, by the BLAS and LAPACK routines that each call site lists; see ops/linalg.py.
 *
 * Fortran reads a matrix in C order as its transpose, so our lower triangle is its upper one.
 */
#ifndef PPL_LAPACK_H
#define PPL_LAPACK_H

#include "ppl_linalg.h"

/* SciPy may be built with integers of 32 or of 64 bits, and one kernel serves both. With the low
 * half first, a routine of 32 bits reads a length rightly, and reports rightly in a status of 0. */
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
typedef ppl_int ppl_fortran_int;
#else
typedef int ppl_fortran_int;
#endif

typedef const char *ppl_flag;
typedef const ppl_fortran_int *ppl_length;
typedef ppl_fortran_int *ppl_status;
typedef void *ppl_integers; /* of the routine's own width, with room for 64 bits each */
typedef const double *ppl_given;
typedef void ppl_dgemm(ppl_flag, ppl_flag, ppl_length, ppl_length, ppl_length, ppl_given, ppl_given,
                       ppl_length, ppl_given, ppl_length, ppl_given, double *, ppl_length);
typedef void ppl_dtrsm(ppl_flag, ppl_flag, ppl_flag, ppl_flag, ppl_length, ppl_length, ppl_given,
                       ppl_given, ppl_length, double *, ppl_length);
typedef void ppl_dpotrf(ppl_flag, ppl_length, double *, ppl_length, ppl_status);
typedef void ppl_dgetrf(ppl_length, ppl_length, double *, ppl_length, ppl_integers, ppl_status);
typedef void ppl_dgetrs(ppl_flag, ppl_length, ppl_length, ppl_given, ppl_length, ppl_integers,
                        double *, ppl_length, ppl_status);
typedef void ppl_dsyevd(ppl_flag, ppl_flag, ppl_length, double *, ppl_length, double *, double *,
                        ppl_length, ppl_integers, ppl_length, ppl_status);
typedef void ppl_dgesdd(ppl_flag, ppl_length, ppl_length, double *, ppl_length, double *, double *,
                        ppl_length, double *, ppl_length, double *, ppl_length, ppl_integers,
                        ppl_status);

/* A fork closes the gate and waits for the calls under way; see blas_threads.py. */
typedef struct {
  ppl_int calls, is_closed;
} ppl_gate;

typedef struct {
  void *function;
  ppl_gate *gate;
} ppl_routine;

PPL_INLINE void ppl_leave(const ppl_routine *routine) {
  __atomic_sub_fetch(&routine->gate->calls, 1, __ATOMIC_SEQ_CST);
}

PPL_INLINE void *ppl_enter(const ppl_routine *routine) {
  for (ppl_gate *gate = routine->gate;;) {
    __atomic_add_fetch(&gate->calls, 1, __ATOMIC_SEQ_CST);
    if (!__atomic_load_n(&gate->is_closed, __ATOMIC_SEQ_CST)) return routine->function;
    ppl_leave(routine);
    while (__atomic_load_n(&gate->is_closed, __ATOMIC_RELAXED)) {}
  }
}

#define PPL_CALL(name, routine, ...) \
  (((ppl_##name *)ppl_enter(routine))(__VA_ARGS__), ppl_leave(routine))
#define PPL_LENGTH(n) (&(ppl_fortran_int){(ppl_fortran_int)(n)})
#define PPL_NOT_FIXED int fixed __attribute__((unused))

PPL_FUNCTION void ppl_copy_lower(double *restrict out, const double *restrict a, ppl_int n) {
  PPL_EACH(i, 0, n) {
    ppl_copy(out + i * n, a + i * n, i + 1);
    ppl_fill(out + i * n + i + 1, 0, n - i - 1);
  }
}

PPL_FUNCTION void ppl_transpose(double *restrict out, const double *restrict a, ppl_int rows,
                                ppl_int columns) {
  for (ppl_int first = 0; first < rows; first += 8) /* a cache line of `out` at a time */
    PPL_EACH(j, 0, columns) PPL_EACH(i, first, ppl_iminimum(first + 8, rows))
      out[j * rows + i] = a[i * columns + j];
}

/* out = keep * out + factor * a b, on parts of matrices whose rows are `stride` apart. */
PPL_FUNCTION void ppl_add_product(void *dgemm, double *out, ppl_int out_stride, double keep,
                                  double factor, const double *a, ppl_int a_stride, int transpose_a,
                                  const double *b, ppl_int b_stride, int transpose_b, ppl_int rows,
                                  ppl_int depth, ppl_int columns) {
  PPL_CALL(dgemm, dgemm, transpose_b ? "T" : "N", transpose_a ? "T" : "N", PPL_LENGTH(columns),
           PPL_LENGTH(rows), PPL_LENGTH(depth), &factor, b, PPL_LENGTH(b_stride), a,
           PPL_LENGTH(a_stride), &keep, out, PPL_LENGTH(out_stride));
}

/* Solve in place with a lower triangle or its transpose, which stands on the left of b or not. */
PPL_FUNCTION void ppl_divide(void *dtrsm, double *b, ppl_int b_stride, const double *l,
                             ppl_int l_stride, int on_left, int transposed, ppl_int rows,
                             ppl_int columns) {
  PPL_CALL(dtrsm, dtrsm, on_left ? "R" : "L", "U", transposed ? "T" : "N", "N", PPL_LENGTH(columns),
           PPL_LENGTH(rows), &(double){1}, l, PPL_LENGTH(l_stride), b, PPL_LENGTH(b_stride));
}

PPL_FUNCTION int ppl_cholesky_large(double *out, const double *a, PPL_RESOURCES, PPL_NOT_FIXED,
                                    ppl_int count, ppl_int n) {
  for (; count--; out += n * n, a += n * n) {
    ppl_fortran_int failed = 0;
    ppl_copy_lower(out, a, n);
    PPL_WITHOUT_SUBNORMALS(
        PPL_CALL(dpotrf, routines[0], "U", PPL_LENGTH(n), out, PPL_LENGTH(n), &failed));
    PPL_EACH(i, 0, n) failed |= !ppl_is_pivot(out[i * n + i]);
    if (failed) ppl_fill(out, PPL_NAN, n * n);
  }
  return PPL_OK;
}

/* The recurrence of ppl_cholesky_adjoint, a block of columns at a time. Pointers are to the block
 * on the diagonal, of order m; `below` rows follow it, whose part of S is done and symmetric. */
PPL_FUNCTION void ppl_adjoint_block(double *s, const double *l, const double *g, PPL_RESOURCES,
                                    ppl_int n, ppl_int m, ppl_int below) {
  double *small_l = scratch, *small_g = small_l + m * m, *small_s = small_g + m * m;
  PPL_EACH(i, 0, m) ppl_copy(small_l + i * m, l + i * n, m);
  PPL_EACH(i, 0, m) ppl_copy(small_g + i * m, g + i * n, m);
  if (below) {
    double *panel = s + m * n;
    const double *l_panel = l + m * n;
    PPL_EACH(i, 0, below) ppl_copy(panel + i * n, g + (m + i) * n, m);
    ppl_add_product(routines[0], panel, n, 1, -1, panel + m, n, 0, l_panel, n, 0, below, below, m);
    ppl_divide(routines[1], panel, n, l, n, 0, 0, below, m);
    ppl_add_product(routines[0], small_g, m, 1, -1, panel, n, 1, l_panel, n, 0, m, below, m);
    PPL_EACH(j, 0, m) PPL_EACH(i, 0, below) s[j * n + m + i] = panel[i * n + j];
  }
  ppl_cholesky_adjoint_any(small_s, small_l, small_g, small_s + m * m, m);
  PPL_EACH(i, 0, m) PPL_EACH(j, 0, m) s[i * n + j] = small_s[i * m + j] + small_s[j * m + i];
}

PPL_FUNCTION int ppl_cholesky_adjoint_large(double *out, const double *l, const double *g,
                                            PPL_RESOURCES, PPL_NOT_FIXED, ppl_int count, ppl_int n,
                                            ppl_int block) {
  for (; count--; out += n * n, l += n * n, g += n * n) {
    for (ppl_int end = n; end > 0; end -= block) {
      ppl_int m = ppl_iminimum(block, end), at = (end - m) * (n + 1);
      PPL_WITHOUT_SUBNORMALS(
          ppl_adjoint_block(out + at, l + at, g + at, scratch, routines, n, m, n - end));
    }
    PPL_EACH(i, 0, n) {
      out[i * n + i] *= 0.5;
      ppl_fill(out + i * n + i + 1, 0, n - i - 1);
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
    else ppl_divide(routines[0], x, columns, l, n, 1, transposed, n, columns);
  }
  return PPL_OK;
}

/* Factor a copy of `a` in `lu`, with the pivots behind it. Returns whether it is singular. */
PPL_INLINE int ppl_factor_lu(double *lu, const double *a, ppl_int n, void *routine) {
  ppl_fortran_int singular = 0;
  ppl_copy(lu, a, n * n);
  PPL_CALL(dgetrf, routine, PPL_LENGTH(n), PPL_LENGTH(n), lu, PPL_LENGTH(n), lu + n * n, &singular);
  return singular != 0;
}

PPL_FUNCTION int ppl_solve_large(double *x, const double *a, const double *b, PPL_RESOURCES,
                                 PPL_NOT_FIXED, ppl_int count, ppl_int n, ppl_int columns) {
  double *sides = scratch + n * (n + 1);
  for (; count--; x += n * columns, a += n * n, b += n * columns) {
    ppl_fortran_int failed = ppl_factor_lu(scratch, a, n, routines[0]);
    if (failed) {
      ppl_fill(x, PPL_NAN, n * columns);
      continue;
    }
    ppl_transpose(sides, b, n, columns);
    PPL_CALL(dgetrs, routines[1], "T", PPL_LENGTH(n), PPL_LENGTH(columns), scratch, PPL_LENGTH(n),
             scratch + n * n, sides, PPL_LENGTH(n), &failed);
    ppl_transpose(x, sides, columns, n);
  }
  return PPL_OK;
}

PPL_FUNCTION int ppl_slogdet_large(double *out, const double *a, PPL_RESOURCES, PPL_NOT_FIXED,
                                   ppl_int count, ppl_int n) {
  for (; count--; out += 2, a += n * n) {
    int sign = !ppl_factor_lu(scratch, a, n, routines[0]);
    const int *pivots = (const int *)(scratch + n * n);
    ppl_int width = n > 1 && !pivots[1] ? 2 : 1; /* No pivot is 0, but half a wide one is. */
    PPL_EACH(i, 0, n) if (pivots[i * width] != i + 1) sign = -sign;
    ppl_signed_log_product(out, sign, scratch, n);
  }
  return PPL_OK;
}

PPL_FUNCTION void ppl_multiply(void *routine, double *out, const double *a, const double *b,
                               int transpose_a, int transpose_b, ppl_int rows, ppl_int depth,
                               ppl_int columns) {
  if (!depth) ppl_fill(out, 0, rows * columns);
  else
    ppl_add_product(routine, out, columns, 0, 1, a, transpose_a ? rows : depth, transpose_a, b,
                    transpose_b ? depth : columns, transpose_b, rows, depth, columns);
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
    ppl_copy_lower(vectors, a, n);
    ppl_fortran_int failed = !ppl_all_finite(vectors, n * n);
    if (!failed)
      PPL_CALL(dsyevd, routines[0], "V", "U", PPL_LENGTH(n), vectors, PPL_LENGTH(n), out, scratch,
               PPL_LENGTH(doubles), scratch + doubles, PPL_LENGTH(integers), &failed);
    if (failed) ppl_fill(out, PPL_NAN, n * (n + 1));
    else PPL_EACH(i, 0, n) ppl_fix_sign(vectors + i * n, n);
  }
  return PPL_OK;
}

/* The values, and for the jobs 'A' and 'S' the transposes of U and V; see ops/factors.py.
 * Factoring the transpose would save two copies, but give other signs than NumPy's. */
PPL_FUNCTION int ppl_svd(double *out, const double *a, PPL_RESOURCES, char job, ppl_int count,
                         ppl_int m, ppl_int n, ppl_int work) {
  const ppl_int k = ppl_iminimum(m, n), some = job == 'S' ? k : 0;
  const ppl_int left = job == 'A' ? m : some, right = job == 'A' ? n : some;
  const ppl_int size = k + left * m + right * n;
  double *copy = scratch, *v = copy + m * n, *doubles = v + right * n;
  for (; count--; out += size, a += m * n) {
    ppl_fortran_int failed = !ppl_all_finite(a, m * n);
    if (!k) { /* LAPACK would leave the one factor that is not empty unset. */
      PPL_EACH(i, 0, size) out[i] = i % (m + n + 1) == 0;
      continue;
    }
    ppl_transpose(copy, a, m, n);
    if (!failed)
      PPL_CALL(dgesdd, routines[0], &job, PPL_LENGTH(m), PPL_LENGTH(n), copy, PPL_LENGTH(m), out,
               out + k, PPL_LENGTH(m), v, PPL_LENGTH(right ? right : 1), doubles,
               PPL_LENGTH(work), doubles + work, &failed);
    if (failed) ppl_fill(out, PPL_NAN, size);
    else ppl_transpose(out + k + left * m, v, n, right);
  }
  return PPL_OK;
}

PPL_FUNCTION int ppl_pinv(double *out, const double *a, const double *cutoff, PPL_RESOURCES,
                          ppl_int count, ppl_int m, ppl_int n, ppl_int work) {
  const ppl_int k = ppl_iminimum(m, n);
  double *values = scratch, *u = values + k, *v = u + k * m;
  for (; count--; out += m * n, a += m * n, cutoff++) {
    ppl_svd(values, a, v + k * n, routines, 'S', 1, m, n, work);
    ppl_fill(out, 0, m * n);
    PPL_EACH(j, 0, n) PPL_EACH(i, 0, k) if (!(values[i] <= *cutoff * values[0]))
      ppl_add_row(out + j * m, v[i * n + j] / values[i], u + i * m, m);
  }
  return PPL_OK;
}

#endif
