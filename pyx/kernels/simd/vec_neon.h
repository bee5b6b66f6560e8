/* vec.h for 64-bit Arm. */
#include <arm_neon.h>

#define TR_TABLE(name) name##_neon
#define VL 4
#define VREGS 32

typedef float32x4_t vf;
typedef uint32x4_t vb;
typedef int vtail;

TR_INLINE vf v_set(float x) { return vdupq_n_f32(x); }
TR_INLINE vf v_load(const float *p) { return vld1q_f32(p); }
TR_INLINE void v_store(float *p, vf x) { vst1q_f32(p, x); }
TR_INLINE vtail v_tail(int64_t n) { return (vtail)n; }

TR_INLINE vf v_load_tail(const float *p, vtail t) {
    vf x = v_set(0.0f);
    if (t == VL) return v_load(p);
    if (t > 0) x = vld1q_lane_f32(p, x, 0);
    if (t > 1) x = vld1q_lane_f32(p + 1, x, 1);
    if (t > 2) x = vld1q_lane_f32(p + 2, x, 2);
    return x;
}

TR_INLINE void v_store_tail(float *p, vf x, vtail t) {
    if (t == VL) {
        v_store(p, x);
        return;
    }
    if (t > 0) vst1q_lane_f32(p, x, 0);
    if (t > 1) vst1q_lane_f32(p + 1, x, 1);
    if (t > 2) vst1q_lane_f32(p + 2, x, 2);
}

TR_INLINE vf v_add(vf a, vf b) { return vaddq_f32(a, b); }
TR_INLINE vf v_sub(vf a, vf b) { return vsubq_f32(a, b); }
TR_INLINE vf v_mul(vf a, vf b) { return vmulq_f32(a, b); }
TR_INLINE vf v_div(vf a, vf b) { return vdivq_f32(a, b); }
TR_INLINE vf v_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
TR_INLINE vf v_max(vf a, vf b) { return vmaxq_f32(a, b); }
TR_INLINE vf v_min(vf a, vf b) { return vminq_f32(a, b); }
TR_INLINE vf v_sqrt(vf x) { return vsqrtq_f32(x); }
TR_INLINE vf v_abs(vf x) { return vabsq_f32(x); }
TR_INLINE vf v_neg(vf x) { return vnegq_f32(x); }
TR_INLINE vf v_round(vf x) { return vrndnq_f32(x); }
TR_INLINE vf v_floor(vf x) { return vrndmq_f32(x); }
TR_INLINE vf v_pow2(vf n) { return vreinterpretq_f32_s32(vshlq_n_s32(vcvtq_s32_f32(v_add(n, v_set(127.0f))), 23)); }

TR_INLINE vb v_less(vf a, vf b) { return vcltq_f32(a, b); }
TR_INLINE vb v_equal(vf a, vf b) { return vceqq_f32(a, b); }
TR_INLINE vf v_select(vb which, vf yes, vf no) { return vbslq_f32(which, yes, no); }

TR_INLINE float v_sum_lanes(vf x) { return vaddvq_f32(x); }
TR_INLINE float v_max_lanes(vf x) { return vmaxvq_f32(x); }

TR_INLINE vf v_mantissa(vf x, vf *exponent) {
    uint32x4_t bits = vreinterpretq_u32_f32(x);
    *exponent = v_sub(vcvtq_f32_u32(vshrq_n_u32(bits, 23)), v_set(127.0f));
    return vreinterpretq_f32_u32(vorrq_u32(vandq_u32(bits, vdupq_n_u32(0x007fffff)), vdupq_n_u32(0x3f800000)));
}
