/* vec.h in plain C: vectors of one lane, for any processor. */
#define TR_TABLE(name) name##_generic
#define VL 1
#define VREGS 16

typedef float vf;
typedef int vb;
typedef int vtail;

TR_INLINE vf v_set(float x) { return x; }
TR_INLINE vf v_load(const float *p) { return *p; }
TR_INLINE void v_store(float *p, vf x) { *p = x; }
TR_INLINE vtail v_tail(int64_t n) { return (vtail)n; }
TR_INLINE vf v_load_tail(const float *p, vtail t) { return t ? *p : 0.0f; }

TR_INLINE void v_store_tail(float *p, vf x, vtail t) {
    if (t) *p = x;
}

TR_INLINE vf v_add(vf a, vf b) { return a + b; }
TR_INLINE vf v_sub(vf a, vf b) { return a - b; }
TR_INLINE vf v_mul(vf a, vf b) { return a * b; }
TR_INLINE vf v_div(vf a, vf b) { return a / b; }
TR_INLINE vf v_fma(vf a, vf b, vf c) { return a * b + c; }
TR_INLINE vf v_max(vf a, vf b) { return a > b ? a : b; }
TR_INLINE vf v_min(vf a, vf b) { return a < b ? a : b; }
TR_INLINE vf v_sqrt(vf x) { return sqrtf(x); }
TR_INLINE vf v_abs(vf x) { return fabsf(x); }
TR_INLINE vf v_neg(vf x) { return -x; }
TR_INLINE vf v_round(vf x) { return rintf(x); }
TR_INLINE vf v_floor(vf x) { return floorf(x); }

TR_INLINE vf v_pow2(vf n) {
    uint32_t bits = n == n ? (uint32_t)(n + 127.0f) << 23 : 0;
    memcpy(&n, &bits, sizeof n);
    return n;
}

TR_INLINE vb v_less(vf a, vf b) { return a < b; }
TR_INLINE vb v_equal(vf a, vf b) { return a == b; }
TR_INLINE vf v_select(vb which, vf yes, vf no) { return which ? yes : no; }

TR_INLINE float v_sum_lanes(vf x) { return x; }
TR_INLINE float v_max_lanes(vf x) { return x; }

TR_INLINE vf v_mantissa(vf x, vf *exponent) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof x);
    *exponent = (float)(bits >> 23) - 127.0f;
    bits = (bits & 0x007fffff) | 0x3f800000;
    memcpy(&x, &bits, sizeof x);
    return x;
}
