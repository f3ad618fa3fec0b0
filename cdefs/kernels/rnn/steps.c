#include "kernels/rnn/steps.h"

/* One or two rows leave a tile waiting on its own sums, so this takes several gates at once. It
 * adds in the tile's order, so a sequence gives the same bits in any batch. */
INLINE void multiply_few(int rows, int gates, const struct gate_product *g, int64_t gate,
                         const f32 *weights, int64_t matrix, int64_t depth, float *sums)
{
    vf32 sum[4][TILE_V] = {0};
    const f32 *sources[4], *panels[4];
    UNROLLED_FOR (int i = 0; i < gates; i++) {
        panels[i] = weights + (gate + i) * matrix;
        UNROLLED_FOR (int r = 0; r < rows; r++)
            sources[i * rows + r] = (const f32 *)g->rows[r] + (gate + i) * g->gate_step;
    }
    for (int64_t k = 0; k < depth; k++)
        UNROLLED_FOR (int i = 0; i < gates; i++)
            UNROLLED_FOR (int r = 0; r < rows; r++)
                UNROLLED_FOR (int v = 0; v < TILE_V; v++)
                    ACCUMULATE(sum[i * rows + r][v], vf32_splat(sources[i * rows + r][k]),
                               vf32_load(panels[i] + k * TILE_N + v * VLEN));
    UNROLLED_FOR (int i = 0; i < gates; i++)
        UNROLLED_FOR (int r = 0; r < rows; r++)
            UNROLLED_FOR (int v = 0; v < TILE_V; v++)
                vf32_store(sums + (gate + i) * GATE_SUMS + r * TILE_N + v * VLEN,
                           sum[i * rows + r][v]);
}

void multiply_gates(const struct rnn_params *p, const struct context *ctx,
                    const struct gate_product *g, int64_t unit, int64_t next_unit)
{
    int64_t depth = p->layer.units, cols = ceil_div(depth, VLEN) * VLEN, matrix = depth * cols;
    int64_t width = min64(TILE_N, cols - unit), gate = 0;
    const f32 *first =
        (const f32 *)at(ctx, p->weights) + (g->direction * p->layer.gates + g->first_gate) * matrix;
    const f32 *weights = first + unit * depth;
    float *sums = at(ctx, p->sums);
    if (width == TILE_N && g->count == 1 && g->gates > 1) {
        if (g->gates == 4)
            multiply_few(1, 4, g, 0, weights, matrix, depth, sums);
        else if (g->gates == 3)
            multiply_few(1, 3, g, 0, weights, matrix, depth, sums);
        else
            multiply_few(1, 2, g, 0, weights, matrix, depth, sums);
        return;
    }
    for (; width == TILE_N && g->count == 2 && gate + 2 <= g->gates; gate += 2)
        multiply_few(2, 2, g, gate, weights, matrix, depth, sums);

    int64_t offset;
    struct tile t = {.rows = g->rows,
                     .offsets = &offset,
                     .taps = 1,
                     .depth = depth,
                     .step = 4,
                     .out_stride = TILE_N,
                     .prefetch_bytes = 4 * depth * width};
    for (; gate < g->gates && g->count; gate++) {
        offset = 4 * gate * g->gate_step;
        t.weights = weights + gate * matrix;
        t.out = sums + gate * GATE_SUMS;
        t.prefetch = (uintptr_t)(gate + 1 < g->gates ? weights + (gate + 1) * matrix
                                                     : first + next_unit * depth);
        multiply_f32(&t, g->count, width / VLEN);
    }
}

INLINE f32 *state_row(const struct context *ctx, const struct tensor *t, int64_t direction,
                      int64_t row)
{
    return (f32 *)at(ctx, t->at) + direction * t->strides[0] + row * t->strides[1];
}

/* An item is one sequence in one direction, here and in rnn_leave. */
KERNEL(rnn_enter, rnn_carry_params)
{
    int64_t row = take_digit(&item, p->layer.batch);
    const struct tensor *given[] = {&p->state, &p->cell};
    const struct ref buffers[] = {p->carry.states, p->carry.cells};
    for (int i = 0; i < 2; i++) {
        float *carried = carry_row(&p->layer, &p->carry, at(ctx, buffers[i]), item, row);
        memset(carried, 0, (size_t)p->carry.pitch * sizeof(float));
        if (given[i]->at.slot)
            memcpy(carried, state_row(ctx, given[i], item, row),
                   (size_t)p->layer.units * sizeof(float));
    }
}

KERNEL(rnn_leave, rnn_carry_params)
{
    int64_t row = take_digit(&item, p->layer.batch);
    int64_t steps = p->is_backward ? 0 : sequence_length(&p->layer, ctx, row);
    const struct tensor *wanted[] = {&p->state, &p->cell};
    float *buffers[] = {states_before(&p->layer, &p->carry, ctx, steps), at(ctx, p->carry.cells)};
    for (int i = 0; i < 2; i++)
        if (wanted[i]->at.slot)
            memcpy(state_row(ctx, wanted[i], item, row),
                   carry_row(&p->layer, &p->carry, buffers[i], item, row),
                   (size_t)p->layer.units * sizeof(float));
}

/* An item is one time. */
KERNEL(rnn_trim, rnn_trim_params)
{
    int64_t batch = p->layer.batch, channels = p->src.dims[2];
    for (int64_t row = 0; row < batch; row++) {
        float *to = (float *)at(ctx, p->trimmed) + (item * batch + row) * channels;
        if (item < sequence_length(&p->layer, ctx, row))
            memcpy(to, state_row(ctx, &p->src, item, row), (size_t)channels * sizeof(float));
        else
            memset(to, 0, (size_t)channels * sizeof(float));
    }
}
