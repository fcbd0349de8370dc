/* Gathers and scatters of a table's rows, on a CPU: a vector from each row, transposed.
 *
 * A tile holds a vector for each of `width` columns, `unit` apart, with room up to a multiple of 8.
 */
#ifndef PPL_ROWS_H
#define PPL_ROWS_H

#include "ppl_lanes.h"

#define PPL_LOWER(lane, distance) (lane & distance ? PPL_LANES + lane - distance : lane)
#define PPL_UPPER(lane, distance) (lane & distance ? PPL_LANES + lane : lane + distance % PPL_LANES)
#if PPL_LANES == 1
#define PPL_BLEND(a, b, half, distance) (a)
#elif defined(__clang__)
#define PPL_BLEND(a, b, half, distance) __builtin_shufflevector(a, b, PPL_LIST(half, distance))
#else
#define PPL_BLEND(a, b, half, distance) __builtin_shuffle(a, b, (ppl_vi){PPL_LIST(half, distance)})
#endif
#define PPL_SWAP_CORNERS(v, distance)                                      \
  PPL_EACH_LANE if (distance < PPL_LANES && !(lane & distance)) {          \
    const ppl_vd a = v[lane], b = v[(lane + distance) % PPL_LANES];        \
    v[lane] = PPL_BLEND(a, b, PPL_LOWER, distance);                        \
    v[(lane + distance) % PPL_LANES] = PPL_BLEND(a, b, PPL_UPPER, distance); \
  }

PPL_INLINE void ppl_transpose_lanes(ppl_vd *v) {
  PPL_SWAP_CORNERS(v, 1) PPL_SWAP_CORNERS(v, 2) PPL_SWAP_CORNERS(v, 4)
}

PPL_FUNCTION void ppl_vgather_rows(double *tile, ppl_int unit, const double *table,
                                   const ppl_int *list, ppl_int stride, ppl_int width) {
  for (ppl_int column = 0; column < width; column += PPL_LANES) {
    ppl_vd v[PPL_LANES];
    PPL_EACH_LANE v[lane] = ppl_vload(table + list[lane] * stride + column);
    ppl_transpose_lanes(v);
    PPL_EACH_LANE ppl_vstore(tile + (column + lane) * unit, v[lane]);
  }
}

PPL_FUNCTION void ppl_vscatter_rows(const double *tile, ppl_int unit, double *table,
                                    const ppl_int *list, ppl_int stride, ppl_int width) {
  for (ppl_int column = 0; column < width; column += PPL_LANES) {
    ppl_vd v[PPL_LANES];
    PPL_EACH_LANE v[lane] = ppl_vload(tile + (column + lane) * unit);
    ppl_transpose_lanes(v);
    PPL_EACH_LANE {
      double *row = table + list[lane] * stride + column;
      ppl_vstore_first(row, ppl_vload(row) + v[lane], width - column);
    }
  }
}

#endif
