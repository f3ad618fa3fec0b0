/* Depthwise and small groups on integers. include/integer_groups.h describes the lanes. */
#include "include/integer_groups.h"
#include "kernels/product/pixels.h"
#include "kernels/product/requantize.h"
#include "kernels/product/words.h"
#include "kernels/product/zero_points.h"

enum {
    PER_WORD = INT8_SOURCE == TYPE_NONE ? 2 : 4,
    /* The outputs of a line that are summed at once. */
    RUN = TILE_M * TILE_V >= 24 ? 4 : 2
};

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
        int64_t col = item * SPAN + c, lane = c % 4 * VLEN + c / 4;
        int32_t sum = 0;
        for (int64_t step = 0; step < steps; step++)
            span[step * SPAN + lane] =
                col < p->cols ? weights_word(p, at(ctx, p->src), col, step, &sum) : 0;
        span[steps * SPAN + lane] = sum;
    }
}

/* The inputs of an item. Every code is xored with `flip`, which makes it fit the word. */
struct inputs {
    int64_t pixels, cols, step;
    struct range inside;
    vu8 flip, padding;
};

/* Each line's first pixel that is inside the image, or null for a line of padding. */
INLINE vu8 load_pixel(const struct inputs *in, int whole, const char *line, int64_t offset)
{
    if (!line)
        return in->padding;
    return (whole ? (vu8)vs32_load(line + offset) : vu8_load_some(line + offset, in->cols)) ^
           in->flip;
}

INLINE void pad_line(const struct inputs *in, int64_t vectors, vs32 *to)
{
    vs32 padding = PER_WORD == 4 ? (vs32)in->padding : (vs32)((vu16)in->padding >> 8);
    for (int64_t i = 0; i < in->inside.first * vectors; i++)
        to[i] = padding;
    for (int64_t i = in->inside.end * vectors; i < in->pixels * vectors; i++)
        to[i] = padding;
}

INLINE void stack_lines_as(int whole, int count, struct inputs in, const char *const *from,
                           vs32 *to)
{
    const char *lines[4];
    UNROLLED_FOR (int i = 0; i < count; i++)
        lines[i] = from[i];
    vs32 *end = to + 4 * in.inside.end;
    to += 4 * in.inside.first;
    for (int64_t offset = 0; to < end; to += 4, offset += in.step) {
        vu8 x[4] = {0};
        UNROLLED_FOR (int i = 0; i < count; i++)
            x[i] = vu8_transpose_segments(load_pixel(&in, whole, lines[i], offset));
        UNROLLED_FOR (int v = 0; v < 4; v++) {
            vu8 first = vu8_zip(x[0], x[1], 1, v / 2), second = vu8_zip(x[2], x[3], 1, v / 2);
            to[v] = (vs32)vu8_zip(first, second, PER_WORD / 2, v % 2);
        }
    }
}

/* Four vectors of words for each pixel, from up to PER_WORD lines. */
NOINLINE void stack_lines(const struct inputs *in, const char *const *lines, int64_t count,
                          vs32 *to)
{
    if (in->cols < SPAN)
        stack_lines_as(0, PER_WORD, *in, lines, to);
    else if (count < PER_WORD)
        stack_lines_as(1, PER_WORD - 1, *in, lines, to);
    else
        stack_lines_as(1, PER_WORD, *in, lines, to);
}

/* For each pixel, a vector for each word of a bundle. `picks` has their shuffles. */
NOINLINE void spread_line(const struct inputs *inputs, const char *line, const char *picks,
                          int64_t words, vs32 *to)
{
    const struct inputs in = *inputs;
    vs32 *end = to + words * in.inside.end;
    to += words * in.inside.first;
    for (int64_t offset = 0; to < end; offset += in.step) {
        vu8 x =
            in.cols < SPAN ? load_pixel(&in, 0, line, offset) : load_pixel(&in, 1, line, offset);
        for (int64_t word = 0; word < words; word++)
            *to++ = (vs32)vu8_shuffle(x, picks + 16 * word);
    }
}

static void plan_picks(int64_t bundle, char *picks)
{
    for (int word = 0; word < bundle / PER_WORD; word++)
        for (int byte = 0; byte < 16; byte++) {
            int channel = (byte & -(int)bundle) + word * PER_WORD + byte % 4 * PER_WORD / 4;
            *picks++ = (char)(PER_WORD == 2 && byte % 2 ? 0x80 : channel);
        }
}

/* A line of outputs. Each step's word of its first pixel is `offsets` bytes into `held`. */
struct line {
    vs32 start[4];
    struct requantizer requantizer;
    const char *held, *weights;
    const int32_t *offsets;
    int64_t steps, pixel_bytes, width, cols;
    char *out; /* dst's codes, or else rows of SPAN sums */
    int64_t out_stride;
};

/* Puts the lanes in the order of their channels. */
INLINE void store_sums(const vs32 sum[4], char *out)
{
    UNROLLED_FOR (int j = 0; j < 4; j++) {
        vu8 first = vu8_zip((vu8)sum[0], (vu8)sum[1], 4, j / 2);
        vu8 second = vu8_zip((vu8)sum[2], (vu8)sum[3], 4, j / 2);
        char *places[SEGMENTS];
        UNROLLED_FOR (int s = 0; s < SEGMENTS; s++)
            places[s] = out + 16 * (4 * s + j);
        vu8_store_segments(places, vu8_zip(first, second, 8, j % 2));
    }
}

INLINE void sum_run(int stacks, int quantizes, int run, const struct line *l, const char *held,
                    char *out)
{
    vs32 sum[RUN][4];
    UNROLLED_FOR (int i = 0; i < run; i++)
        UNROLLED_FOR (int v = 0; v < 4; v++)
            sum[i][v] = l->start[v];
    const char *weights = l->weights;
    const int32_t *offset = l->offsets, *end = offset + l->steps;
    do {
        const char *words = held + *offset;
        vs32 w[4];
        UNROLLED_FOR (int v = 0; v < 4; v++, weights += VBYTES)
            w[v] = vs32_load(weights);
        UNROLLED_FOR (int i = 0; i < run; i++, words += l->pixel_bytes) {
            OPAQUE(words);
            UNROLLED_FOR (int v = 0; v < 4; v++) {
                vs32 next = vs32_dot(sum[i][v], ((const vs32 *)words)[stacks ? v : 0], w[v]);
                PIN_VECTOR(next);
                sum[i][v] = next;
            }
        }
    } while (++offset != end);
    UNROLLED_FOR (int i = 0; i < run; i++, out += l->out_stride) {
        /* The line's constants are better read again than spilled. */
        OPAQUE(l);
        if (!quantizes) {
            store_sums(sum[i], out);
            continue;
        }
        vu8 codes = vu8_transpose_segments(requantize(&l->requantizer, sum[i], 4));
        if (__builtin_expect(l->cols == SPAN, 1))
            vs32_store(out, (vs32)codes);
        else
            vu8_store_some(out, codes, l->cols);
    }
}

INLINE void sum_line(int stacks, int quantizes, const struct line *l)
{
    int64_t x = 0;
    for (; x + RUN <= l->width; x += RUN)
        sum_run(stacks, quantizes, RUN, l, l->held + x * l->pixel_bytes,
                l->out + x * l->out_stride);
    for (; x < l->width; x++)
        sum_run(stacks, quantizes, 1, l, l->held + x * l->pixel_bytes, l->out + x * l->out_stride);
}

#define DEFINE_LINE(stacks, quantizes)                                                             \
    static void sum_line_##stacks##_##quantizes(const struct line *l)                              \
    {                                                                                              \
        sum_line(stacks, quantizes, l);                                                            \
    }
DEFINE_LINE(0, 0)
DEFINE_LINE(0, 1)
DEFINE_LINE(1, 0)
DEFINE_LINE(1, 1)

/* Reorders four vectors from the order of their channels to that of the sums. */
static void deal(vf32 values[4])
{
    vf32 given[4];
    memcpy(given, values, sizeof given);
    vs32 lane = vs32_iota();
    UNROLLED_FOR (int v = 0; v < 4; v++)
        UNROLLED_FOR (int part = 0; part < 4; part++)
            values[v] = vf32_select(lane / SEGMENTS == part,
                                    vf32_permute(given[part], (4 * lane + v) % VLEN), values[v]);
}

/* Whether the kernel can store the codes itself. */
static int start_codes(const struct output *o, const struct context *ctx, int64_t row, int64_t col,
                       struct line *l)
{
    struct requantizer *q = &l->requantizer;
    if (!load_requantizer(q, o, ctx, &(struct block){NULL, 0, row, l->width, col, l->cols}))
        return 0;
    deal(q->exact.weights_scale);
    deal(q->exact.bias);
    return start_requantizer(q, o->epilogue.operands[0].type);
}

KERNEL(integer_groups, integer_groups_params)
{
    static void (*const forms[2][2])(const struct line *) = {{sum_line_0_0, sum_line_0_1},
                                                             {sum_line_1_0, sum_line_1_1}};
    const struct image *src = &p->src;
    const struct window *d = &src->windows[0], *h = d + 1, *w = d + 2;
    const struct group_words *words = &p->words;
    const struct output *o = &p->output;
    int64_t col = take_digit(&item, ceil_div(p->cols, SPAN)) * SPAN;
    int64_t x = take_digit(&item, ceil_div(w->output, p->block_width)) * p->block_width;
    int64_t y = take_digit(&item, ceil_div(h->output, p->block_height)) * p->block_height;
    int64_t row = (item * h->output + y) * w->output + x;
    int64_t z = take_digit(&item, d->output) * d->stride - d->before;

    int shift = word_shift(INT8_SOURCE == TYPE_S8 ? WORD_S8 : WORD_U8, src->type);
    uint32_t zero_point = source_zero_point(o, ctx, 0, shift);
    struct inputs in = {
        p->pixels,        min64(SPAN, p->cols - col),
        src->strides[4],  range_inside(x * w->stride - w->before, 1, p->pixels, w->input),
        vu8_splat(shift), vu8_splat((int)zero_point)};
    uintptr_t image = (uintptr_t)at(ctx, src->at) + (uintptr_t)(item * src->strides[0] + col) +
                      (uintptr_t)(x * w->stride - w->before + in.inside.first) * (uintptr_t)in.step;

    int32_t offsets[GROUPS_MAX_STEPS];
    int64_t tap_words = words->stacks ? 1 : words->bundle / PER_WORD;
    int64_t vectors = words->stacks ? 4 : tap_words, line_vectors = vectors * p->pixels;
    int64_t slots = words->stacks ? ceil_div(words->lines, PER_WORD) : words->lines;
    vs32 *held = at(ctx, p->held);
    struct line l;
    l.held = (const char *)held;
    l.weights = (const char *)at(ctx, p->weights) + 4 * col * (words->steps + 1);
    l.offsets = offsets;
    l.steps = words->steps;
    l.pixel_bytes = w->stride * vectors * VBYTES;
    l.width = min64(p->block_width, w->output - x);
    l.cols = in.cols;
    UNROLLED_FOR (int v = 0; v < 4; v++)
        l.start[v] = (vs32)((vu32)vs32_load(l.weights + (4 * l.steps + v) * VBYTES) * -zero_point);
    int quantizes = start_codes(o, ctx, row, col, &l);

    /* Which input line each slot holds, so that the next lines of outputs can use it too. */
    int64_t tags[GROUPS_MAX_LINES];
    char picks[16 * 16 / PER_WORD];
    if (!words->stacks)
        plan_picks(words->bundle, picks);
    for (int64_t slot = 0; slot < slots; slot++) {
        tags[slot] = -1;
        pad_line(&in, vectors, held + slot * line_vectors);
    }

    for (int64_t end = min64(y + p->block_height, h->output); y < end; y++, row += w->output) {
        const char *lines[GROUPS_MAX_LINES + PER_WORD], **line = lines;
        for (int64_t kd = 0; kd < d->kernel; kd++)
            for (int64_t kh = 0; kh < h->kernel; kh++) {
                struct point point = {z + kd * d->dilation,
                                      y * h->stride - h->before + kh * h->dilation, 0};
                int inside = (uint64_t)point.z < (uint64_t)d->input &&
                             (uint64_t)point.y < (uint64_t)h->input;
                *line++ = inside ? (const char *)(image + point_offset(src, point)) : NULL;
            }
        memset(line, 0, PER_WORD * sizeof *line);

        int32_t *offset = offsets;
        for (int64_t i = 0; i < slots; i++) {
            int64_t slot = i;
            if (words->stacks) {
                stack_lines(&in, lines + i * PER_WORD, words->lines - i * PER_WORD,
                            held + slot * line_vectors);
            } else {
                int64_t kh = i % h->kernel, tag = y * h->stride + kh * h->dilation;
                slot += tag / h->dilation % h->kernel - kh;
                if (tags[slot] != tag)
                    spread_line(&in, lines[i], picks, tap_words, held + slot * line_vectors);
                tags[slot] = tag;
            }
            for (int64_t tap = 0; tap < words->taps; tap++)
                for (int64_t word = 0; word < tap_words; word++)
                    *offset++ = (int32_t)(VBYTES * (slot * line_vectors +
                                                    tap * w->dilation * vectors + word));
        }

        l.out = quantizes ? operand_at(&o->epilogue, ctx, 0, row, col) : at(ctx, p->sums);
        l.out_stride = quantizes ? operand_row_stride(&o->epilogue, 0) : 4 * SPAN;
        forms[words->stacks][quantizes](&l);
        if (!quantizes)
            output_block(o, ctx, &(struct block){(float *)l.out, SPAN, row, l.width, col, l.cols},
                         1);
    }
}
