/* Element types, numbered as in ONNX. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A file may hold other numbers. They pass through, with no name and zero bits. */
typedef enum {
    OO_UNDEFINED,
    OO_FLOAT,
    OO_UINT8,
    OO_INT8,
    OO_UINT16,
    OO_INT16,
    OO_INT32,
    OO_INT64,
    OO_STRING,
    OO_BOOL,
    OO_FLOAT16,
    OO_DOUBLE,
    OO_UINT32,
    OO_UINT64,
    OO_COMPLEX64,
    OO_COMPLEX128,
    OO_BFLOAT16,
    OO_FLOAT8E4M3FN,
    OO_FLOAT8E4M3FNUZ,
    OO_FLOAT8E5M2,
    OO_FLOAT8E5M2FNUZ,
    OO_UINT4,
    OO_INT4,
    OO_FLOAT4E2M1,
    OO_FLOAT8E8M0,
    OO_UINT2,
    OO_INT2,
    OO_FLOAT6E2M3,
    OO_FLOAT6E3M2,
    OO_DTYPE_COUNT,
} oo_dtype;

/* As ONNX text spells it; NULL for an unknown type. */
const char *oo_dtype_name(oo_dtype dtype);
/* OO_UNDEFINED for an unknown name. */
oo_dtype oo_dtype_named(const char *name);
/* Zero for strings and unknown types. */
int oo_dtype_bits(oo_dtype dtype);
bool oo_dtype_is_float(oo_dtype dtype);
bool oo_dtype_is_integer(oo_dtype dtype); /* bool is not */
bool oo_dtype_is_signed(oo_dtype dtype);  /* of integers */
/* Elements lie across bytes, so where ONNX lists numbers it gives each of them one of its own. */
bool oo_dtype_straddles_bytes(oo_dtype dtype);
/* float16, bfloat16, float and double: the types that carry gradients. */
bool oo_dtype_is_differentiable(oo_dtype dtype);

/* Bit patterns of the float types. Encoding rounds to nearest even; `saturate` is Cast's
 * attribute, and matters to float8 types alone. */
double oo_float_decode(oo_dtype dtype, uint64_t bits);
uint64_t oo_float_encode(oo_dtype dtype, double value, bool saturate);
