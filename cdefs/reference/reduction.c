#include "include/reduction.h"
#include "reference.h"

KERNEL(reference_reduction, reference_reduction_params)
{
    static const enum binary_algorithm steps[] = {BINARY_ADD, BINARY_MUL, BINARY_MAX, BINARY_MIN};
    static const double starts[] = {0, 1, -INFINITY, INFINITY};
    double result = starts[p->op];
    for (int64_t i = 0; i < p->length; i++) {
        double x = tensor_element(ctx, &p->src, item * p->length + i);
        if (p->op == REDUCE_MUL && x == 0 && type_is_integer(p->src.type))
            result = 0; /* even after an overflow */
        result = reference_binary(steps[p->op], result, p->power ? pow(fabs(x), p->power) : x);
    }
    reference_finish(&p->epilogue, ctx, item, result / p->divisor);
}
