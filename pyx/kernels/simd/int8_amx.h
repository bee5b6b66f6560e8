/* A band's product on AMX. Part of int8.c.

   Registers 0 to 3 hold the sums of 32 rows and 32 columns, 4 and 5 a chunk of the rows, and 6 and 7 a chunk of the
   strip. The rows stay in the L1 cache from strip to strip, so the weights are loaded with the hint that they pass
   through. */

#define TILE_ZERO(tile) __asm__ volatile("tilezero %%tmm" #tile ::)
#define TILE_MOVE(text, address, stride) __asm__ volatile(text : : "r"(address), "r"((int64_t)(stride)) : "memory")
#define TILE_LOAD(tile, address, stride) TILE_MOVE("tileloadd (%0,%1,1), %%tmm" #tile, address, stride)
#define TILE_STREAM(tile, address, stride) TILE_MOVE("tileloaddt1 (%0,%1,1), %%tmm" #tile, address, stride)
#define TILE_STORE(tile, address, stride) TILE_MOVE("tilestored %%tmm" #tile ", (%0,%1,1)", address, stride)
#define TILE_DOT(sums, codes, weights) __asm__ volatile("tdpbusd %%tmm" #weights ", %%tmm" #codes ", %%tmm" #sums ::)

enum { AMX_ROWS = 16, AMX_LEAST_ROWS = 5 };

static void enter_amx(void) {
    static const struct {
        uint8_t palette, reserved[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } shapes = {1, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    __asm__ volatile("ldtilecfg %0" : : "m"(shapes));
}

/* The system then has no tiles to save when it switches threads. */
static void leave_amx(void) { __asm__ volatile("tilerelease" ::); }

static void multiply_amx(int32_t *sums, const Int8Band *band) {
    if (band->count < AMX_LEAST_ROWS) {
        multiply_dot(sums, band);
        return;
    }
    const int64_t pitch = band->pitch, depth = band->depth;
    const int64_t lines = (band->ahead_bytes + depth - 1) / depth; /* to prefetch in each chunk */
    const int is_tall = band->count > AMX_ROWS;
    const char *upper = band->rows, *lower = upper + AMX_ROWS * pitch;
    const int8_t *weights = band->strip, *ahead = band->ahead;
    TILE_ZERO(0);
    TILE_ZERO(1);
    TILE_ZERO(2);
    TILE_ZERO(3);
    for (int64_t k = 0; k < depth; k += INT8_CHUNK, weights += INT8_CHUNK * INT8_STRIP) {
        TILE_LOAD(4, upper + k, pitch);
        TILE_STREAM(6, weights, GROUP_BYTES);
        TILE_DOT(0, 4, 6);
        TILE_STREAM(7, weights + 64, GROUP_BYTES);
        TILE_DOT(1, 4, 7);
        if (is_tall) {
            TILE_LOAD(5, lower + k, pitch);
            TILE_DOT(2, 5, 6);
            TILE_DOT(3, 5, 7);
        }
        for (int64_t line = 0; line < lines; line++, ahead += 64)
            v_prefetch_far(ahead);
    }
    TILE_STORE(0, sums, sizeof(int32_t) * INT8_STRIP);
    TILE_STORE(1, sums + 16, sizeof(int32_t) * INT8_STRIP);
    if (is_tall) {
        TILE_STORE(2, sums + AMX_ROWS * INT8_STRIP, sizeof(int32_t) * INT8_STRIP);
        TILE_STORE(3, sums + AMX_ROWS * INT8_STRIP + 16, sizeof(int32_t) * INT8_STRIP);
    }
}
