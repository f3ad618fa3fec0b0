#include "reference.h"

static double clip(double x, double low, double high)
{
    return x < low ? low : x > high ? high : x;
}

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

static double softplus(double x)
{
    return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x));
}

static double normal_cdf(double x)
{
    return erfc(-x * M_SQRT1_2) / 2;
}

/* Twice the argument of gelu_tanh's tanh; with a `weight` of 3, x times its slope. */
static double gelu_cubic(double x, double weight)
{
    return sqrt(8 / M_PI) * (x + weight * 0.044715 * x * x * x);
}

/* x * factor, which is 0 in the limit where only x is infinite. */
static double times(double x, double factor)
{
    return factor == 0 ? 0 : x * factor;
}

double reference_eltwise(const struct eltwise *op, double x)
{
    double alpha = op->alpha, beta = op->beta;
    switch (op->algorithm) {
    case ELTWISE_RELU: return x < 0 ? times(x, alpha) : x;
    case ELTWISE_CLIP:
    case ELTWISE_CLIP_V2: return clip(x, alpha, beta);
    case ELTWISE_LINEAR: return x * alpha + beta;
    case ELTWISE_ABS: return fabs(x);
    case ELTWISE_SQUARE: return x * x;
    case ELTWISE_SQRT: return sqrt(x);
    case ELTWISE_ROUND: return rint(x);
    case ELTWISE_HARDSIGMOID: return clip(x * alpha + beta, 0, 1);
    case ELTWISE_HARDSWISH: return times(x, clip(x * alpha + beta, 0, 1));
    case ELTWISE_NEG: return -x;
    case ELTWISE_RECIPROCAL: return 1 / x;
    case ELTWISE_RSQRT: return 1 / sqrt(x);
    case ELTWISE_FLOOR: return floor(x);
    case ELTWISE_CEIL: return ceil(x);
    case ELTWISE_SIGN: return x != x ? x : (x > 0) - (x < 0);
    case ELTWISE_NOT: return x == 0;
    case ELTWISE_ERF: return erf(x);
    case ELTWISE_LOG1P: return log1p(x);
    case ELTWISE_EXPM1: return expm1(x);
    case ELTWISE_SIN: return sin(x);
    case ELTWISE_COS: return cos(x);
    case ELTWISE_EXP: return exp(x);
    case ELTWISE_LOG: return log(x);
    case ELTWISE_POW: return alpha * pow(x, beta);
    case ELTWISE_TANH: return tanh(x);
    case ELTWISE_ELU: return x < 0 ? alpha * expm1(x) : x;
    case ELTWISE_LOGISTIC: return logistic(x);
    case ELTWISE_SWISH: return times(x, logistic(alpha * x));
    case ELTWISE_SOFT_RELU: return softplus(alpha * x) / alpha;
    case ELTWISE_MISH: return times(x, tanh(softplus(x)));
    case ELTWISE_GELU_TANH: return times(x, logistic(gelu_cubic(x, 1)));
    default: return times(x, normal_cdf(x));
    }
}

/* The slope of x * logistic(z), where `x_dz` is x times the slope of z. */
static double gated_slope(double z, double x_dz)
{
    return logistic(z) + times(x_dz, logistic(z) * logistic(-z));
}

static double gradient_at(const struct eltwise *op, double x, double diff)
{
    double alpha = op->alpha, beta = op->beta;
    /* In single precision, so that 1/6 puts the corners at -3 and 3. */
    float ramp = (float)x * op->alpha + op->beta;
    switch (op->algorithm) {
    case ELTWISE_RELU: return x <= 0 ? times(diff, alpha) : diff;
    case ELTWISE_CLIP: return x > alpha && x <= beta ? diff : 0;
    case ELTWISE_CLIP_V2: return x > alpha && x < beta ? diff : 0;
    case ELTWISE_LINEAR: return diff * alpha;
    case ELTWISE_ABS: return x > 0 ? diff : x < 0 ? -diff : 0;
    case ELTWISE_SQUARE: return diff * 2 * x;
    case ELTWISE_SQRT: return diff / (2 * sqrt(x));
    case ELTWISE_ROUND:
    case ELTWISE_FLOOR:
    case ELTWISE_CEIL:
    case ELTWISE_SIGN:
    case ELTWISE_NOT: return 0;
    case ELTWISE_NEG: return -diff;
    case ELTWISE_RECIPROCAL: return -diff / (x * x);
    case ELTWISE_RSQRT: return -diff / (2 * x * sqrt(x));
    case ELTWISE_ERF: return diff * M_2_SQRTPI * exp(-x * x);
    case ELTWISE_LOG1P: return diff / (1 + x);
    case ELTWISE_SIN: return diff * cos(x);
    case ELTWISE_COS: return -diff * sin(x);
    case ELTWISE_HARDSIGMOID: return ramp > 0 && ramp < 1 ? diff * alpha : 0;
    case ELTWISE_HARDSWISH: return ramp <= 0 ? 0 : ramp >= 1 ? diff : diff * (2 * alpha * x + beta);
    case ELTWISE_EXPM1:
    case ELTWISE_EXP: return diff * exp(x);
    case ELTWISE_LOG: return diff / x;
    case ELTWISE_POW: return beta == 0 ? 0 : diff * alpha * beta * pow(x, beta - 1);
    case ELTWISE_TANH: return diff / (cosh(x) * cosh(x));
    case ELTWISE_ELU: return x > 0 ? diff : diff * alpha * exp(x);
    case ELTWISE_LOGISTIC: return diff * logistic(x) * logistic(-x);
    case ELTWISE_SWISH: return diff * gated_slope(alpha * x, alpha * x);
    case ELTWISE_SOFT_RELU: return diff * logistic(alpha * x);
    case ELTWISE_MISH:
        return diff * (tanh(softplus(x)) + times(x, logistic(x) / pow(cosh(softplus(x)), 2)));
    case ELTWISE_GELU_TANH: return diff * gated_slope(gelu_cubic(x, 1), gelu_cubic(x, 3));
    default: return diff * (normal_cdf(x) + times(x, exp(-x * x / 2) / sqrt(2 * M_PI)));
    }
}

static double gradient_from_value(const struct eltwise *op, double y, double diff)
{
    switch (op->algorithm) {
    case ELTWISE_CLIP: return y > op->alpha && y < op->beta ? diff : 0;
    case ELTWISE_SQRT: return diff / (2 * y);
    case ELTWISE_EXP: return diff * y;
    case ELTWISE_TANH: return diff * (1 - y * y);
    case ELTWISE_ELU: return y > 0 ? diff : diff * (y + op->alpha);
    case ELTWISE_LOGISTIC: return diff * y * (1 - y);
    default: return gradient_at(op, y, diff);
    }
}

KERNEL(reference_eltwise_backward, reference_eltwise_backward_params)
{
    for (int64_t i = item * p->block; i < min64((item + 1) * p->block, p->count); i++) {
        double x = tensor_element(ctx, &p->data, i);
        double diff = tensor_element(ctx, &p->diff_dst, i);
        tensor_store(ctx, &p->diff_src, tensor_offset(&p->diff_src, i),
                     (p->use_dst ? gradient_from_value : gradient_at)(&p->op, x, diff));
    }
}
