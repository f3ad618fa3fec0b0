#include "simd.h"

typedef vs32 lanes;
#define MULTIPLY multiply_int8
#define SPLAT(address) vs32_splat(*(const s32 *)(address))
#define DOT(sum, a, b) ((sum) = vs32_dot(sum, a, b))
#define ADD(a, b) (vs32)((vu32)(a) + (vu32)(b))
#define CLAMP(x, low, high) (x)
#define STEP(t) 4
#define K_UNROLL 2
#include "kernels/tile_template.h"
