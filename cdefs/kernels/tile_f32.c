#include "simd.h"

typedef vf32 lanes;
#define MULTIPLY multiply_f32
#define SPLAT(address) vf32_splat(*(const f32 *)(address))
#define DOT ACCUMULATE
#define ADD(a, b) ((a) + (b))
#define CLAMP(x, low, high) vf32_clamp(x, vf32_splat(low), vf32_splat(high))
#define STEP(t) (t)->step
#define K_UNROLL 4
#include "kernels/tile_template.h"
