#include "simd.h"

typedef vf32 vector;
#define MULTIPLY multiply_bf16
#define SPLAT(address) (vf32) vs32_splat(*(const s32 *)(address))
#define DOT(sum, a, b) ((sum) = vf32_dot_bf16(sum, a, b))
#define STEP(t) 4
#define K_UNROLL 2
#include "kernels/product/tile_template.h"
