/* What a kernel of the constant evaluator sees.
 *
 * A kernel first checks shapes and operands, then calls oo_eval_begin or oo_eval_attempt. Only
 * after that may it touch payloads, so that a weight need not be read to know that it will fold. */
#pragma once

#include "ir/graph/operand.h"

enum {
    OO_EVAL_MAX_RANK = 12
};

typedef struct oo_eval {
    const oo_node *node; /* for its operator and attributes; its inputs may be gone */
    oo_arena *scratch;
    const oo_tensor **inputs;
    int input_count;
    oo_tensor **outputs; /* with the inferred shapes, which a kernel must not trust */
    void **payloads;     /* of the outputs; not zeroed */
    oo_arena *arena;     /* for those payloads that are not given */
    bool checking;
    const oo_tensor *wanted; /* if set, the other outputs need not be computed */
} oo_eval;

/* NULL if omitted. */
const oo_tensor *oo_eval_input(const oo_eval *eval, int index);
/* With its payload; NULL also if that is not available. */
const oo_tensor *oo_eval_load(oo_eval *eval, int index);
/* For a kernel that takes `used` elements from the range [first, end) of its first input, and calls
 * `begin` next. The input may become a flat part of itself; the result says where that starts. */
int64_t oo_eval_load_part(oo_eval *eval, int64_t first, int64_t end, int64_t used);
/* An integer operand, wherever the opset keeps it. Empty if omitted. */
bool oo_eval_ints(oo_eval *eval, int index, oo_ints *values);
/* The attribute "axis", made non-negative. */
bool oo_eval_axis(const oo_eval *eval, int64_t otherwise, int rank, int *axis);

/* Both load the inputs and return the first output's payload. After `begin` the kernel cannot
 * decline, and NULL means that it is done and returns true. After `attempt` it still may, and
 * NULL means that it must. */
void *oo_eval_begin(oo_eval *eval);
void *oo_eval_attempt(oo_eval *eval);
/* `begin` for a kernel that reads each element of its inputs before it writes the one at that
 * place: an input that is not in memory yet may be loaded into the result's payload. */
void *oo_eval_begin_in_place(oo_eval *eval);

/* The product of dimensions first, ..., end - 1. */
int64_t oo_span(const oo_tensor *tensor, int first, int end);
/* Floats, integers and bool. */
bool oo_is_real(oo_dtype dtype);

/* Consecutive elements of any type, strings and packed ones included. */
void oo_copy_elements(oo_dtype dtype, void *to, int64_t to_index, const void *from,
                      int64_t from_index, int64_t count);
/* Bytes an element; zero for packed types. */
size_t oo_element_size(oo_dtype dtype);

/* `count` elements that lie `step` apart, widened for arithmetic; and back, consecutively. */
void oo_load_reals(const oo_tensor *tensor, int64_t first, int64_t step, int count, double *out);
void oo_load_ints(const oo_tensor *tensor, int64_t first, int64_t step, int count, int64_t *out);
void oo_store_reals(oo_dtype dtype, void *payload, int64_t first, int count, const double *values);
void oo_store_ints(oo_dtype dtype, void *payload, int64_t first, int count, const int64_t *values);
/* From float to float16 or bfloat16. */
void oo_halve_floats(oo_dtype dtype, void *restrict to, const void *restrict from, int64_t count);
