#include "include/attention.h"
#include "reference.h"

static int64_t offset_of(const struct tensor *t, int64_t batch, int64_t head, int64_t row,
                         int64_t col)
{
    return batch * t->strides[0] + head * t->strides[1] + row * t->strides[2] + col * t->strides[3];
}

#define ELEMENT(name, head, row, col)                                                              \
    tensor_load(ctx, &p->name, offset_of(&p->name, item, head, row, col))

/* An item is one query. */
KERNEL(reference_attention, attention_params)
{
    int64_t q = take_digit(&item, p->query.dims[2]), head = take_digit(&item, p->query.dims[1]);
    int64_t key_head = head / (p->query.dims[1] / p->key.dims[1]);
    int64_t keys = p->causal ? min64(q + 1, p->key.dims[2]) : p->key.dims[2];
    double *scores = at(ctx, p->scores), largest = -0x1p128, total = 0;
    for (int64_t k = 0; k < keys; k++) {
        double dot = 0;
        for (int64_t i = 0; i < p->query.dims[3]; i++)
            dot += ELEMENT(query, head, q, i) * ELEMENT(key, key_head, k, i);
        /* Rounded, so that the lowest float masks a row evenly, as it does in single precision. */
        scores[k] = (float)(dot * p->scale + (p->mask.at.slot ? ELEMENT(mask, head, q, k) : 0));
        largest = fmax(largest, scores[k]);
    }
    for (int64_t k = 0; k < keys; k++)
        total += scores[k] = exp(scores[k] - largest);
    for (int64_t i = 0; i < p->value.dims[3]; i++) {
        double sum = 0;
        for (int64_t k = 0; k < keys; k++)
            sum += scores[k] * ELEMENT(value, key_head, k, i);
        tensor_store(ctx, &p->dst, offset_of(&p->dst, item, head, q, i),
                     total == 0 ? 0 : sum / total);
    }
}
