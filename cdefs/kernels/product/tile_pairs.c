/* The tile on bytes, for the weights that include/byte_pairs.h describes. */
#include "bytes.h"

#ifdef vs16_dot_bytes
typedef vs32 vector;
#define INTEGER
#define REQUANTIZES
#define MULTIPLY ISA_NAME(multiply_pairs)
#define SPLAT(address) vs32_splat(*(const s32 *)(address))
#define DOT(sum, a, b)                                                                             \
    ((sum) = vs32_dot_s16(sum, (vs32)vs16_dot_bytes((vu8)(a), (vu8)(b)), vs32_splat(0x10001)))
#ifdef ACCUMULATE_DOT_PAIR
#undef ACCUMULATE_DOT_PAIR
#define ACCUMULATE_DOT_PAIR ACCUMULATE_BYTE_PAIRS
#endif
#define STEP(t) 4
#define K_UNROLL 2
#include "kernels/product/tile_template.h"
#endif
