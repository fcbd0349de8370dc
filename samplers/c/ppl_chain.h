/* The data of one chain.
 *
 * The sampler's headers are written over lanes, with no library and no allocation. Vectors
 * are padded with zeros to `width`. Where a lane is a thread, each has its own copy of the
 * ppl_chain struct and they share its vectors, so scalars go into those by ppl_store. There the
 * text is compiled as C++.
 *
 * Python reads the structs marked "shared" from this text: every field is 8 bytes, one to a line.
 */
#ifndef PPL_CHAIN_H
#define PPL_CHAIN_H

#include "ppl_constants.h"
#include "ppl_lanes.h"

#define PPL_EACH_BLOCK(i, size) PPL_ROLLED for (ppl_int i = 0; i < (size); i += PPL_LANES)

enum { PPL_MAX_DEPTH = 20, PPL_MAX_POINTS = 64 };
enum { PPL_METRIC_AUTO, PPL_METRIC_DIAG, PPL_METRIC_LOW_RANK, PPL_METRIC_DENSE };
enum { PPL_NO_NEW_START, PPL_START_NEAR_ORIGIN, PPL_START_AT_POSITION };

/* What all chains of a job have in common. */
typedef struct { /* shared */
  ppl_int dimension;
  ppl_int width;     /* a multiple of the lanes and of 4 */
  ppl_int max_steps; /* of plain HMC; 0 for NUTS */
  ppl_int max_depth;
  ppl_int early_max_depth;
  ppl_int is_textbook;
  ppl_int adapts_path; /* by strides and by halving steps */
  double path_length;
  double max_energy_error;
  double target_accept;
  double first_step_size;
  ppl_int adapts_step_size;
  ppl_int longest_warmup;
  ppl_int ends_warmup_early;
  ppl_int metric;
  ppl_int max_rank;
  ppl_int window_capacity;
  ppl_int window_room; /* the rows of it that warm-up is long enough to fill */
  double gradient_cost;
  ppl_int start_tries;
  ppl_int trials; /* the starts that a chain compares */
  ppl_int changes_density; /* between transitions, so that no earlier point can be returned to */
} ppl_plan;

/* The scalars that last from one transition to the next. */
typedef struct { /* shared */
  ppl_int tuned;
  ppl_int drawn;
  ppl_int warmup_length;
  ppl_int divergences;
  ppl_int exits; /* those divergences that ended where the density is 0, or not a number */
  ppl_int gradients;
  double step_size;          /* for each gradient; no transition's is larger */
  ppl_int step_size_updates; /* how many transitions it rests on */
  double stride_time;        /* the mean, from a point to the next; 0 if that is a leapfrog step */
  double older_stride_time;  /* in the window before */
  ppl_int repeats;           /* trajectories in one transition */
  ppl_int rank;              /* of the metric's correction; 0 if it is diagonal */
  ppl_int is_dense;          /* whether `directions` holds that correction as a whole matrix */
  ppl_int starts;            /* made so far */
  ppl_int next_start;        /* where to start again before the next transition, if at all */
  ppl_int last_start;        /* `tuned` when it last did */
  double trial_logp;
  double origin_logp;        /* -inf unless it and its gradient are finite */
  double reach;              /* the share of `jitter` within which the chain starts */
  ppl_int last_transient;    /* the latest transition that was still far from the typical set */
  ppl_int jumps;             /* transitions of this window that crossed a jump in the density */
  ppl_int walls;             /* and those that ended where it is 0 */
  ppl_int window_start;
  ppl_int window_end;        /* 0 once the metric is final */
  ppl_int window_thinning;   /* one draw in so many is stored */
  ppl_int window_rows;       /* stored, from this window and the one before */
  ppl_int window_older_rows; /* those from the one before */
  ppl_int gradients_before_window;
} ppl_state;

typedef struct { /* shared */
  /* These last from one transition to the next. */
  double *position;
  double *trial_position; /* where the first start led, while a second is tried */
  double *last_exit; /* in the model's coordinates */
  double *momentum; /* whitened, as it was at `position` */
  double *scale;
  double *directions; /* `rank` rows, or `width` if dense */
  double *stretches;  /* the factor along each direction, less 1 */
  double *window_positions;
  double *window_gradients;
  double *window_logps;
  /* The chain asks for the log density and its gradient at `query`. */
  double *query;
  double *logp;
  double *gradient;
  /* A start is uniform within `reach` times `jitter` of `origin`. */
  double *origin;
  double *jitter;
  double *exit; /* of this transition, if it has one */
  double *scratch;
  double *points;
} ppl_vectors;

/* A run of consecutive points of the trajectory, by slot, in the order that they were made. */
typedef struct {
  int first, last;
  int choice;        /* its candidate for the draw */
  double weight;     /* the sum of exp(-energy error) */
  ppl_unsigned held; /* slots that it, or a span before it, still needs */
} ppl_span;

/* Steps of one size, on the way from one point to another. */
typedef struct {
  int from, to;
  int stage;
  ppl_int gradients_left;
  double step_size; /* negative if backwards in time */
  double logp, slope, drift; /* where the latest drift began, if jumps are looked for */
  double jump;
} ppl_pass;

/* The search for steps that lead to the newest point. */
typedef struct {
  int halvings;
  int is_checking, checked; /* whether, and after how many halvings, the way back is being tried */
  int is_reversible;
  double coarser_error; /* of the pass before */
  double jump;
} ppl_leaf;

/* What warm-up allows a transition. */
typedef struct {
  int depth;
  int may_halve;
  double least_time; /* shorter spans are not tested for turns */
} ppl_limits;

/* One transition in progress, and then its outcome. */
typedef struct {
  ppl_limits limits;
  double step_size;
  int stages, most_halvings, looks_for_jumps;
  ppl_int leaf_steps; /* gradients from one point to the next, before any halving */
  ppl_pass pass;
  ppl_leaf leaf;
  int depth, depth_limit, is_forward;
  ppl_int effort, subtree_effort, effort_limit; /* count leaves, each doubled by every halving */
  int untested_levels; /* joins below this level make spans shorter than `least_time` */
  ppl_int leaves; /* in the subtree being built */
  int previous, newest, ends[2], choice;
  double weight;
  ppl_unsigned held;
  ppl_int steps, proposals; /* gradients and points made in the transition */
  double first_energy, worst_error, acceptance_sum, rejection_sum;
  double jumps[2]; /* in warm-up, those of the log density on the way to each end, summed */
  int repeats_left, has_diverged; /* the latter in any trajectory of the transition */
  int diverged, reached_limit, has_jumped, has_moved, has_exited;
  ppl_int length, longest; /* of this trajectory and of any, in steps before halving */
  ppl_span pending[PPL_MAX_DEPTH]; /* by level: a span of 2^level points that awaits its sibling */
  double logps[PPL_MAX_POINTS], energies[PPL_MAX_POINTS];
  ppl_int indices[PPL_MAX_POINTS]; /* in steps from the start */
} ppl_tree;

typedef struct {
  ppl_unsigned key[2], counter;
} ppl_random;

typedef struct {
  ppl_state state;
  ppl_vectors vectors;
  ppl_plan plan;
  ppl_random random;
  int awaits_step; /* whether `query` is part of a trajectory, or where one will begin */
  int was_tuning; /* in the transition just made */
  ppl_int starts_tried; /* 0 while the origin itself is looked at */
  double reach;         /* as in the state, but narrowed by the starts tried so far */
  int is_mirrored;      /* whether `query` is opposite the start being tried, across the origin */
  ppl_tree tree;
} ppl_chain;

PPL_INLINE int ppl_is_tuning(const ppl_chain *chain) {
  return chain->state.tuned < chain->state.warmup_length;
}

/* Transitions since the chain last started. */
PPL_INLINE ppl_int ppl_since_start(const ppl_state *state) {
  return state->tuned - state->last_start;
}

/* Transitions since the chain's transient. */
PPL_INLINE ppl_int ppl_age(const ppl_state *state) { return state->tuned - state->last_transient; }

/* A point of the trajectory is four vectors in one slot. The first three are whitened, and the
 * offset is from where the transition began. The last is kept in warm-up only. */
enum { PPL_OFFSET, PPL_MOMENTUM, PPL_FORCE, PPL_GRADIENT, PPL_POINT_VECTORS };

PPL_INLINE double *ppl_point(const ppl_chain *chain, int slot, int part) {
  return chain->vectors.points + (slot * PPL_POINT_VECTORS + part) * chain->plan.width;
}

/* Each level of the tree holds at most three points, and the way back to a point takes one. */
PPL_INLINE ppl_int ppl_slot_count(const ppl_plan *plan) { return 3 * plan->max_depth + 3; }

PPL_INLINE void ppl_copy(double *to, const double *from, ppl_int size) {
  PPL_EACH_BLOCK(i, size) {
    ppl_vd block = ppl_vload(from + i);
    ppl_vstore(to + i, block);
  }
}

PPL_INLINE double ppl_dot(const double *a, const double *b, ppl_int size) {
  ppl_vd even = ppl_vsplat(0), odd = even;
  ppl_int i = 0;
  for (; i + PPL_LANES < size; i += 2 * PPL_LANES) {
    even = ppl_vfma(ppl_vload(a + i), ppl_vload(b + i), even);
    odd = ppl_vfma(ppl_vload(a + i + PPL_LANES), ppl_vload(b + i + PPL_LANES), odd);
  }
  if (i < size) even = ppl_vfma(ppl_vload(a + i), ppl_vload(b + i), even);
  return ppl_vreduce_add(even + odd);
}

/* to = base + factor * v */
PPL_INLINE void ppl_add_multiple(double *to, const double *base, double factor, const double *v,
                                 ppl_int size) {
  PPL_EACH_BLOCK(i, size)
    ppl_vstore(to + i, ppl_vfma(ppl_vsplat(factor), ppl_vload(v + i), ppl_vload(base + i)));
}

#endif
