/* Depthwise and small groups on integers. include/integer_groups.h describes the lanes. */
#include "include/integer_groups.h"
#include "kernels/product/pixels.h"
#include "kernels/product/requantize.h"
#include "kernels/product/words.h"
#include "kernels/product/zero_points.h"

enum {
    PER_WORD = INT8_SOURCE == TYPE_NONE ? 2 : 4,
    /* The outputs of a line that are summed at once. */
    RUN = TILE_M * TILE_V >= 24 ? 4 : TILE_M / 2,
    /* The room for a window's lines, with nulls that fill the last word. */
    LINES = GROUPS_MAX_LINES + PER_WORD
};

/* How much of a vector a pixel fills. Half a span is `FOLDED` with that of the next output line. */
enum fill { WHOLE, PART, FOLDED };

/* The inputs of an item. Every code is xored with `flip`, which makes it fit the word. */
struct inputs {
    enum fill fill;
    int64_t pixels, cols, step;
    struct range inside;
    vu8 flip, padding;
};

/* A line is its first pixel that is inside the image, or null for a line of padding. */
INLINE vu8 load_pixel(const struct inputs *in, enum fill fill, const char *line, const char *next,
                      int64_t offset)
{
    if (fill == FOLDED)
        return vu8_load_halves(line ? line + offset : (const char *)&in->padding,
                               next ? next + offset : (const char *)&in->padding);
    if (!line)
        return in->padding;
    return fill == WHOLE ? (vu8)vs32_load(line + offset) : vu8_load_some(line + offset, in->cols);
}

INLINE void pad_line(const struct inputs *in, int64_t vectors, vs32 *to)
{
    vu8 bytes = in->padding ^ in->flip;
    vs32 padding = PER_WORD == 4 ? (vs32)bytes : (vs32)((vu16)bytes >> 8);
    for (int64_t i = 0; i < in->inside.first * vectors; i++)
        to[i] = padding;
    for (int64_t i = in->inside.end * vectors; i < in->pixels * vectors; i++)
        to[i] = padding;
}

INLINE void stack_lines_as(enum fill fill, int count, struct inputs in, const char *const *from,
                           vs32 *to)
{
    const char *lines[4], *next[4];
    UNROLLED_FOR (int i = 0; i < count; i++) {
        lines[i] = from[i];
        next[i] = fill == FOLDED ? from[LINES + i] : NULL;
    }
    vs32 *end = to + 4 * in.inside.end;
    to += 4 * in.inside.first;
    for (int64_t offset = 0; to < end; to += 4, offset += in.step) {
        vu8 x[4] = {0};
        UNROLLED_FOR (int i = 0; i < count; i++)
            x[i] =
                vu8_transpose_segments(load_pixel(&in, fill, lines[i], next[i], offset) ^ in.flip);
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
    if (in->fill == PART)
        stack_lines_as(PART, PER_WORD, *in, lines, to);
    else if (in->fill == FOLDED)
        stack_lines_as(FOLDED, PER_WORD, *in, lines, to);
    else if (count < PER_WORD)
        stack_lines_as(WHOLE, PER_WORD - 1, *in, lines, to);
    else
        stack_lines_as(WHOLE, PER_WORD, *in, lines, to);
}

INLINE void spread_line_as(enum fill fill, int words, struct inputs in, const char *line,
                           const char *restrict picks, vs32 *restrict to)
{
    vs32 *end = to + words * in.inside.end;
    to += words * in.inside.first;
    for (int64_t offset = 0; to < end; to += words, offset += in.step) {
        vu8 x = load_pixel(&in, fill, line, NULL, offset) ^ in.flip;
        UNROLLED_FOR (int word = 0; word < words; word++)
            to[word] = (vs32)vu8_shuffle(x, picks + 16 * word);
    }
}

/* For each pixel, a vector for each word of a bundle. `picks` has their shuffles. */
NOINLINE void spread_line(const struct inputs *in, const char *line, const char *picks,
                          int64_t bundle, vs32 *to)
{
    UNROLLED_FOR (int size = 4; size <= 16; size *= 2)
        if (bundle == size && in->fill == WHOLE)
            spread_line_as(WHOLE, size / PER_WORD, *in, line, picks, to);
        else if (bundle == size)
            spread_line_as(PART, size / PER_WORD, *in, line, picks, to);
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
    int64_t out_stride, next_line;
    enum fill fill;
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

/* It holds as many vectors of weights at once as the register tile does. */
INLINE void add_step(int stacks, int run, vs32 sum[RUN][4], const char *held, int64_t pixel_bytes,
                     const char *weights)
{
    UNROLLED_FOR (int first = 0; first < 4; first += TILE_V) {
        vs32 w[TILE_V];
        UNROLLED_FOR (int v = 0; v < TILE_V; v++)
            w[v] = vs32_load(weights + (first + v) * VBYTES);
        const char *pixel = held;
        UNROLLED_FOR (int i = 0; i < run; i++, pixel += pixel_bytes) {
            OPAQUE(pixel);
            const vs32 *words = (const vs32 *)pixel;
            vs32 *to = &sum[i][first];
#ifdef ACCUMULATE_DOT_PAIR
            if (!stacks) {
                vs32 x = *words;
                ACCUMULATE_DOT_PAIR(to[0], to[1], x, w[0], w[1]);
                continue;
            }
#endif
            UNROLLED_FOR (int v = 0; v < TILE_V; v++) {
                vs32 next = vs32_dot(to[v], words[stacks ? first + v : 0], w[v]);
                PIN_VECTOR(next);
                to[v] = next;
            }
        }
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
    for (; offset != end; offset++, weights += 4 * VBYTES)
        add_step(stacks, run, sum, held + *offset, l->pixel_bytes, weights);
    vf32 held_scales[4];
    const vf32 *scales = quantizes ? hold_scales(&l->requantizer, held_scales, 4) : NULL;
    UNROLLED_FOR (int i = 0; i < run; i++, out += l->out_stride) {
        /* The line's constants are better read again than spilled. */
        OPAQUE(l);
        if (!quantizes) {
            store_sums(sum[i], out);
            continue;
        }
        vu8 codes = vu8_transpose_segments(requantize(&l->requantizer, scales, sum[i], 4));
        if (__builtin_expect(l->fill == WHOLE, 1))
            vs32_store(out, (vs32)codes);
        else if (l->fill == FOLDED)
            vu8_store_halves(out, out + l->next_line, codes);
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
static void deal(vf32 values[4], int64_t cols)
{
    vf32 given[4];
    UNROLLED_FOR (int v = 0; v < 4; v++)
        given[v] = values[cols == SPAN / 2 ? v % 2 : v];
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
    deal(q->exact.weights_scale, l->cols);
    deal(q->exact.bias, l->cols);
    return start_requantizer(q, o->epilogue.operands[0].type);
}

/* Those of the windows of output line `y`, whose first plane is `z`. */
INLINE void find_lines(const struct image *src, uintptr_t image, int64_t z, int64_t y,
                       const char **lines)
{
    const struct window *d = &src->windows[0], *h = d + 1;
    for (int64_t kd = 0; kd < d->kernel; kd++)
        for (int64_t kh = 0; kh < h->kernel; kh++) {
            struct point at = {z + kd * d->dilation, y * h->stride - h->before + kh * h->dilation,
                               0};
            int inside = (uint64_t)at.z < (uint64_t)d->input && (uint64_t)at.y < (uint64_t)h->input;
            *lines++ = inside ? (const char *)(image + point_offset(src, at)) : NULL;
        }
    memset(lines, 0, PER_WORD * sizeof *lines);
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
    struct inputs in = {p->cols - col < SPAN ? PART : WHOLE,
                        p->pixels,
                        min64(SPAN, p->cols - col),
                        src->strides[4],
                        range_inside(x * w->stride - w->before, 1, p->pixels, w->input),
                        vu8_splat(shift),
                        vu8_splat((int)zero_point ^ shift)};
    uintptr_t image = (uintptr_t)at(ctx, src->at) + (uintptr_t)(item * src->strides[0] + col) +
                      (uintptr_t)(x * w->stride - w->before + in.inside.first) * (uintptr_t)in.step;

    int32_t in_line[GROUPS_MAX_STEPS + VLEN], offsets[GROUPS_MAX_STEPS + VLEN];
    int64_t tap_words = words->stacks ? 1 : words->bundle / PER_WORD;
    int64_t vectors = words->stacks ? 4 : tap_words, line_vectors = vectors * p->pixels;
    int64_t slots = words->stacks ? ceil_div(words->lines, PER_WORD) : words->lines;
    int64_t line_steps = 0;
    for (int64_t tap = 0; tap < words->taps; tap++)
        for (int64_t word = 0; word < tap_words; word++)
            in_line[line_steps++] = (int32_t)(VBYTES * (tap * w->dilation * vectors + word));
    vs32_store(in_line + line_steps, (vs32){0});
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
    if (quantizes && words->stacks && in.cols == SPAN / 2)
        in.fill = FOLDED;
    l.fill = in.fill;

    /* Which input line each slot holds, so that the next lines of outputs can use it too. */
    int64_t tags[GROUPS_MAX_LINES];
    char picks[16 * 16 / PER_WORD];
    if (!words->stacks)
        plan_picks(words->bundle, picks);
    for (int64_t slot = 0; slot < slots; slot++) {
        tags[slot] = -1;
        pad_line(&in, vectors, held + slot * line_vectors);
    }

    int64_t end = min64(y + p->block_height, h->output), together = in.fill == FOLDED ? 2 : 1;
    for (; y < end; y += together, row += together * w->output) {
        /* A last line is folded with itself. */
        int64_t ahead = in.fill == FOLDED && y + 1 < end;
        const char *lines[2 * LINES];
        find_lines(src, image, z, y, lines);
        if (in.fill == FOLDED)
            find_lines(src, image, z, y + ahead, lines + LINES);

        /* An input line keeps its slot as the window moves down. */
        int64_t turn = words->stacks ? 0 : y * h->stride / h->dilation % h->kernel;
        for (int64_t i = 0, kh = 0; i < slots; i++, kh = kh + 1 < h->kernel ? kh + 1 : 0) {
            int64_t slot = i + turn - (kh + turn < h->kernel ? 0 : h->kernel);
            int64_t tag = y * h->stride + kh * h->dilation;
            vs32 *to = held + slot * line_vectors;
            if (words->stacks)
                stack_lines(&in, lines + i * PER_WORD, words->lines - i * PER_WORD, to);
            else if (tags[slot] != tag)
                spread_line(&in, lines[i], picks, words->bundle, to);
            tags[slot] = tag;
            for (int64_t step = 0; step < line_steps; step += VLEN)
                vs32_store(offsets + i * line_steps + step,
                           vs32_load(in_line + step) + (int32_t)(VBYTES * slot * line_vectors));
        }

        l.out = quantizes ? operand_at(&o->epilogue, ctx, 0, row, col) : at(ctx, p->sums);
        l.out_stride = quantizes ? operand_row_stride(&o->epilogue, 0) : 4 * SPAN;
        l.next_line = ahead ? operand_at(&o->epilogue, ctx, 0, row + w->output, col) - l.out : 0;
        forms[words->stacks][quantizes](&l);
        if (!quantizes)
            output_block(o, ctx, &(struct block){(float *)l.out, SPAN, row, l.width, col, l.cols},
                         1);
    }
}
