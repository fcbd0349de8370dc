/* How a caller runs a generated kernel. No system header is needed. */
#ifndef PPL_ABI_H
#define PPL_ABI_H

/* GCC cannot align the stack for AVX on Windows, yet assumes that it did (its bug 54412). */
#if defined(_WIN64) && defined(__AVX__) && !defined(__clang__)
#pragma GCC target("no-avx")
#endif

/* Marks a symbol that Python may look up; all others are hidden. */
#ifdef _WIN32
#define PPL_EXPORT __declspec(dllexport)
#else
#define PPL_EXPORT __attribute__((visibility("default")))
#endif

typedef long long ppl_int;

/* What a kernel returns. A density that is not finite is a value, not a status. */
enum { PPL_OK = 0, PPL_BAD_INDEX = 1, PPL_CALLBACK_FAILED = 2 };

/* A kernel is a list of phases, each cut into chunks. Phases run in order. The chunks of one
 * phase may run in any order, on any threads, and give the same bits however they are shared out.
 *
 * io    the inputs, then the outputs: C-ordered arrays of 8-byte elements. A kernel may read, but
 *       never writes, up to 8 elements past the end of an input.
 * work  the caller's workspace, 64-byte aligned and zeroed once; one for each position in flight.
 */
typedef struct ppl_kernel ppl_kernel;
struct ppl_kernel {
  /* Every phase, on this thread. */
  int (*run)(const ppl_kernel *kernel, void *const *io, double *work);
  /* Chunks first to last - 1 of one phase. */
  int (*run_chunks)(const ppl_kernel *kernel, void *const *io, double *work, ppl_int phase,
                    ppl_int first, ppl_int last);
  const ppl_int *sizes; /* extents, strides and offsets */
  void *const *arrays;  /* staged data, read only */
  void *const *routines; /* BLAS, LAPACK and Python callbacks */
  ppl_int phase_count;
  const ppl_int *chunk_counts; /* per phase; 1 for a serial phase */
};

#endif
