/* Packs the weights that groups_int8.c reads. */
#include "include/integer_groups.h"
#include "kernels/product/output.h"

enum { PER_WORD = INT8_SOURCE == TYPE_NONE ? 2 : 4 };

/* A lane's word of a group's input, or where `stacks` of its own, with the weights that it meets.
 */
INLINE int32_t weights_word(const struct pack_groups_params *p, const s8 *weights, int64_t col,
                            int64_t step, int32_t *sum)
{
    const struct group_words *w = &p->words;
    int64_t first = take_digit(&step, w->stacks ? 1 : w->bundle / PER_WORD) * PER_WORD;
    int64_t tap = take_digit(&step, w->taps);
    uint32_t word = 0;
    for (int i = 0; i < PER_WORD; i++) {
        int64_t line = w->stacks ? step * PER_WORD + i : step;
        int64_t channel = w->stacks ? 0 : first + i - (col % w->bundle - col % w->channels);
        if (line >= w->lines || channel < 0 || channel >= w->channels)
            continue;
        int32_t weight = weights[col * p->strides[0] + channel * p->strides[1] +
                                 line / p->kernel_height * p->strides[2] +
                                 line % p->kernel_height * p->strides[3] + tap * p->strides[4]];
        word |= ((uint32_t)weight & UINT32_MAX >> (32 - 32 / PER_WORD)) << 32 / PER_WORD * i;
        *sum += weight;
    }
    return (int32_t)word;
}

KERNEL(pack_groups, pack_groups_params)
{
    int64_t steps = p->words.steps;
    s32 *span = (s32 *)at(ctx, p->dst) + item * (steps + 1) * SPAN;
    for (int64_t c = 0; c < SPAN; c++) {
        int64_t col = item * SPAN + c % (p->cols - item * SPAN == SPAN / 2 ? SPAN / 2 : SPAN);
        int64_t lane = c % 4 * VLEN + c / 4;
        int32_t sum = 0;
        for (int64_t step = 0; step < steps; step++)
            span[step * SPAN + lane] =
                col < p->cols ? weights_word(p, at(ctx, p->src), col, step, &sum) : 0;
        span[steps * SPAN + lane] = sum;
    }
}
