/* Which operands a value reaches, perhaps after being moved about or passed to a function. */
#pragma once

#include "ir/graph/model.h"
#include "ir/graph/traits.h"

/* A set of operand roles, and of these. */
typedef uint32_t oo_reads;
#define OO_READ_AS(role) (1U << OO_OPERAND_##role)
enum {
    OO_READ_AS_FREQUENCY = 1 << 16,    /* positions are multiplied by it, to give angles */
    OO_READ_AS_ANGLE_FACTOR = 1 << 17, /* something else is, likewise */
    /* These two come with the role of data. */
    OO_READ_AS_ADDEND = 1 << 18,  /* it is added to a product with a weight */
    OO_READ_AS_SCORE = 1 << 19,   /* it is part of a sum that Softmax reads */
    OO_READ_FOR_OUTPUT = 1 << 20, /* not by dead code alone */
};

/* By value id. */
const oo_reads *oo_analyze_reads(oo_arena *arena, oo_model *model);

/* Where a value's elements are read once they have been moved into place, on the path of first
 * uses; or NULL. */
const oo_use *oo_final_use(const oo_value *value);
