/* The loops of one type. product.c includes this for each, after defining T, TYPED(name), IS_FLOAT and IS_SCALAR. */

#if IS_SCALAR
#define V T
#define LANES 1
#define SET(x) (x)
#define FMA(a, b, c) ((a) * (b) + (c))
#define DIV(a, b) ((a) / (b))
#define LOAD(p, is_partial) ((void)tail, *(p))
#define STORE(p, x, is_partial) (*(p) = (x))
#else
#define V TYPED(vector)
#define LANES (int)(sizeof(vf) / sizeof(T))
#define SET TYPED(set)
#define FMA TYPED(fma)
#define DIV TYPED(div)
#define LOAD(p, is_partial) TYPED(from_bits)((is_partial) ? v_load_tail((float *)(p), tail) : v_load((float *)(p)))
#define STORE(p, x, is_partial)                                                                                        \
    ((is_partial) ? v_store_tail((float *)(p), TYPED(bits)(x), tail) : v_store((float *)(p), TYPED(bits)(x)))
#endif
#define TAIL(count) v_tail(IS_SCALAR ? 1 : (count) * (int)(sizeof(T) / sizeof(float)))
/* Only vectors of floats are quick enough for the size of a tile to matter much. */
#define IS_TUNED (IS_FLOAT && !IS_SCALAR)
#define WIDEST (IS_TUNED && VREGS == 32 ? 4 : 2)
#define HAS_HEIGHT(rows) (IS_TUNED || (rows) == 4 || (rows) == 1)

/* A strip of tiles, in each matrix of the batch. A tile's sums stay in registers, and are added up in the order of k,
   so that a result does not depend on the tile that it falls in. A width of 0 stands for one partial vector. */
TR_INLINE void TYPED(strip)(const int MR, const int width, const Block *block, const Strip *strip) {
    const int NV = width ? width : 1;
    const int64_t a_row = block->a.row, a_column = block->a.column, b_row = block->b.row, out_row = block->out.row;
    const vtail tail = TAIL(width ? 0 : block->n - strip->column);
    for (int64_t matrix = 0; matrix < block->count; matrix++) {
        for (int64_t row = strip->row; row < strip->end_row; row += MR) {
            const T *a = (T *)block->a.data + matrix * block->a.next + row * a_row;
            const T *b = (T *)block->b.data + matrix * block->b.next + strip->column;
            T *out = (T *)block->out.data + matrix * block->out.next + row * out_row + strip->column;
            V sums[24], factors[4];
            EACH(i, MR * NV)
                sums[i] = SET(0);
            if (block->adds) {
                EACH(i, MR * NV)
                    sums[i] = LOAD(out + i / NV * out_row + i % NV * LANES, !width);
            }
            int64_t left = block->k;
            do {
                EACH(v, NV)
                    factors[v] = LOAD(b + v * LANES, !width);
                EACH(m, MR) {
                    const V x = SET(a[m * a_row]);
                    EACH(v, NV)
                        sums[m * NV + v] = FMA(x, factors[v], sums[m * NV + v]);
                }
                a += a_column;
                b += b_row;
            } while (--left);
            EACH(m, MR) {
                EACH(v, NV)
                    STORE(out + v * LANES, sums[m * NV + v], !width);
                out += out_row;
            }
        }
    }
}

#define DEFINE_STRIP(MR, width)                                                                                        \
    static void TYPED(strip_##MR##x##width)(const Block *block, const Strip *strip) {                                  \
        if (HAS_HEIGHT(MR) && width <= WIDEST && (width || !IS_SCALAR)) TYPED(strip)(MR, width, block, strip);         \
    }
TILES(DEFINE_STRIP)

static void TYPED(by_tiles)(const Block *block) {
    static void (*const strips[])(const Block *, const Strip *) = {TILES(NAME_STRIP)};
    Strip strip = {0};
    while (strip.column < block->n) {
        const int64_t whole = (block->n - strip.column) / LANES, width = whole < WIDEST ? whole : WIDEST;
        strip.end_row = 0;
        for (int kind = 0; strip.end_row < block->m; kind++) {
            const int64_t height = heights[kind], left = block->m - strip.end_row;
            if (left < height || !HAS_HEIGHT(height)) continue;
            const int64_t rest = height == 6 ? left % 6 : left & (height - 1);
            strip.row = strip.end_row;
            strip.end_row = block->m - (height == 6 && rest == 2 ? 8 : rest); /* 4 and 4 are quicker than 6 and 2 */
            strips[width * HEIGHTS + kind](block, &strip);
        }
        strip.column += width ? width * LANES : LANES;
    }
}

TR_INLINE T TYPED(sum_lanes)(V x) {
#if IS_SCALAR
    return x;
#else
    if (IS_FLOAT && sizeof(T) == sizeof(float)) return (T)v_sum_lanes(TYPED(bits)(x));
    T lanes[LANES], sum = 0;
    v_store((float *)lanes, TYPED(bits)(x));
    for (int i = 0; i < LANES; i++)
        sum += lanes[i];
    return sum;
#endif
}

/* The dot products of MR rows with one column. One row alone has four vectors of sums too, to hide their latency. */
TR_INLINE void TYPED(dots)(const int MR, const Block *block, const T *a, const T *b, T *out) {
    const int64_t a_row = block->a.row, depth = block->k;
    const vtail tail = TAIL(depth % LANES);
    V sums[4] = {SET(0), SET(0), SET(0), SET(0)};
    int64_t k = 0;
    if (MR == 1) {
        for (; k + 4 * LANES <= depth; k += 4 * LANES)
            EACH(v, 4)
                sums[v] = FMA(LOAD(a + k + v * LANES, 0), LOAD(b + k + v * LANES, 0), sums[v]);
        EACH(v, 3)
            sums[0] = FMA(sums[v + 1], SET(1), sums[0]);
    }
    for (; k + LANES <= depth; k += LANES)
        EACH(m, MR)
            sums[m] = FMA(LOAD(a + m * a_row + k, 0), LOAD(b + k, 0), sums[m]);
    if (k < depth) {
        EACH(m, MR)
            sums[m] = FMA(LOAD(a + m * a_row + k, 1), LOAD(b + k, 1), sums[m]);
    }
    for (int m = 0; m < MR; m++, out += block->out.row)
        *out = (block->adds ? *out : 0) + TYPED(sum_lanes)(sums[m]);
}

static void TYPED(by_dots)(const Block *block) {
    for (int64_t matrix = 0; matrix < block->count; matrix++) {
        for (int64_t row = 0, rows; row < block->m; row += rows) {
            const T *a = (T *)block->a.data + matrix * block->a.next + row * block->a.row;
            const T *b = (T *)block->b.data + matrix * block->b.next;
            T *out = (T *)block->out.data + matrix * block->out.next + row * block->out.row;
            rows = row + 4 <= block->m ? 4 : 1;
            for (int64_t column = 0; column < block->n; column++, b += block->b.column, out += block->out.column) {
                if (rows == 4)
                    TYPED(dots)(4, block, a, b, out);
                else
                    TYPED(dots)(1, block, a, b, out);
            }
        }
    }
}

static void TYPED(by_scalars)(const Block *given) {
    const Block block = *given;
    for (int64_t row = 0; row < block.m; row++) {
        for (int64_t matrix = 0; matrix < block.count; matrix++) {
            const T *a = (T *)block.a.data + matrix * block.a.next + row * block.a.row;
            const T *b = (T *)block.b.data + matrix * block.b.next;
            T *out = (T *)block.out.data + matrix * block.out.next + row * block.out.row;
            for (int64_t column = 0; column < block.n; column++, b += block.b.column, out += block.out.column) {
                T sum = block.adds ? *out : 0;
                for (int64_t k = 0; k < block.k; k++)
                    sum += a[k * block.a.column] * b[k * block.b.row];
                *out = sum;
            }
        }
    }
}

#if IS_FLOAT
static void TYPED(substitute)(const Matrix *lower, const Matrix *x, int64_t rows, int64_t columns) {
    for (int64_t column = 0; column < columns; column += LANES) {
        const vtail tail = TAIL(columns - column < LANES ? columns - column : LANES);
        T *data = (T *)x->data + column;
        V solved[MOST_SUBSTITUTED];
        for (int64_t i = 0; i < rows; i++) /* first, since a load waits for a partial store that is near it */
            solved[i] = LOAD(data + i * x->row, 1);
        for (int64_t i = 0; i < rows; i++) {
            const T *weight = (T *)lower->data + i * lower->row;
            V sum = solved[i];
            for (int64_t j = 0; j < i; j++, weight += lower->column)
                sum = FMA(SET(*weight), solved[j], sum);
            solved[i] = DIV(sum, SET(-*weight));
            STORE(data + i * x->row, solved[i], 1);
        }
    }
}
#endif

static const ProductLoops TYPED(loops) = {
    .item_bytes = sizeof(T),
    .lanes = LANES,
    .panel = WIDEST * LANES,
    .multiply = {TYPED(by_tiles), TYPED(by_dots), TYPED(by_scalars)},
#if IS_FLOAT
    .substitute = TYPED(substitute),
#endif
};

#undef V
#undef LANES
#undef SET
#undef FMA
#undef DIV
#undef LOAD
#undef STORE
#undef T
#undef TYPED
#undef IS_FLOAT
#undef IS_SCALAR
