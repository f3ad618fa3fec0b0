#include "simd.h"

typedef vf32 vector;
#define MULTIPLY multiply_f32
#ifdef ACCUMULATE_LANE
#define SPLAT(address) (vf32) LOAD_LANE(address)
#define DOT ACCUMULATE_LANE
#else
#define SPLAT(address) vf32_splat(*(const f32 *)(address))
#define DOT ACCUMULATE
#endif
#define STEP(t) (t)->step
#define K_UNROLL 4
#include "kernels/product/tile_template.h"
