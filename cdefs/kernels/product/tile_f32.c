#include "simd.h"

typedef vf32 vector;
#define MULTIPLY multiply_f32
#define SPLAT(address) vf32_splat(*(const f32 *)(address))
#define DOT ACCUMULATE
#define STEP(t) (t)->step
#define K_UNROLL 4
#include "kernels/product/tile_template.h"
