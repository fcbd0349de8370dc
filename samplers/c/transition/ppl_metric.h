/* The mass matrix, or metric, as a change of coordinates: a whitened offset y moves the position
 * by scale * (B y). B is symmetric: the identity, stretched along `rank` orthonormal directions.
 * So the inverse mass matrix is diag(scale) B B diag(scale). */
#ifndef PPL_METRIC_H
#define PPL_METRIC_H

#include "ppl_chain.h"

/* to = base + the stretches of `from` along `count` directions, which share each pass. */
PPL_INLINE void ppl_add_stretches(const ppl_chain *chain, double *to, const double *base,
                                  const double *from, ppl_int first, const int count) {
  const ppl_int width = chain->plan.width;
  const double *rows = chain->vectors.directions + first * width;
  ppl_vd along[4] = {0};
  PPL_EACH_BLOCK(i, width) {
    const ppl_vd block = ppl_vload(from + i);
    PPL_UNROLL for (int k = 0; k < count; k++)
      along[k] = ppl_vfma(ppl_vload(rows + k * width + i), block, along[k]);
  }
  PPL_UNROLL for (int k = 0; k < count; k++)
    along[k] = ppl_vsplat(chain->vectors.stretches[first + k] * ppl_vreduce_add(along[k]));
  PPL_EACH_BLOCK(i, width) {
    ppl_vd block = ppl_vload(base + i);
    PPL_UNROLL for (int k = 0; k < count; k++)
      block = ppl_vfma(along[k], ppl_vload(rows + k * width + i), block);
    ppl_vstore(to + i, block);
  }
}

/* to = B from, for a rank above 0. The two must not overlap. */
PPL_FUNCTION void ppl_stretch(const ppl_chain *chain, double *to, const double *from) {
  const ppl_int width = chain->plan.width, dimension = chain->plan.dimension;
  const double *rows = chain->vectors.directions;
  if (!chain->state.is_dense) {
    const ppl_int rank = chain->state.rank;
    ppl_int k = 0;
    for (; k + 4 <= rank; k += 4) ppl_add_stretches(chain, to, k ? to : from, from, k, 4);
    for (; k < rank; k++) ppl_add_stretches(chain, to, k ? to : from, from, k, 1);
    return;
  }
  PPL_EACH_BLOCK(i, width) {
    ppl_vd a = ppl_vsplat(0), b = a, c = a, d = a;
    const double *column = rows + i;
    for (ppl_int j = 0; j < dimension; j += 4, column += 4 * width) {
      a = ppl_vfma(ppl_vsplat(from[j]), ppl_vload(column), a);
      b = ppl_vfma(ppl_vsplat(from[j + 1]), ppl_vload(column + width), b);
      c = ppl_vfma(ppl_vsplat(from[j + 2]), ppl_vload(column + 2 * width), c);
      d = ppl_vfma(ppl_vsplat(from[j + 3]), ppl_vload(column + 3 * width), d);
    }
    ppl_vstore(to + i, (a + b) + (c + d));
  }
}

/* to = position + scale * (B offset) */
PPL_INLINE void ppl_unwhiten(const ppl_chain *chain, double *to, const double *offset) {
  const ppl_int width = chain->plan.width;
  const double *scale = chain->vectors.scale, *position = chain->vectors.position;
  if (chain->state.rank) {
    ppl_stretch(chain, chain->vectors.scratch, offset);
    offset = chain->vectors.scratch;
  }
  PPL_EACH_BLOCK(i, width) {
    ppl_vd start = ppl_vload(position + i);
    ppl_vstore(to + i, ppl_vfma(ppl_vload(scale + i), ppl_vload(offset + i), start));
  }
}

/* force = B (scale * gradient) */
PPL_INLINE void ppl_whiten(const ppl_chain *chain, double *force, const double *gradient) {
  const ppl_int width = chain->plan.width;
  const double *scale = chain->vectors.scale;
  double *scaled = chain->state.rank ? chain->vectors.scratch : force;
  PPL_EACH_BLOCK(i, width) ppl_vstore(scaled + i, ppl_vload(scale + i) * ppl_vload(gradient + i));
  if (chain->state.rank) ppl_stretch(chain, force, scaled);
}

#endif
