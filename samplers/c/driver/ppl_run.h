/* Some chains, and what the threads that run them share. */
#ifndef PPL_RUN_H
#define PPL_RUN_H

#include "driver/ppl_record.h"

/* Added to the kernels' own statuses. */
enum { PPL_STATUS_NO_START = 256 };

/* See `BlockStep` in job.py. */
typedef struct { /* shared */
  void *step; /* from blocks.c */
  ppl_int method;
  ppl_int dimension;
  ppl_int has_frame;
  ppl_int tuning;
  ppl_kernel *calls;
  ppl_int result_count;
  ppl_int *results;
  ppl_int is_whole;
} ppl_block;

/* A change to the run-time inputs after each transition; see updates.py. */
typedef struct { /* shared */
  ppl_kernel *kernel;
  ppl_block *block; /* or none, if the kernel itself gives the targets */
  ppl_int rounds;
  ppl_int noise_size;
  ppl_int target_count;
  ppl_int *targets;
  double *memory; /* for each chain: the kernel's workspace, its io, and its own part of that */
  ppl_int chain_size;
  ppl_int *starts; /* of those after the workspace */
} ppl_update;

/* See centring.py. */
typedef struct { /* shared */
  ppl_kernel *forward;
  ppl_kernel *backward;
  ppl_int forward_work; /* the size of its workspace */
  ppl_int stride;       /* between the vectors of a chain's `coordinates` */
  double cost;          /* of both kernels */
  ppl_int *spans;
  ppl_int span_count;
  void *close_window; /* from centring.c */
} ppl_centring;

typedef struct { /* shared */
  ppl_plan *plan;
  ppl_centring *centring; /* or none */
  ppl_int coordinates_size;
  ppl_kernel *density;
  ppl_kernel *variables; /* or none, to keep the position */
  ppl_int density_work;  /* sizes of their workspaces */
  ppl_int variables_work;
  double variables_cost;
  ppl_int input_count;
  ppl_int *input_sizes;
  ppl_int output_count;
  ppl_int *output_sizes;
  void *close_window;  /* from refit.c */
  ppl_trace *traces;   /* warm-up, then draws */
  ppl_int draws;       /* a chain ends with this many, */
  ppl_int transitions; /* or after this many transitions in this run */
  ppl_int chain_count;
  double *memory;     /* of the chains, each led by its ppl_runner */
  ppl_int chain_size; /* in 8-byte elements, like all sizes */
  ppl_int thread_count;
  double *refit_work; /* a workspace for each thread, or for each chain if those are fewer */
  ppl_int refit_size;
  void *apply_updates; /* from updates.c, if there are any */
  ppl_update *updates;
  ppl_int update_count;
  double updates_cost;
  /* Python sets these while threads work. */
  ppl_int stop;    /* at the next gradient */
  ppl_int wind_up; /* at the end of each chain's transition */
  /* Threads set these. */
  ppl_int status;           /* of the first failure */
  ppl_int variables_failed; /* whether that was not the density's */
  ppl_int unfinished;
  ppl_int lock;
  ppl_int phase; /* of the kernel, that a team is at; after the last come the chains' own steps */
  ppl_int task_count;
  ppl_int tasks_unclaimed;
  ppl_int tasks_done;
} ppl_run;

/* A chain's part in a run. */
typedef struct { /* shared */
  ppl_int key_0;
  ppl_int key_1;
  ppl_int dataset; /* which of each kernel's structs has its data */
  ppl_int needs_start;
  ppl_int kept_warmup;
  ppl_int kept_draws;
  ppl_int transitions_made;
  ppl_int is_claimed;
  ppl_int is_finished;
  ppl_int found_no_start;
  ppl_int awaits_refit; /* on a GPU, a chain stops for these two */
  ppl_int awaits_room;
  ppl_int row;
  ppl_chain *chain;
  double *inputs; /* each padded to a multiple of 8 */
  double *coordinates; /* for centring */
  void **density_io;
  void **variables_io;
  double *density_work;
  double *variables_work;
} ppl_runner;

PPL_INLINE ppl_runner *ppl_runner_at(const ppl_run *run, ppl_int row) {
  return (ppl_runner *)(run->memory + row * run->chain_size);
}

PPL_INLINE int ppl_is_complete(const ppl_run *run, const ppl_chain *chain) {
  return !ppl_is_tuning(chain) && chain->state.drawn >= run->draws;
}

#endif
