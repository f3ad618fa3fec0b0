/* One query in double precision, for numbers that the vector loops cannot take. Scores are worked
 * out again for each pass over them, so the scratch is one row. */
#include "kernels/attention/head.h"

INLINE double element(const struct matrix *m, int64_t row, int64_t col)
{
    return load_scalar(m->type, element_at(m, row, col), 0);
}

static double dot(const struct matrix *a, int64_t a_row, const struct matrix *b, int64_t b_row,
                  int64_t size)
{
    double sum = 0;
    for (int64_t i = 0; i < size; i++)
        sum += element(a, a_row, i) * element(b, b_row, i);
    return sum;
}

INLINE float added_mask(const struct head *h, int64_t query, int64_t key)
{
    return h->mask.data ? mask_element(&h->mask, query, key) : 0;
}

#define FOR_SEEN_KEYS(key)                                                                         \
    for (int64_t key = first_key(h, query); key < end_key(h, query); key++)                        \
        if (added_mask(h, query, key) != -INFINITY)

/* Rounded where a float can hold it, as the vector loops' scores are. */
static double score(const struct attention *a, const struct head *h, int64_t query, int64_t key)
{
    double x = dot(&h->query, query, &h->key, key, a->query.dims[3]) * a->scale +
               added_mask(h, query, key);
    return fabs(x) <= FLT_MAX ? (float)x : x;
}

struct softmax {
    double largest, factor;
};

static struct softmax softmax_of(const struct attention *a, const struct head *h, int64_t query)
{
    double largest = -DBL_MAX, total = 0;
    FOR_SEEN_KEYS (key) {
        double x = score(a, h, query, key), raised = fmax(largest, x);
        total = total * exp(largest - raised) + exp(x - raised);
        largest = raised;
    }
    return (struct softmax){largest, total == 0 ? 0 : 1 / total};
}

static double weight_of(const struct attention *a, const struct head *h, struct softmax softmax,
                        int64_t query, int64_t key)
{
    return exp(score(a, h, query, key) - softmax.largest) * softmax.factor;
}

void attend_in_doubles(const struct attention *a, const struct context *ctx, const struct head *h,
                       int64_t query)
{
    int64_t size = a->value.dims[3];
    double *sums = memset(at(ctx, a->doubles), 0, (size_t)size * sizeof(double));
    struct softmax softmax = softmax_of(a, h, query);
    FOR_SEEN_KEYS (key) {
        double weight = weight_of(a, h, softmax, query, key);
        for (int64_t i = 0; i < size; i++)
            sums[i] += weight * element(&h->value, key, i);
    }
    for (int64_t i = 0; i < size; i++)
        store_scalar(h->dst.type, element_at(&h->dst, query, i), 0, sums[i]);
}

void differentiate_in_doubles(const struct attention *a, const struct context *ctx,
                              const struct head *h, int64_t query, const struct matrix *diff_query,
                              float *key_sums, float *value_sums)
{
    int64_t size = a->query.dims[3], value_size = a->value.dims[3];
    double *sums = memset(at(ctx, a->doubles), 0, (size_t)size * sizeof(double)), mean = 0;
    struct softmax softmax = softmax_of(a, h, query);
    FOR_SEEN_KEYS (key)
        mean +=
            weight_of(a, h, softmax, query, key) * dot(&h->dst, query, &h->value, key, value_size);
    FOR_SEEN_KEYS (key) {
        double weight = weight_of(a, h, softmax, query, key);
        double slope = weight * (dot(&h->dst, query, &h->value, key, value_size) - mean) * a->scale;
        for (int64_t i = 0; i < size; i++) {
            sums[i] += slope * element(&h->key, key, i);
            key_sums[key * whole_vectors(size) + i] +=
                (float)(slope * element(&h->query, query, i));
        }
        for (int64_t i = 0; i < value_size; i++)
            value_sums[key * whole_vectors(value_size) + i] +=
                (float)(weight * element(&h->dst, query, i));
    }
    for (int64_t i = 0; i < size; i++)
        store_scalar(diff_query->type, element_at(diff_query, query, i), 0, sums[i]);
}
