#include "kernels/epilogue/eltwise.h"
#include "in_doubles.h"

/* gelu_tanh is x * logistic(x * (GELU_LINEAR + GELU_CUBIC * x^2)). */
#define GELU_LINEAR 1.59576912f
#define GELU_CUBIC 0.0713548163f

INLINE vf32 where(vs32 mask, vf32 x)
{
    return (vf32)(mask & (vs32)x);
}

/* x * gate, where a closed gate stops even an infinity. */
INLINE vf32 gated(vf32 x, vf32 gate)
{
    return where(gate != 0, x * gate);
}

INLINE vf32 logistic(vf32 x)
{
    vf32 e = vf32_exp_quick(-vf32_abs(x));
    return vf32_select(x < 0, e, vf32_splat(1)) / (e + 1);
}

INLINE vf32 logistic_slope(vf32 x)
{
    vf32 e = vf32_exp_quick(-vf32_abs(x));
    return e / ((e + 1) * (e + 1));
}

INLINE vf32 unit_ramp(vf32 x)
{
    return vf32_clamp(x, vf32_splat(0), vf32_splat(1));
}

/* tanh(log(1 + e^x)). */
INLINE vf32 mish_gate(vf32 x)
{
    vf32 e = vf32_exp_quick(vf32_min(vf32_splat(20), x)), grown = e * (e + 2);
    return grown / (grown + 2);
}

INLINE vf32 gelu_tanh_argument(vf32 x, float cubic)
{
    return x * vf32_fma(x * x, vf32_splat(cubic), vf32_splat(GELU_LINEAR));
}

/* factor * x^exponent, for a whole exponent. The product only grows or only shrinks on its way
 * from `factor`, so it leaves the range of f32 only if the result does. */
INLINE vf32 whole_power(vf32 factor, vf32 x, int exponent)
{
    if (exponent == -1)
        return factor / x;
    if (exponent < 0) {
        x = 1 / x;
        exponent = -exponent;
    }
    for (; exponent > 0; exponent--)
        factor *= x;
    return factor;
}

/* The same for a whole number plus a half. */
INLINE vf32 half_power(float factor, vf32 x, float exponent)
{
    vf32 size = vf32_abs(x), root = vf32_sqrt(size);
    vf32 y = whole_power(exponent < 0 ? factor / root : factor * root, size, (int)exponent);
    return (vf32)((vs32)y | ((x < 0) & (x > -INFINITY)));
}

/* Forms with loops of their own. PLAIN_RELU has no slope, so it takes -inf to 0. */
enum { PLAIN_RELU = -1, WHOLE_POWER = -2, HALF_POWER = -3 };

INLINE int form_of_power(float exponent)
{
    if (fabsf(exponent) > 8 || 2 * exponent != (float)(int)(2 * exponent))
        return ELTWISE_POW;
    return (int)(2 * exponent) % 2 ? HALF_POWER : WHOLE_POWER;
}

/* factor * x^exponent, as C's pow. */
NOINLINE vf32 power(float factor, vf32 x, float exponent)
{
    switch (form_of_power(exponent)) {
    case WHOLE_POWER: return whole_power(vf32_splat(factor), x, (int)exponent);
    case HALF_POWER: return half_power(factor, x, exponent);
    default: return vf32_scaled_pow(x, vf32_splat(exponent), factor);
    }
}

INLINE vf32 any_expm1(vf32 x)
{
    vf32 y = vf32_with_sign(vf32_abs(vf32_expm1(x)), x);
    return vs32_any(x > 88) ? vf32_select(x > 88, vf32_exp(x), y) : y;
}

/* The second term makes up for the rounding of 1 + x. */
INLINE vf32 any_log1p(vf32 x)
{
    vf32 sum = x + 1;
    return vf32_select(sum == 1, x, vf32_log(sum) + vf32_nan_to_zero((x - (sum - 1)) / sum));
}

INLINE vf32 value(int algorithm, vf32 x, float alpha, float beta)
{
    vf32 zero = {0};
    switch (algorithm) {
    case PLAIN_RELU: return vf32_max(zero, x);
    case ELTWISE_RELU: return vf32_select(x < 0, x * alpha, x);
    case ELTWISE_CLIP: return vf32_clamp(x, vf32_splat(alpha), vf32_splat(beta));
    case ELTWISE_LINEAR: return x * alpha + beta;
    case ELTWISE_ABS: return vf32_abs(x);
    case ELTWISE_SQUARE: return x * x;
    case ELTWISE_SQRT: return vf32_sqrt(x);
    case ELTWISE_ROUND: return vf32_round(x);
    case ELTWISE_HARDSIGMOID: return unit_ramp(x * alpha + beta);
    case ELTWISE_HARDSWISH: return gated(x, unit_ramp(x * alpha + beta));
    case ELTWISE_EXP: return vf32_exp(x);
    case ELTWISE_LOG: return vf32_log(x);
    case WHOLE_POWER: return whole_power(vf32_splat(alpha), x, (int)beta);
    case HALF_POWER: return half_power(alpha, x, beta);
    case ELTWISE_POW: return vf32_scaled_pow(x, vf32_splat(beta), alpha);
    case ELTWISE_NEG: return -x;
    case ELTWISE_RECIPROCAL: return 1 / x;
    case ELTWISE_RSQRT: return 1 / vf32_sqrt(x);
    case ELTWISE_FLOOR: return vf32_floor(x);
    case ELTWISE_CEIL: return -vf32_floor(-x);
    case ELTWISE_SIGN: return vf32_from_mask(x > 0) - vf32_from_mask(x < 0) + where(x != x, x);
    case ELTWISE_NOT: return vf32_from_mask(x == 0);
    case ELTWISE_ERF: return vf32_erf(x);
    case ELTWISE_LOG1P: return any_log1p(x);
    case ELTWISE_EXPM1: return any_expm1(x);
    case ELTWISE_SIN: return vf32_sine(x, 0);
    case ELTWISE_COS: return vf32_sine(x, 1);
    case ELTWISE_TANH: return vf32_tanh(x);
    case ELTWISE_ELU: return vf32_select(x < 0, vf32_expm1(vf32_min(zero, x)) * alpha, x);
    case ELTWISE_LOGISTIC: return logistic(x);
    case ELTWISE_SWISH: return gated(x, logistic(x * alpha));
    case ELTWISE_SOFT_RELU:
        return where(x * alpha > 0, x) +
               vf32_log1p(vf32_exp_quick(-vf32_abs(x * alpha))) * (1 / alpha);
    case ELTWISE_MISH: return gated(x, mish_gate(x));
    case ELTWISE_GELU_TANH: return gated(x, logistic(gelu_tanh_argument(x, GELU_CUBIC)));
    default: {
        vf32 size = vf32_min(vf32_splat(NORMAL_TAIL_END), vf32_abs(x));
        return vf32_fma(-size, vf32_normal_tail(size), vf32_max(zero, x));
    }
    }
}

INLINE void run_as(int algorithm, struct eltwise op, const f32 *src, f32 *dst, int64_t count)
{
    int64_t i = 0;
    for (; i + 2 * VLEN <= count; i += 2 * VLEN) {
        vf32 a = vf32_load(src + i), b = vf32_load(src + i + VLEN);
        vf32_store(dst + i, value(algorithm, a, op.alpha, op.beta));
        vf32_store(dst + i + VLEN, value(algorithm, b, op.alpha, op.beta));
    }
    for (; i < count; i += VLEN) {
        vf32 x = vf32_load_upto(src + i, count - i);
        vf32_store_upto(dst + i, value(algorithm, x, op.alpha, op.beta), count - i);
    }
}

INLINE int form_of(const struct eltwise *op)
{
    if (op->algorithm == ELTWISE_POW)
        return form_of_power(op->beta);
    return op->algorithm == ELTWISE_RELU && op->alpha == 0 ? PLAIN_RELU : (int)op->algorithm;
}

/* The usual exponents are constants, so that their multiplications unroll. */
NOINLINE int run_usual_power(struct eltwise op, const f32 *src, f32 *dst, int64_t count)
{
#define POWER(form, exponent)                                                                      \
    if (op.beta == exponent)                                                                       \
    return run_as(form, (struct eltwise){ELTWISE_POW, op.alpha, exponent}, src, dst, count), 1
    POWER(WHOLE_POWER, 2);
    POWER(WHOLE_POWER, 3);
    POWER(WHOLE_POWER, -1);
    POWER(WHOLE_POWER, -2);
    POWER(HALF_POWER, 0.5f);
    POWER(HALF_POWER, -0.5f);
    return 0;
}

void eltwise_run(const struct eltwise *op, const f32 *src, f32 *dst, int64_t count)
{
#define CASE(constant)                                                                             \
    case constant: run_as(constant, *op, src, dst, count); break
    if (op->algorithm == ELTWISE_POW && run_usual_power(*op, src, dst, count))
        return;
    switch (form_of(op)) {
        CASE(PLAIN_RELU);
        CASE(ELTWISE_RELU);
    case ELTWISE_CLIP_V2:
        CASE(ELTWISE_CLIP);
        CASE(ELTWISE_LINEAR);
        CASE(ELTWISE_ABS);
        CASE(ELTWISE_SQUARE);
        CASE(ELTWISE_SQRT);
        CASE(ELTWISE_ROUND);
        CASE(ELTWISE_HARDSIGMOID);
        CASE(ELTWISE_HARDSWISH);
        CASE(ELTWISE_EXP);
        CASE(ELTWISE_LOG);
        CASE(WHOLE_POWER);
        CASE(HALF_POWER);
        CASE(ELTWISE_POW);
        CASE(ELTWISE_NEG);
        CASE(ELTWISE_RECIPROCAL);
        CASE(ELTWISE_RSQRT);
        CASE(ELTWISE_FLOOR);
        CASE(ELTWISE_CEIL);
        CASE(ELTWISE_SIGN);
        CASE(ELTWISE_NOT);
        CASE(ELTWISE_ERF);
        CASE(ELTWISE_LOG1P);
        CASE(ELTWISE_EXPM1);
        CASE(ELTWISE_SIN);
        CASE(ELTWISE_COS);
        CASE(ELTWISE_TANH);
        CASE(ELTWISE_ELU);
        CASE(ELTWISE_LOGISTIC);
        CASE(ELTWISE_SWISH);
        CASE(ELTWISE_SOFT_RELU);
        CASE(ELTWISE_MISH);
        CASE(ELTWISE_GELU_TANH);
        CASE(ELTWISE_GELU_ERF);
    }
}

/* For rows of whole vectors. */
INLINE void rows_as(int algorithm, struct eltwise op, const struct eltwise *linear,
                    struct float_rows r)
{
    const struct eltwise then = linear ? *linear : op;
    for (; r.rows > 0; r.rows--, r.data += r.stride)
        for (f32 *at = r.data; at < r.data + r.cols; at += VLEN) {
            vf32 y = value(algorithm, vf32_load(at), op.alpha, op.beta);
            vf32_store(at, linear ? value(ELTWISE_LINEAR, y, then.alpha, then.beta) : y);
        }
}

void eltwise_apply_rows(const struct eltwise *op, const struct eltwise *linear, struct float_rows r)
{
#define ROWS(constant)                                                                             \
    case constant: rows_as(constant, *op, linear, r); return
    if (r.stride == r.cols)
        r = (struct float_rows){r.data, 1, r.rows * r.cols, 0};
    if (r.cols % VLEN == 0)
        switch (form_of(op)) {
            ROWS(ELTWISE_RELU);
            ROWS(ELTWISE_LINEAR);
            ROWS(ELTWISE_HARDSWISH);
            ROWS(ELTWISE_SWISH);
            ROWS(ELTWISE_GELU_TANH);
            ROWS(ELTWISE_GELU_ERF);
        }
    for (; r.rows > 0; r.rows--, r.data += r.stride) {
        eltwise_run(op, r.data, r.data, r.cols);
        if (linear)
            eltwise_run(linear, r.data, r.data, r.cols);
    }
}

KERNEL(eltwise, eltwise_params)
{
    int64_t first = item * p->block;
    eltwise_run(&p->op, (const f32 *)at(ctx, p->src) + first, (f32 *)at(ctx, p->dst) + first,
                min64(p->block, p->count - first));
}

/* `diff` times the slope at x, or at the point whose value is x. */
INLINE vf32 gradient(struct eltwise op, int from_value, vf32 x, vf32 diff)
{
    float alpha = op.alpha, beta = op.beta;
    vf32 zero = {0}, one = vf32_splat(1), y;
    switch (op.algorithm) {
    case ELTWISE_RELU: return vf32_select(x <= 0, alpha == 0 ? zero : diff * alpha, diff);
    case ELTWISE_CLIP: return where((x > alpha) & (from_value ? x < beta : x <= beta), diff);
    case ELTWISE_CLIP_V2: return where((x > alpha) & (x < beta), diff);
    case ELTWISE_LINEAR: return diff * alpha;
    case ELTWISE_ABS: return where(x > 0, diff) - where(x < 0, diff);
    case ELTWISE_SQUARE: return diff * x * 2;
    case ELTWISE_SQRT: return diff * 0.5f / (from_value ? x : vf32_sqrt(x));
    case ELTWISE_ROUND:
    case ELTWISE_FLOOR:
    case ELTWISE_CEIL:
    case ELTWISE_SIGN:
    case ELTWISE_NOT: return zero;
    case ELTWISE_NEG: return -diff;
    case ELTWISE_RECIPROCAL: return -diff / x / x;
    case ELTWISE_RSQRT: return diff * -0.5f / vf32_sqrt(x) / x;
    case ELTWISE_ERF: return diff * (float)M_2_SQRTPI * vf32_exp_quick(-x * x);
    case ELTWISE_LOG1P: return diff / (x + 1);
    case ELTWISE_EXPM1: return diff * vf32_exp(x);
    case ELTWISE_SIN: return diff * vf32_sine(x, 1);
    case ELTWISE_COS: return -diff * vf32_sine(x, 0);
    case ELTWISE_HARDSIGMOID: y = x * alpha + beta; return where((y > 0) & (y < 1), diff * alpha);
    case ELTWISE_HARDSWISH:
        y = x * alpha + beta;
        return where(~(y <= 0), vf32_select(y >= 1, diff, diff * (y + x * alpha)));
    case ELTWISE_EXP: return diff * (from_value ? x : vf32_exp(x));
    case ELTWISE_LOG: return diff / x;
    case ELTWISE_POW: return beta == 0 ? zero : diff * power(alpha * beta, x, beta - 1);
    case ELTWISE_TANH: return diff * (from_value ? (1 - x) * (1 + x) : 4 * logistic_slope(x + x));
    case ELTWISE_ELU:
        y = from_value ? x + alpha : vf32_exp_quick(vf32_min(zero, x)) * alpha;
        return vf32_select(x > 0, diff, diff * y);
    case ELTWISE_LOGISTIC: return diff * (from_value ? x * (1 - x) : logistic_slope(x));
    case ELTWISE_SWISH: y = x * alpha; return diff * (logistic(y) + gated(y, logistic_slope(y)));
    case ELTWISE_SOFT_RELU: return diff * logistic(x * alpha);
    case ELTWISE_MISH:
        y = mish_gate(x);
        return diff * (y + gated(x, (1 - y) * (1 + y) * logistic(x)));
    case ELTWISE_GELU_TANH:
        y = gelu_tanh_argument(x, GELU_CUBIC);
        return diff *
               (logistic(y) + gated(gelu_tanh_argument(x, 3 * GELU_CUBIC), logistic_slope(y)));
    default:
        y = vf32_normal_tail(vf32_min(vf32_splat(NORMAL_TAIL_END), vf32_abs(x)));
        y = vf32_select(x < 0, y, one - y);
        return diff * (y + gated(x, 0.398942280f * vf32_exp_quick(x * x * -0.5f)));
    }
}

INLINE void backward_as(enum eltwise_algorithm algorithm, const struct eltwise_params *p,
                        const struct context *ctx, int64_t first)
{
    const f32 *data = at(ctx, p->src), *diff_dst = at(ctx, p->diff_dst);
    f32 *diff_src = at(ctx, p->dst);
    struct eltwise op = {algorithm, p->op.alpha, p->op.beta};
    int use_dst = p->use_dst;
    for (int64_t i = first, end = min64(i + p->block, p->count); i < end; i += VLEN) {
        vf32 x = vf32_load_upto(data + i, end - i), diff = vf32_load_upto(diff_dst + i, end - i);
        vf32_store_upto(diff_src + i, gradient(op, use_dst, x, diff), end - i);
    }
}

/* The commonest two get a loop of their own. The rest choose their formula for each vector. */
KERNEL(eltwise_backward, eltwise_params)
{
    switch (p->op.algorithm) {
    case ELTWISE_RELU: backward_as(ELTWISE_RELU, p, ctx, item * p->block); break;
    case ELTWISE_GELU_ERF: backward_as(ELTWISE_GELU_ERF, p, ctx, item * p->block); break;
    default: backward_as(p->op.algorithm, p, ctx, item * p->block);
    }
}
