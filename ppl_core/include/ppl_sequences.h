/* Running sums, sorting and searching; see ops/cumulative.py and ops/ordering.py. */
#ifndef PPL_SEQUENCES_H
#define PPL_SEQUENCES_H

#include "ppl_lanes.h"

#define PPL_UNUSED __attribute__((unused))

/* The order of sorting, in which NaN comes last. */
PPL_INLINE int ppl_before(double a, double b) { return a < b || (b != b && a == a); }
PPL_INLINE int ppl_ibefore(ppl_int a, ppl_int b) { return a < b; }

#define PPL_SEQUENCE_FUNCTIONS(prefix, type)                                                       \
  /* x has the shape (outer, length, inner); `last` says that inner is 1. */                       \
  PPL_INLINE int prefix##cumsum(type *restrict out, const type *restrict x,                        \
                                double *scratch PPL_UNUSED, void *const *routines PPL_UNUSED,      \
                                const int reverse, const int last, ppl_int outer, ppl_int length,  \
                                ppl_int inner) {                                                   \
    if (last) inner = 1;                                                                           \
    ppl_int step = reverse ? -inner : inner;                                                       \
    for (; outer--; out += length * inner, x += length * inner) {                                  \
      ppl_int at = reverse ? (length - 1) * inner : 0;                                             \
      type total = x[at];                                                                          \
      for (ppl_int i = 0; i < inner; i++) out[at + i] = x[at + i];                                 \
      for (ppl_int left = length - 1; left--;) {                                                   \
        at += step;                                                                                \
        if (last) out[at] = total += x[at];                                                        \
        else for (ppl_int i = at; i < at + inner; i++) out[i] = out[i - step] + x[i];              \
      }                                                                                            \
    }                                                                                              \
    return PPL_OK;                                                                                 \
  }                                                                                                \
                                                                                                   \
  /* A stable merge sort of each row's positions, bottom up. */                                    \
  PPL_FUNCTION int prefix##argsort(ppl_int *out, const type *x, double *scratch,                   \
                                   void *const *routines PPL_UNUSED, ppl_int rows, ppl_int n) {    \
    for (; rows--; out += n, x += n) {                                                             \
      for (ppl_int i = 0; i < n; i++) out[i] = i;                                                  \
      for (ppl_int run = 1; run < n; run *= 2) {                                                   \
        for (ppl_int start = 0; start + run < n; start += 2 * run) {                               \
          ppl_int left = 0, right = start + run, end = ppl_iminimum(right + run, n);               \
          for (ppl_int i = 0; i < run; i++) scratch[i] = (double)out[start + i];                   \
          for (ppl_int at = start; left < run; at++) {                                             \
            ppl_int held = (ppl_int)scratch[left];                                                 \
            if (right < end && prefix##before(x[out[right]], x[held])) out[at] = out[right++];     \
            else out[at] = held, left++;                                                           \
          }                                                                                        \
        }                                                                                          \
      }                                                                                            \
    }                                                                                              \
    return PPL_OK;                                                                                 \
  }                                                                                                \
                                                                                                   \
  /* Each table has n entries and its own `count` values to look for. */                           \
  PPL_FUNCTION int prefix##search(ppl_int *out, const type *table, const type *values,             \
                                  double *scratch PPL_UNUSED, void *const *routines PPL_UNUSED,    \
                                  int right, ppl_int tables, ppl_int n, ppl_int count) {           \
    for (; tables--; out += count, table += n, values += count) {                                  \
      for (ppl_int i = 0; i < count; i++) {                                                        \
        ppl_int low = 0, high = n;                                                                 \
        while (low < high) {                                                                       \
          ppl_int middle = (low + high) / 2;                                                       \
          int passed = right ? !prefix##before(values[i], table[middle])                           \
                             : prefix##before(table[middle], values[i]);                           \
          if (passed) low = middle + 1;                                                            \
          else high = middle;                                                                      \
        }                                                                                          \
        out[i] = low;                                                                              \
      }                                                                                            \
    }                                                                                              \
    return PPL_OK;                                                                                 \
  }

PPL_SEQUENCE_FUNCTIONS(ppl_, double)
PPL_SEQUENCE_FUNCTIONS(ppl_i, ppl_int)

#endif
