/* What the two passes of a recurrent layer share: an item's sequences, and their product with the
 * state's weights. A step counts from where its sequence starts, so that in either direction the
 * sequences only ever drop out. */
#pragma once
#include "include/rnn.h"
#include "kernels/product/tile.h"

INLINE int64_t sequence_length(const struct rnn_layer *l, const struct context *ctx, int64_t row)
{
    return l->lengths.slot ? ((const int64_t *)at(ctx, l->lengths))[row] : l->steps;
}

INLINE float *carry_row(const struct rnn_layer *l, const struct rnn_carry *c, float *buffer,
                        int64_t direction, int64_t row)
{
    return buffer + (direction * l->batch + row) * c->pitch;
}

/* The states that this step of a forward pass reads. */
INLINE float *states_before(const struct rnn_layer *l, const struct rnn_carry *c,
                            const struct context *ctx, int64_t step)
{
    return (float *)at(ctx, c->states) + step % 2 * l->directions * l->batch * c->pitch;
}

INLINE f32 *saved_row(const struct rnn_layer *l, const struct context *ctx, int64_t direction,
                      int64_t time, int64_t row)
{
    return (f32 *)at(ctx, l->workspace) +
           ((time * l->batch + row) * l->directions + direction) * l->saved * l->units;
}

INLINE f32 *sequence_row(const struct rnn_params *p, const struct context *ctx, int64_t direction,
                         int64_t time, int64_t row)
{
    return (f32 *)at(ctx, p->sequence.at) + time * p->sequence.strides[0] +
           row * p->sequence.strides[1] + direction * p->layer.units;
}

/* The products that a step takes one after the other. */
INLINE int64_t phases_of(const struct rnn_layer *l)
{
    return l->algorithm == RNN_GRU_RESET_BEFORE ? 2 : 1;
}

/* An item's part of the layer, and of the loop's products. */
struct part {
    int64_t direction, row, end_row, unit, units, round, end_round;
};

INLINE struct part part_of(const struct rnn_params *p, int64_t item, int64_t rounds)
{
    const struct rnn_layer *l = &p->layer;
    int64_t unit = take_digit(&item, ceil_div(l->units, p->block_units)) * p->block_units;
    int64_t row = take_digit(&item, ceil_div(l->batch, p->block_rows)) * p->block_rows;
    int64_t direction = take_digit(&item, l->directions);
    return (struct part){direction,
                         row,
                         min64(row + p->block_rows, l->batch),
                         unit,
                         min64(p->block_units, l->units - unit),
                         item,
                         p->block_units < l->units ? item + 1 : rounds};
}

/* The sequences that take a step, and where each then is. */
struct running {
    int64_t count, rows[RNN_ROWS], times[RNN_ROWS];
};

INLINE void find_running(const struct rnn_layer *l, const struct context *ctx,
                         const struct part *part, int64_t step, struct running *r)
{
    int is_reversed = l->is_reversed && part->direction == l->directions - 1;
    r->count = 0;
    for (int64_t row = part->row; row < part->end_row && step >= 0; row++) {
        int64_t length = sequence_length(l, ctx, row);
        if (step < length) {
            r->rows[r->count] = row;
            r->times[r->count++] = is_reversed ? length - 1 - step : step;
        }
    }
}

/* Clears the item's units in each of `count` runs of units. */
INLINE void clear_units(const struct rnn_layer *l, const struct part *part, f32 *runs,
                        int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        memset(runs + i * l->units + part->unit, 0, (size_t)part->units * sizeof(float));
}

/* The first unit of a step's nth panel. Steps go up and down in turn, so each starts on the
 * weights that the cache still holds. */
INLINE int64_t panel_unit(const struct part *part, int64_t step, int64_t nth)
{
    int64_t last = ceil_div(part->units, TILE_N) - 1;
    nth = min64(nth, last);
    return part->unit + (step & 1 ? last - nth : nth) * TILE_N;
}

/* Rows of `units` floats, times the weights of some gates. Each gate's row starts `gate_step`
 * floats after the last one's. */
struct gate_product {
    int64_t direction, first_gate, gates, gate_step, count;
    uintptr_t rows[RNN_ROWS];
};

/* Floats between two gates' sums. */
enum { GATE_SUMS = RNN_ROWS * TILE_N };

/* Fills `sums`, as [gate - first_gate][RNN_ROWS][TILE_N], for the panel that starts at `unit`. */
#define multiply_gates BASE_NAME(multiply_gates)
void multiply_gates(const struct rnn_params *p, const struct context *ctx,
                    const struct gate_product *g, int64_t unit, int64_t next_unit);

/* Fetches one panel's worth of each of `count` runs of units. */
INLINE void prefetch_units(const f32 *runs, int64_t units, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        UNROLLED_FOR (int unit = 0; unit < TILE_N; unit += 16)
            __builtin_prefetch(runs + i * units + unit, 0, 2);
}
