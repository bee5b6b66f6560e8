/* Each lane does a transform of its own, so a point is a vector of real parts and one of imaginary parts, and no pass
   moves anything between lanes. Points are loaded into their digit-reversed places, and then each pass joins `radix`
   transforms into a longer one, in place. An inverse is the same transform of the points in the opposite order. */
#include "fourier.h"

#include "vec_lanes.h"

#if defined(__GNUC__)
#define UNROLL_TWICE _Pragma("GCC unroll 2")
#else
#define UNROLL_TWICE
#endif

typedef struct {
    vf re, im;
} Point;

TR_INLINE Point plus(Point a, Point b) { return (Point){v_add(a.re, b.re), v_add(a.im, b.im)}; }
TR_INLINE Point minus(Point a, Point b) { return (Point){v_sub(a.re, b.re), v_sub(a.im, b.im)}; }
TR_INLINE Point conjugate(Point a) { return (Point){a.re, v_neg(a.im)}; }
TR_INLINE Point scaled(Point a, vf by) { return (Point){v_mul(a.re, by), v_mul(a.im, by)}; }

/* a + i b, a - i b, and a + by b. */
TR_INLINE Point plus_i(Point a, Point b) { return (Point){v_sub(a.re, b.im), v_add(a.im, b.re)}; }
TR_INLINE Point minus_i(Point a, Point b) { return (Point){v_add(a.re, b.im), v_sub(a.im, b.re)}; }
TR_INLINE Point plus_times(Point a, float by, Point b) {
    return (Point){v_fma(v_set(by), b.re, a.re), v_fma(v_set(by), b.im, a.im)};
}

TR_INLINE Point turned(Point a, const float *root) {
    const vf re = v_set(root[0]), im = v_set(root[1]);
    return (Point){v_fma(a.re, re, v_neg(v_mul(a.im, im))), v_fma(a.re, im, v_mul(a.im, re))};
}

/* The transform of `radix` points that lie `span` apart, after turning point j by roots[j * turn]. An odd radix adds
   and subtracts opposite points first, which halves the products. Its own roots are `root_step` apart. */
TR_INLINE void butterfly(int radix, Point *x, int64_t span, const float *roots, int64_t turn, int64_t root_step) {
    Point sums[LARGEST_RADIX / 2], differences[LARGEST_RADIX / 2];
    const Point first = x[0];
    Point total = first;
    UNROLL_TWICE
    for (int j = 1; j <= radix / 2; j++) {
        const Point a = turned(x[j * span], roots + j * turn);
        const Point b = turned(x[(radix - j) * span], roots + (radix - j) * turn);
        sums[j - 1] = plus(a, b);
        differences[j - 1] = minus(a, b);
        total = plus(total, sums[j - 1]);
    }
    x[0] = total;
    UNROLL_TWICE
    for (int k = 1; k <= radix / 2; k++) {
        Point even = first, odd = {v_zero(), v_zero()};
        UNROLL_TWICE
        for (int j = 1, power = k; j <= radix / 2; j++, power += power + k < radix ? k : k - radix) {
            even = plus_times(even, roots[power * root_step], sums[j - 1]);
            odd = plus_times(odd, roots[power * root_step + 1], differences[j - 1]);
        }
        x[k * span] = plus_i(even, odd);
        x[(radix - k) * span] = minus_i(even, odd);
    }
}

TR_INLINE void butterfly_2(Point *x, int64_t span, const float *roots, int64_t turn) {
    const Point a = x[0], b = turn ? turned(x[span], roots + turn) : x[span];
    x[0] = plus(a, b);
    x[span] = minus(a, b);
}

TR_INLINE void butterfly_4(Point *x, int64_t span, const float *roots, int64_t turn) {
    Point a = x[0], b = x[span], c = x[2 * span], d = x[3 * span];
    if (turn) {
        b = turned(b, roots + turn);
        c = turned(c, roots + 2 * turn);
        d = turned(d, roots + 3 * turn);
    }
    x[0] = plus(plus(a, c), plus(b, d));
    x[span] = minus_i(minus(a, c), minus(b, d));
    x[2 * span] = minus(plus(a, c), plus(b, d));
    x[3 * span] = plus_i(minus(a, c), minus(b, d));
}

enum { CACHED_POINTS = 16384 / sizeof(Point) };

/* The first `passes` passes, over `points`. What does not fit the first cache is done a part at a time. */
static void transform(const Plan *plan, Point *x, int64_t points, int passes) {
    int pass = 0;
    int64_t span = 1;
    if (points > CACHED_POINTS) {
        pass = passes - 1;
        span = points / plan->radices[pass];
        for (int64_t start = 0; start < points; start += span)
            transform(plan, x + start, span, pass);
    }
    for (; pass < passes; span *= plan->radices[pass++]) {
        const int radix = plan->radices[pass];
        const int64_t root_step = 2 * plan->length / radix, turn = root_step / span;
        const float *roots = plan->roots;
#define EACH(k)                                                                                                        \
    for (Point *group = x; group < x + points; group += radix * span)                                                  \
        for (int64_t k = 0; k < span; k++)
        if (radix == 4)
            EACH(k)
                butterfly_4(group + k, span, roots, k * turn);
        else if (radix == 2)
            EACH(k)
                butterfly_2(group + k, span, roots, k * turn);
        else if (radix == 3)
            EACH(k)
                butterfly(3, group + k, span, roots, k * turn, root_step);
        else if (radix == 5)
            EACH(k)
                butterfly(5, group + k, span, roots, k * turn, root_step);
        else
            EACH(k)
                butterfly(radix, group + k, span, roots, k * turn, root_step);
    }
}

/* From the transform of the even samples plus i times the odd ones, to twice the real transform. */
static void split_spectrum(const Plan *plan, Point *x) {
    const int64_t points = plan->points;
    x[points] = x[0];
    for (int64_t k = 0; k <= points / 2; k++) {
        const Point a = x[k], b = conjugate(x[points - k]);
        const Point even = plus(a, b), odd = turned(minus(a, b), plan->roots + 2 * k);
        x[k] = minus_i(even, odd);
        x[points - k] = conjugate(plus_i(even, odd));
    }
}

/* The other way, on points that are in their places. The first and the last count as real. */
static void join_spectrum(const Plan *plan, Point *x) {
    const int64_t points = plan->points;
    x[0] = (Point){v_add(x[0].re, x[points].re), v_sub(x[0].re, x[points].re)};
    for (int64_t k = 1; k <= points / 2; k++) {
        Point *low = x + plan->order[k], *high = x + plan->order[points - k];
        const Point a = *low, b = conjugate(*high);
        const Point even = plus(a, b), odd = turned(minus(a, b), plan->roots + 2 * (plan->length - k));
        *low = plus_i(even, odd);
        *high = conjugate(minus_i(even, odd));
    }
}

/* Float f of each row goes to the point f >> paired, as its part f & paired. */
static void load_rows(const Plan *plan, const Rows *rows, vf *work, const float *in, int64_t count, int paired) {
    const int64_t size = rows->input_size, step = rows->input_step;
    for (int64_t start = 0; start < size; start += VL) {
        const vtail tail = v_tail(size - start < VL ? size - start : VL);
        vf tile[VL];
        TR_UNROLL
        for (int i = 0; i < VL; i++) {
            const float *row = in + (i < count ? i : 0) * step + start;
            v_prefetch(row + 2 * VL);
            tile[i] = v_load_tail(row, tail);
        }
        if (rows->window) {
            const vf window = v_load_tail(rows->window + start, tail);
            TR_UNROLL
            for (int i = 0; i < VL; i++)
                tile[i] = v_mul(tile[i], window);
        }
        v_transpose(tile);
        TR_UNROLL
        for (int i = 0; i < VL; i++) {
            const int64_t f = start + i;
            if (TR_LIKELY(f < size)) work[2 * (int64_t)plan->order[f >> paired] + (f & paired)] = tile[i];
        }
    }
}

/* Float f of each row is `scale` times the vector f * stride. */
static void store_rows(float *out, int64_t size, int64_t count, const vf *work, int64_t stride, float scale) {
    for (int64_t start = 0; start < size; start += VL) {
        vf tile[VL];
        TR_UNROLL
        for (int i = 0; i < VL; i++)
            tile[i] = v_mul(work[(start + i < size ? start + i : start) * stride], v_set(scale));
        v_transpose(tile);
        if (TR_LIKELY(count == VL && start + VL <= size)) {
            TR_UNROLL
            for (int i = 0; i < VL; i++) {
                v_prefetch(out + i * size + start + 2 * VL);
                v_store(out + i * size + start, tile[i]);
            }
            continue;
        }
        float spilled[VL][VL];
        TR_UNROLL
        for (int i = 0; i < VL; i++)
            v_store(spilled[i], tile[i]);
        for (int64_t i = 0; i < count; i++)
            v_store_some(out + i * size + start, v_load(spilled[i]), size - start);
    }
}

static void transform_rows(const Plan *plan, const Rows *rows, float *out, const float *in, int64_t count,
                           float *work) {
    Point *x = (Point *)work;
    const int64_t points = plan->points;
    const int halved = points < plan->length, from_real = plan->is_real && !plan->is_inverse;
    const int to_real = plan->is_real && plan->is_inverse;
    float scale = plan->is_inverse ? 1.0f / (float)plan->length : halved ? 0.5f : 1.0f;
    if (from_real && rows->input_size < 2 * points) memset(x, 0, (size_t)points * sizeof(Point));
    load_rows(plan, rows, (vf *)x, in, count, halved || !from_real);
    if (to_real && halved) join_spectrum(plan, x);
    if (to_real && !halved) {
        x[0].im = v_zero();
        for (int64_t k = 1; k <= points / 2; k++)
            x[plan->order[points - k]] = conjugate(x[plan->order[k]]);
    }
    transform(plan, x, points, plan->passes);
    if (from_real && halved) split_spectrum(plan, x);
    if (rows->form != COMPLEX_PARTS) {
        for (int64_t k = 0; k < rows->output_step; k++) {
            const Point bin = scaled(x[k], v_set(scale));
            x[k].re = rows->form == POWERS ? v_fma(bin.re, bin.re, v_mul(bin.im, bin.im)) : v_hypot(bin.re, bin.im);
        }
        scale = 1;
    }
    store_rows(out, rows->output_step, count, (vf *)x, rows->form != COMPLEX_PARTS || (to_real && !halved) ? 2 : 1,
               scale);
}

static void transform_columns(const Plan *plan, int64_t step, float *out, const float *in, int64_t count, float *work) {
    Point *x = (Point *)work;
    const int64_t rest = 2 * count - VL; /* floats after the first vector */
    const vf scale = v_set(plan->is_inverse ? 1.0f / (float)plan->length : 1.0f);
    for (int64_t k = 0; k < plan->points; k++, in += step) {
        Point *point = x + plan->order[k];
        v_unzip(v_load_some(in, 2 * count), rest > 0 ? v_load_some(in + VL, rest) : v_zero(), &point->re, &point->im);
    }
    transform(plan, x, plan->points, plan->passes);
    for (int64_t k = 0; k < plan->points; k++, out += step) {
        vf low, high;
        v_zip(v_mul(x[k].re, scale), v_mul(x[k].im, scale), &low, &high);
        v_store_some(out, low, 2 * count);
        if (rest > 0) v_store_some(out + VL, high, rest);
    }
}

const FourierKernels TR_TABLE(fourier_kernels) = {VL, transform_rows, transform_columns};
