/* A population of particles, and one task for all of them. Vectors are padded to `width`. */
#ifndef PPL_PARTICLES_H
#define PPL_PARTICLES_H

#include "ppl_abi.h"

enum { PPL_EVALUATE, PPL_LOCATE, PPL_MOVE, PPL_CLIMB, PPL_KEEP };

/* A normal distribution: a standard one, stretched and scaled as in ppl_metric.h. */
typedef struct { /* shared */
  double *mean;
  double *scale;
  double *inverse_scale;
  double *real_scale; /* 0 for the integers, which a trajectory leaves alone */
  double *stretch;    /* a whole matrix, or none */
  double *inverse_stretch;
  double share;
  double log_peak; /* of its density times its share, less what all components have in common */
  double step_size;
} ppl_component;

typedef struct { /* shared */
  ppl_int task;
  ppl_int count;
  ppl_int dimension;
  ppl_int reals; /* the other coordinates stand for the integers below them */
  ppl_int width;
  ppl_int has_gradient;
  ppl_kernel *source; /* the log density at beta = 0 */
  ppl_kernel *target; /* and at 1 */
  ppl_kernel *variables;
  ppl_int source_work;
  ppl_int kernel_work; /* of the target, or of the variables */
  ppl_int noise_count; /* inputs of that kernel after the position: fresh uniform numbers */
  ppl_int *noise_sizes;
  ppl_int output_count;
  ppl_int *output_sizes;
  double **outputs;
  ppl_component *components; /* a mixture for each half of the particles */
  ppl_int component_count;
  double beta;
  ppl_int steps;
  ppl_int walks; /* whether a step has a local move, */
  ppl_int jumps; /* and one to anywhere in the mixture */
  ppl_int key;
  ppl_int other_key;
  ppl_int round;
  /* A row for each particle. */
  double *positions;
  double *heights; /* the two log densities */
  double *places;  /* its likeliest component, its squared distance from that, the log mixture */
  double *rates;   /* of acceptance, for both kinds of move */
  /* For the threads. */
  double cost; /* of a particle */
  ppl_int claimed;
  ppl_int thread_count;
  ppl_int stop;
  ppl_int status;
} ppl_swarm;

#endif
