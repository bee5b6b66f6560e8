/* A row is cut into groups, one for each lane of each block. The k-th largest of the groups' maxima cannot be above
   the row's own k-th largest, and is found by bisecting the numbers between the least and the greatest of them. */
#include "select.h"

#include "lanes.h"

/* Between a float's bits and an integer that sorts like it, in either direction. */
TR_INLINE int32_t flip(int32_t bits) { return bits < 0 ? bits ^ INT32_MAX : bits; }

TR_INLINE int32_t place_of(float x) {
    int32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return flip(bits);
}

TR_INLINE float float_at(int64_t place) {
    int32_t bits = flip((int32_t)place);
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static int64_t count_reaching(const float *maxima, int64_t groups, float bar) {
    int64_t count = 0;
    for (int64_t group = 0; group < groups; group += 16) {
        int32_t some = 0;
        for (int i = 0; i < 16; i++)
            some += maxima[group + i] >= bar;
        count += some;
    }
    return count;
}

static float find_bar(const float *row, int64_t length, int64_t k, int64_t groups, float *maxima) {
    vf least = v_set(INFINITY), greatest = v_set(-INFINITY);
    int64_t depth = length / groups;
    for (int64_t group = 0; group < groups; group += VL) {
        vf best = v_set(-INFINITY);
        for (int64_t i = 0; i < depth; i++, row += VL)
            best = v_select(v_greater(v_load(row), best), v_load(row), best);
        v_store(maxima + group, best);
        least = v_min(least, best);
        greatest = v_max(greatest, best);
    }
    int64_t low = place_of(-v_max_lanes(v_neg(least))), high = place_of(v_max_lanes(greatest));
    for (int64_t reach_low = groups; low < high && reach_low > k + k / 8;) {
        int64_t middle = low + (high - low + 1) / 2, count = count_reaching(maxima, groups, float_at(middle));
        if (count < k) {
            high = middle - 1;
        } else {
            low = middle;
            reach_low = count;
        }
    }
    return float_at(low);
}

static int64_t list_reaching(const float *row, int64_t length, float bar, int32_t *found) {
    int64_t i = 0, count = 0;
    for (; i + 64 <= length; i += 64) {
        uint64_t below = 0;
        for (int lane = 0; lane < 64; lane += VL)
            below |= v_bits(v_less(v_load(row + i + lane), v_set(bar))) << lane;
        for (uint64_t bits = ~below; bits; bits &= bits - 1)
            found[count++] = (int32_t)(i + first_bit(bits));
    }
    for (; i < length; i++) {
        found[count] = (int32_t)i;
        count += !(row[i] < bar);
    }
    return count;
}

const SelectKernels TR_TABLE(select_kernels) = {.bar = find_bar, .reaching = list_reaching};
