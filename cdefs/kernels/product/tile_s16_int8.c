/* The tile on s16 words, for an instruction set that has a dot product of those beside its bytes'.
 */
#include "simd.h"

#ifdef vs32_dot_s16
typedef vs32 vector;
#define INTEGER
#define MULTIPLY ISA_NAME(multiply_s16)
#define SPLAT(address) vs32_splat(*(const s32 *)(address))
#define DOT(sum, a, b) ((sum) = vs32_dot_s16(sum, a, b))
#define STEP(t) 4
#define K_UNROLL 2
#include "kernels/product/tile_template.h"
#endif
