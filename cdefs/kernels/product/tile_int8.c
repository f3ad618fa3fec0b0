#include "simd.h"

typedef vs32 vector;
#define INTEGER
#define REQUANTIZES
#define MULTIPLY multiply_int8
#define SPLAT(address) vs32_splat(*(const s32 *)(address))
#define DOT(sum, a, b) ((sum) = vs32_dot(sum, a, b))
#define STEP(t) 4
#define K_UNROLL 4
#include "kernels/product/tile_template.h"
