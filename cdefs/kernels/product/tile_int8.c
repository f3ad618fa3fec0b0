#include "simd.h"

typedef vs32 vector;
#define INTEGER
#define REQUANTIZES
#define MULTIPLY multiply_int8
#ifdef ACCUMULATE_DOT_LANE
#define SPLAT LOAD_LANE
#define DOT ACCUMULATE_DOT_LANE
#else
#define SPLAT(address) vs32_splat(*(const s32 *)(address))
#define DOT(sum, a, b) ((sum) = vs32_dot(sum, a, b))
#endif
#define STEP(t) 4
#define K_UNROLL 4
#include "kernels/product/tile_template.h"
