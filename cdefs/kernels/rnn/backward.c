/* The backward time loop. A round multiplies the next step's gate gradients by the weights, which
 * completes the state's gradient, and then finds this step's. One more round gives the gradient of
 * the first state. */
#include "elementary.h"
#include "kernels/rnn/steps.h"

/* One vector of one sequence's units, of which `n` exist. */
struct site {
    int64_t units, n;
    const f32 *saved, *diff_dst;
    float *diff_state, *diff_cell, *input_gradients, *state_gradients;
};

INLINE vf32 saved(const struct site *s, int place)
{
    return vf32_load_upto(s->saved + place * s->units, s->n);
}

INLINE void store_gradient(const struct site *s, int gate, vf32 of_input, vf32 of_state)
{
    vf32_store_upto(s->input_gradients + gate * s->units, of_input, s->n);
    if (s->state_gradients != s->input_gradients)
        vf32_store_upto(s->state_gradients + gate * s->units, of_state, s->n);
}

INLINE void store_shared(const struct site *s, int gate, vf32 gradient)
{
    store_gradient(s, gate, gradient, gradient);
}

/* These two take the function's value. */
INLINE vf32 logistic_slope(vf32 y)
{
    return y * (1 - y);
}

INLINE vf32 tanh_slope(vf32 y)
{
    return vf32_fma(-y, y, vf32_splat(1));
}

INLINE void lstm_gradients(const struct site *s, vf32 diff)
{
    vf32 input = saved(s, 0), forget = saved(s, 1), candidate = saved(s, 2), output = saved(s, 3);
    vf32 before = saved(s, 5), squashed = vf32_tanh(vf32_fma(forget, before, input * candidate));
    vf32 diff_cell = vf32_fma(diff * output, tanh_slope(squashed), vf32_load(s->diff_cell));
    store_shared(s, 0, diff_cell * candidate * logistic_slope(input));
    store_shared(s, 1, diff_cell * before * logistic_slope(forget));
    store_shared(s, 2, diff_cell * input * tanh_slope(candidate));
    store_shared(s, 3, diff * squashed * logistic_slope(output));
    vf32_store(s->diff_cell, diff_cell * forget);
}

/* Returns what reaches the state before without passing through the weights. */
INLINE vf32 gru_gradients(const struct site *s, vf32 diff, int resets_after)
{
    vf32 reset = saved(s, 0), update = saved(s, 1), candidate = saved(s, 2);
    vf32 diff_candidate = diff * (1 - update) * tanh_slope(candidate);
    if (resets_after)
        store_shared(s, 0, diff_candidate * saved(s, 4) * logistic_slope(reset));
    store_shared(s, 1, diff * (saved(s, 3) - candidate) * logistic_slope(update));
    store_gradient(s, 2, diff_candidate, diff_candidate * reset);
    return diff * update;
}

INLINE void gate_gradients(enum rnn_algorithm algorithm, const struct site *s)
{
    vf32 diff = vf32_load(s->diff_state) + vf32_load_upto(s->diff_dst, s->n), direct = {0};
    switch (algorithm) {
    case RNN_TANH: store_shared(s, 0, diff * tanh_slope(saved(s, 0))); break;
    case RNN_RELU: store_shared(s, 0, vf32_select(saved(s, 0) <= 0, direct, diff)); break;
    case RNN_LSTM: lstm_gradients(s, diff); break;
    default: direct = gru_gradients(s, diff, algorithm == RNN_GRU);
    }
    vf32_store(s->diff_state, direct);
}

/* For a GRU whose reset comes first. `diff` is the gradient of the state after the reset. */
INLINE void reset_gradient(const struct site *s, vf32 diff)
{
    vf32 reset = saved(s, 0);
    store_shared(s, 0, diff * saved(s, 3) * logistic_slope(reset));
    vf32_store(s->diff_state, vf32_fma(diff, reset, vf32_load(s->diff_state)));
}

INLINE float *gradient_row(const struct rnn_params *p, const struct context *ctx, struct ref buffer,
                           int64_t direction, int64_t time, int64_t row)
{
    const struct rnn_layer *l = &p->layer;
    return (float *)at(ctx, buffer) + (time * l->batch + row) * p->gradient_pitch +
           direction * l->gates * l->units;
}

NOINLINE void add_sums(const struct rnn_params *p, const struct context *ctx,
                       const struct gate_product *g, const struct running *r, int64_t panel)
{
    const struct rnn_layer *l = &p->layer;
    for (int64_t i = 0; i < r->count; i++) {
        float *diff = carry_row(l, &p->carry, at(ctx, p->carry.states), g->direction, r->rows[i]);
        const float *sums = (const float *)at(ctx, p->sums) + i * TILE_N;
        for (int64_t lane = 0; lane < min64(TILE_N, l->units - panel); lane += VLEN) {
            vf32 sum = vf32_load(diff + panel + lane);
            for (int64_t gate = 0; gate < g->gates; gate++)
                sum += vf32_load(sums + gate * GATE_SUMS + lane);
            vf32_store(diff + panel + lane, sum);
        }
    }
}

NOINLINE void finish_panel(const struct rnn_params *p, const struct context *ctx, int64_t direction,
                           const struct running *r, int64_t phase, int64_t panel)
{
    const struct rnn_layer *l = &p->layer;
    for (int64_t i = 0; i < r->count; i++)
        for (int64_t unit = panel; unit < min64(panel + TILE_N, l->units); unit += VLEN) {
            int64_t row = r->rows[i], time = r->times[i];
            int64_t carried = (direction * l->batch + row) * p->carry.pitch + unit;
            struct site s = {
                l->units,
                l->units - unit,
                saved_row(l, ctx, direction, time, row) + unit,
                sequence_row(p, ctx, direction, time, row) + unit,
                (float *)at(ctx, p->carry.states) + carried,
                (float *)at(ctx, p->carry.cells) + carried,
                gradient_row(p, ctx, p->input_gradients, direction, time, row) + unit,
                gradient_row(p, ctx, p->state_gradients, direction, time, row) + unit,
            };
            if (phase == 0)
                gate_gradients(l->algorithm, &s);
            else
                reset_gradient(&s,
                               vf32_load((float *)at(ctx, p->sums) + i * TILE_N + unit - panel));
        }
}

static void clear_padding(const struct rnn_params *p, const struct context *ctx,
                          const struct part *part, int64_t time)
{
    const struct rnn_layer *l = &p->layer;
    const struct ref buffers[] = {p->input_gradients, p->state_gradients};
    for (int64_t row = part->row; row < part->end_row; row++)
        for (int i = 0; i < 2 && time >= sequence_length(l, ctx, row); i++)
            clear_units(l, part, gradient_row(p, ctx, buffers[i], part->direction, time, row),
                        l->gates);
}

KERNEL(rnn_backward, rnn_params)
{
    const struct rnn_layer *l = &p->layer;
    int64_t phases = phases_of(l);
    struct part part = part_of(p, item, l->steps * phases + 1);
    struct running r, multiplied;
    int64_t direction = part.direction;
    struct gate_product g = {.direction = direction, .gate_step = l->units};
    for (int64_t round = part.round; round < part.end_round; round++) {
        int64_t phase = round % phases, step = l->steps - 1 - round / phases;
        find_running(l, ctx, &part, step, &r);
        find_running(l, ctx, &part, step + 1 - phase, &multiplied);
        if (phase == 0)
            clear_padding(p, ctx, &part, step);
        g.first_gate = 2 * phase, g.gates = phases == 1 ? l->gates : 2 - phase;
        g.count = multiplied.count;
        for (int64_t i = 0; i < g.count; i++)
            g.rows[i] = (uintptr_t)(gradient_row(p, ctx, p->state_gradients, direction,
                                                 multiplied.times[i], multiplied.rows[i]) +
                                    g.first_gate * l->units);
        for (int64_t nth = 0; nth * TILE_N < part.units; nth++) {
            int64_t unit = panel_unit(&part, step, nth);
            for (int64_t i = 0; i < r.count; i++)
                prefetch_units(saved_row(l, ctx, direction, r.times[i], r.rows[i]) + unit, l->units,
                               l->saved);
            multiply_gates(p, ctx, &g, unit, panel_unit(&part, step, nth + 1));
            if (phase == 0)
                add_sums(p, ctx, &g, &multiplied, unit);
            finish_panel(p, ctx, direction, &r, phase, unit);
        }
    }
}
