/* References are scalar C that takes any strides and types, and shares no code with the kernels. */
#pragma once
#include "include/epilogue.h"
#include "kernel.h"

double reference_eltwise(const struct eltwise *op, double x);
double reference_binary(enum binary_algorithm algorithm, double x, double y);
/* x / y, with ties to even. */
__int128 reference_nearest_quotient(__int128 x, __int128 y);

/* Runs one value through an epilogue with no column axis, and stores it. `index` is row-major. */
void reference_finish(const struct epilogue *e, const struct context *ctx, int64_t index, double x);

/* The element of one of that epilogue's operands. */
double reference_operand(const struct epilogue *e, const struct context *ctx, int operand,
                         int64_t index);

static inline double tensor_load(const struct context *ctx, const struct tensor *t, int64_t offset)
{
    return load_scalar(t->type, at(ctx, t->at), offset);
}

static inline void tensor_store(const struct context *ctx, const struct tensor *t, int64_t offset,
                                double x)
{
    store_scalar(t->type, at(ctx, t->at), offset, x);
}

static inline int64_t tensor_offset(const struct tensor *t, int64_t index)
{
    return strided_offset(index, t->rank, t->dims, t->strides);
}

/* The element with this row-major index. */
static inline double tensor_element(const struct context *ctx, const struct tensor *t,
                                    int64_t index)
{
    return tensor_load(ctx, t, tensor_offset(t, index));
}

static inline void *tensor_address(const struct context *ctx, const struct tensor *t,
                                   int64_t offset)
{
    return (char *)at(ctx, t->at) + offset * type_size(t->type);
}
