/* Loops over n contiguous elements. `out` may be the same array as an operand whose elements have its size. */
#ifndef TR_ELEMENTWISE_H
#define TR_ELEMENTWISE_H

#include "isa.h"

/* Each op gets the number EW_name. */
#define EW_UNARY_OPS(X)                                                                                                \
    X(Abs)                                                                                                             \
    X(Neg)                                                                                                             \
    X(Sign)                                                                                                            \
    X(Square)                                                                                                          \
    X(Reciprocal)                                                                                                      \
    X(Sqrt)                                                                                                            \
    X(Rsqrt)                                                                                                           \
    X(Floor)                                                                                                           \
    X(Ceil)                                                                                                            \
    X(Round)                                                                                                           \
    X(Relu)                                                                                                            \
    X(Relu6)                                                                                                           \
    X(Softsign)                                                                                                        \
    X(Invert)                                                                                                          \
    X(LogicalNot)                                                                                                      \
    X(IsNan)                                                                                                           \
    X(IsInf)                                                                                                           \
    X(IsFinite)                                                                                                        \
    X(Exp)                                                                                                             \
    X(Expm1)                                                                                                           \
    X(Log)                                                                                                             \
    X(Log1p)                                                                                                           \
    X(Sigmoid)                                                                                                         \
    X(Tanh)                                                                                                            \
    X(Erf)                                                                                                             \
    X(Softplus)                                                                                                        \
    X(Elu)                                                                                                             \
    X(Selu)                                                                                                            \
    X(Erfc)                                                                                                            \
    X(Sin)                                                                                                             \
    X(Cos)                                                                                                             \
    X(Tan)                                                                                                             \
    X(Asin)                                                                                                            \
    X(Acos)                                                                                                            \
    X(Atan)                                                                                                            \
    X(Sinh)                                                                                                            \
    X(Cosh)                                                                                                            \
    X(Asinh)                                                                                                           \
    X(Acosh)                                                                                                           \
    X(Atanh)
#define EW_BINARY_OPS(X)                                                                                               \
    X(Add)                                                                                                             \
    X(Sub)                                                                                                             \
    X(Mul)                                                                                                             \
    X(Div)                                                                                                             \
    X(Maximum)                                                                                                         \
    X(Minimum)                                                                                                         \
    X(SquaredDifference)                                                                                               \
    X(Prelu)                                                                                                           \
    X(DivNoNan)                                                                                                        \
    X(MulNoNan)                                                                                                        \
    X(BitwiseAnd)                                                                                                      \
    X(BitwiseOr)                                                                                                       \
    X(BitwiseXor)                                                                                                      \
    X(LeftShift)                                                                                                       \
    X(RightShift)                                                                                                      \
    X(LogicalAnd)                                                                                                      \
    X(LogicalOr)                                                                                                       \
    X(Equal)                                                                                                           \
    X(NotEqual)                                                                                                        \
    X(Less)                                                                                                            \
    X(LessEqual)                                                                                                       \
    X(Greater)                                                                                                         \
    X(GreaterEqual)                                                                                                    \
    X(FloorDiv)                                                                                                        \
    X(Mod)                                                                                                             \
    X(FloorMod)                                                                                                        \
    X(TruncateDiv)                                                                                                     \
    X(Xdivy)                                                                                                           \
    X(Xlogy)                                                                                                           \
    X(Xlog1py)                                                                                                         \
    X(Pow)                                                                                                             \
    X(Atan2)

#define EW_NUMBER(name) EW_##name,
#define EW_NAME(name) #name " "
enum { EW_UNARY_OPS(EW_NUMBER) EW_UNARY_COUNT };
enum { EW_BINARY_OPS(EW_NUMBER) EW_BINARY_COUNT };
#define EW_UNARY_NAMES EW_UNARY_OPS(EW_NAME)
#define EW_BINARY_NAMES EW_BINARY_OPS(EW_NAME)

/* The order of the lists above: which ops give bool, and from where on an element takes many instructions. */
#define ew_unary_gives_bool(op) ((op) >= EW_IsNan && (op) <= EW_IsFinite)
#define ew_binary_gives_bool(op) ((op) >= EW_Equal && (op) <= EW_GreaterEqual)
#define ew_unary_cost(op) ((op) >= EW_Sin ? 48 : (op) >= EW_Exp ? 16 : 2)
#define ew_binary_cost(op) ((op) >= EW_FloorDiv ? 32 : 2)

enum { EW_FLOAT32, EW_INT32, EW_INT64, EW_FLOAT64, EW_BOOL, EW_STRING, EW_UINT8, EW_TYPES };
enum { EW_ARITHMETIC_TYPES = EW_STRING + 1 };

/* The form of a loop: bit i says that operand i is a scalar, a pointer to one element. */
enum { EW_VECTOR_VECTOR, EW_SCALAR_VECTOR, EW_VECTOR_SCALAR, EW_FORMS };

typedef void (*UnaryLoop)(int64_t n, const void *a, void *out);
typedef void (*BinaryLoop)(int64_t n, const void *a, const void *b, void *out);
typedef void (*SelectLoop)(int64_t n, const uint8_t *which, const void *a, const void *b, int form, void *out);

/* Rounds (clamp(x, bottom, top) - origin) * scale - zero, and multiplies by `step`. A step of 0 gives 0 even from NaN.
   Each array has a number for each element, and a vector of slack. */
typedef struct {
    float *bottom, *top, *origin, *scale, *zero, *step;
    int to_even; /* or else halves go up; it takes `zero` to be 0 */
} Levels;

/* A loop is NULL for a type that lacks it. Integer division by 0 and a negative integer power give some number. */
typedef struct {
    UnaryLoop unary[EW_ARITHMETIC_TYPES][EW_UNARY_COUNT];
    BinaryLoop binary[EW_ARITHMETIC_TYPES][EW_BINARY_COUNT][EW_FORMS];
    SelectLoop select[17]; /* by the bytes of an element */
    void (*quantize)(int64_t n, const float *a, const Levels *levels, float *out);
    UnaryLoop cast[EW_TYPES][EW_TYPES]; /* from, to */
} ElementwiseKernels;

TR_FAMILY(ElementwiseKernels, elementwise_kernels)

#endif
