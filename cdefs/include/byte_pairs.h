/* Without a dot product of bytes, x86 can still add two products of bytes in 16 bits. That is exact
 * for weights from -64 to 64, which packing finds out. A program has jobs for either outcome. */
#pragma once
#include "gemm.h"

/* Sets the s32 `flag` to whether the first `bytes` of every matrix are such weights. */
struct prove_pairs_params {
    struct ref weights, flag;
    int64_t matrices, matrix_bytes, bytes;
};

/* A job does nothing unless `flag` holds `wanted`. */
struct guard {
    struct ref flag;
    int32_t wanted;
};

struct guarded_pack_params {
    struct guard guard;
    struct pack_params job;
};

struct guarded_pack_source_params {
    struct guard guard;
    struct pack_source_params job;
};

struct guarded_gemm_params {
    struct guard guard;
    struct gemm_params job;
};
