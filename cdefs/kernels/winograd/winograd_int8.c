/* Integer Winograd multiplies s16, with the best tile that the instruction set has for that. */
#include "kernels/winograd/winograd.h"

#ifdef vs32_dot_s16
#define multiply_s16 ISA_NAME(multiply_s16)
#else
#undef multiply_int8
#define multiply_s16 BASE_NAME(multiply_int8)
#endif
tile_fn multiply_s16;

KERNEL(winograd_int8, winograd_params)
{
    winograd_run(p, ctx, item, multiply_s16);
}
