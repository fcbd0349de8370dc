/* Runs one phase of a generated kernel, for one call. Include it after the kernel's source. */

typedef struct {
  const ppl_kernel *kernel;
  void *const *io;
  double *work;
  ppl_int status;
} ppl_call;

/* A warp for each chunk. */
PPL_KERNEL ppl_launch(ppl_call *call, ppl_int phase) {
  if (ppl_warp() >= call->kernel->chunk_counts[phase]) return;
  int status = ppl_run_chunk(call->kernel, call->io, call->work, phase, ppl_warp());
  if (status) atomicOr((ppl_unsigned *)&call->status, (ppl_unsigned)status);
}
