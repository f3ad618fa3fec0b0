#include "reference.h"

double reference_eltwise(const struct eltwise *op, double x)
{
    switch (op->algorithm) {
    case ELTWISE_RELU: return x < 0 ? (op->alpha == 0 ? 0 : x * op->alpha) : x;
    case ELTWISE_CLIP: return x < op->alpha ? op->alpha : x > op->beta ? op->beta : x;
    default: return x * op->alpha + op->beta;
    }
}
