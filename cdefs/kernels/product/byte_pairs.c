#include "include/byte_pairs.h"
#include "bytes.h"
#include "kernels/product/gemm_int8.h"

kernel_fn ISA_NAME(pack), ISA_NAME(pack_source);

KERNEL(prove_pairs, prove_pairs_params)
{
    const char *matrix = at(ctx, p->weights);
    vu8 largest = vu8_splat(128);
    for (int64_t m = 0; m < p->matrices; m++, matrix += p->matrix_bytes)
        for (int64_t i = 0; i < p->bytes; i += VBYTES)
            largest = vu8_max(largest, (vu8)vs32_load(matrix + i) + 64);
    *(s32 *)at(ctx, p->flag) = !vu8_differ(largest, vu8_splat(128));
}

INLINE int holds(const struct guard *guard, const struct context *ctx)
{
    return *(const s32 *)at(ctx, guard->flag) == guard->wanted;
}

KERNEL(guarded_pack, guarded_pack_params)
{
    if (holds(&p->guard, ctx))
        ISA_NAME(pack)(&p->job, ctx, item);
}

KERNEL(guarded_pack_source, guarded_pack_source_params)
{
    if (holds(&p->guard, ctx))
        ISA_NAME(pack_source)(&p->job, ctx, item);
}

/* Planning asks for bytes only where the instruction set has this tile. */
#ifdef vs16_dot_bytes
#define multiply_pairs ISA_NAME(multiply_pairs)
tile_fn multiply_pairs;
#else
#define multiply_pairs NULL
#endif

KERNEL(guarded_gemm_int8, guarded_gemm_params)
{
    if (holds(&p->guard, ctx))
        gemm_integers(&p->job, ctx, item, p->job.word == WORD_U8 ? multiply_pairs : multiply_int8);
}
