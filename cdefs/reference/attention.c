#include "include/attention.h"
#include "reference.h"
#include <float.h>

/* One query. `shared` is the head of its keys. */
struct place {
    int64_t batch, head, shared, query;
};

static int64_t offset_of(const struct tensor *t, int64_t batch, int64_t head, int64_t row,
                         int64_t col)
{
    return batch * t->strides[0] + head * t->strides[1] + row * t->strides[2] + col * t->strides[3];
}

#define OF_QUERY(name, col)                                                                        \
    tensor_load(ctx, &a->name, offset_of(&a->name, q.batch, q.head, q.query, col))
#define OF_KEY(name, key, col)                                                                     \
    tensor_load(ctx, &a->name, offset_of(&a->name, q.batch, q.shared, key, col))

static double added_mask(const struct attention *a, const struct context *ctx, struct place q,
                         int64_t k)
{
    if (!a->mask.at.slot)
        return 0;
    return type_size(a->mask.type) > 1 ? OF_QUERY(mask, k) : OF_QUERY(mask, k) ? 0 : -INFINITY;
}

static int sees(const struct attention *a, const struct context *ctx, struct place q, int64_t k)
{
    const int64_t *lengths = at(ctx, a->key_lengths);
    int64_t keys = a->key_lengths.slot ? lengths[q.batch] : a->key.dims[2];
    int64_t newest = q.query + (a->causal == CAUSAL_BOTTOM_RIGHT ? keys - a->query.dims[2] : 0);
    if (k >= keys || (a->causal && k > newest) || (a->window && k <= newest - a->window))
        return 0;
    return added_mask(a, ctx, q, k) != -INFINITY;
}

#define FOR_SEEN_KEYS(k)                                                                           \
    for (int64_t k = 0; k < a->key.dims[2]; k++)                                                   \
        if (sees(a, ctx, q, k))

static void find_weights(const struct attention *a, const struct context *ctx, struct place q,
                         double *weights)
{
    double largest = -DBL_MAX, total = 0;
    FOR_SEEN_KEYS (k) {
        double dot = 0;
        for (int64_t i = 0; i < a->query.dims[3]; i++)
            dot += OF_QUERY(query, i) * OF_KEY(key, k, i);
        /* Rounded, so that the lowest float masks a row evenly, as it does in single precision. */
        double score = dot * a->scale + added_mask(a, ctx, q, k);
        weights[k] = fabs(score) <= FLT_MAX ? (float)score : score;
        largest = fmax(largest, weights[k]);
    }
    FOR_SEEN_KEYS (k)
        total += weights[k] = exp(weights[k] - largest);
    FOR_SEEN_KEYS (k)
        weights[k] = total == 0 ? 0 : weights[k] / total;
}

/* An item is one query. `doubles` holds a weight for each key, and then the result. */
KERNEL(reference_attention, attention)
{
    const struct attention *a = p;
    int64_t query = take_digit(&item, a->query.dims[2]), head = take_digit(&item, a->query.dims[1]);
    struct place q = {item, head, head / (a->query.dims[1] / a->key.dims[1]), query};
    double *weights = at(ctx, a->doubles), *sums = weights + a->key.dims[2];
    find_weights(a, ctx, q, weights);
    memset(sums, 0, (size_t)a->value.dims[3] * sizeof(double));
    FOR_SEEN_KEYS (k)
        for (int64_t i = 0; i < a->value.dims[3]; i++)
            sums[i] += weights[k] * OF_KEY(value, k, i);
    for (int64_t i = 0; i < a->value.dims[3]; i++)
        tensor_store(ctx, &a->dst, offset_of(&a->dst, item, head, query, i), sums[i]);
}

static void store_rows(const struct context *ctx, const struct tensor *t, int64_t batch,
                       int64_t head, int64_t first, int64_t rows, const double *values)
{
    for (int64_t row = first; row < first + rows; row++)
        for (int64_t i = 0; i < t->dims[3]; i++)
            tensor_store(ctx, t, offset_of(t, batch, head, row, i), *values++);
}

/* An item is one key head. `doubles` holds the gradients of its keys and values, a weight and a
 * slope for each key, and one query's gradient. */
KERNEL(reference_attention_backward, attention_backward_params)
{
    const struct attention *a = &p->attention;
    int64_t keys = a->key.dims[2], size = a->key.dims[3], value_size = a->value.dims[3];
    int64_t shared = take_digit(&item, a->key.dims[1]), group = a->query.dims[1] / a->key.dims[1];
    double *diff_key = at(ctx, a->doubles), *diff_value = diff_key + keys * size;
    double *weights = diff_value + keys * value_size, *slopes = weights + keys;
    double *diff_query = slopes + keys;
    memset(diff_key, 0, (size_t)(keys * (size + value_size)) * sizeof(double));
    for (int64_t row = 0; row < group * a->query.dims[2]; row++) {
        struct place q = {item, shared * group + row % group, shared, row / group};
        find_weights(a, ctx, q, weights);
        double mean = 0;
        FOR_SEEN_KEYS (k) {
            slopes[k] = 0;
            for (int64_t i = 0; i < value_size; i++) {
                slopes[k] += OF_QUERY(dst, i) * OF_KEY(value, k, i);
                diff_value[k * value_size + i] += weights[k] * OF_QUERY(dst, i);
            }
            mean += weights[k] * slopes[k];
        }
        memset(diff_query, 0, (size_t)size * sizeof(double));
        FOR_SEEN_KEYS (k)
            for (int64_t i = 0; i < size; i++) {
                double diff_dot = weights[k] * (slopes[k] - mean) * a->scale;
                diff_query[i] += diff_dot * OF_KEY(key, k, i);
                diff_key[k * size + i] += diff_dot * OF_QUERY(query, i);
            }
        store_rows(ctx, &p->diff_query, item, q.head, q.query, 1, diff_query);
    }
    store_rows(ctx, &p->diff_key, item, shared, 0, keys, diff_key);
    store_rows(ctx, &p->diff_value, item, shared, 0, keys, diff_value);
}
