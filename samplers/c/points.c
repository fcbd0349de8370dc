/* A log density at many points. */
#include "ppl_abi.h"

/* Input k of point i is the sizes[k] elements at tables[k] + i * sizes[k]. An input of size 0 stays
 * as it is. A point that indexes out of range has no mass. */
PPL_EXPORT int ppl_log_densities(const ppl_kernel *kernel, void *const *io, double *work,
                                 ppl_int input_count, const ppl_int *const *tables,
                                 const ppl_int *sizes, ppl_int first, ppl_int last, double *logps,
                                 double *gradients, ppl_int dimension) {
  for (ppl_int i = first; i < last; i++) {
    for (ppl_int k = 0; k < input_count; k++)
      if (sizes[k]) __builtin_memcpy(io[k], tables[k] + i * sizes[k], 8 * sizes[k]);
    const int status = kernel->run(kernel, io, work);
    if (status & PPL_CALLBACK_FAILED) return status;
    logps[i] = status ? -__builtin_inf() : *(const double *)io[input_count];
    if (gradients) __builtin_memcpy(gradients + i * dimension, io[input_count + 1], 8 * dimension);
  }
  return PPL_OK;
}
