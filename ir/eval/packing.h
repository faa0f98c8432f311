/* How Pack and Unpack lay codes out. */
#pragma once

#include "ir/graph/operand.h"

/* Each `group_size` codes are the digits of a number in base `radix`, which has `width` bits. */
typedef struct {
    int radix, group_size, width;
} oo_packing;

/* From the attributes; an absent one is NULL. Returns why they are invalid, or NULL. */
const char *oo_make_packing(const int64_t *bits, const int64_t *radix, const int64_t *group_size,
                            oo_packing *packing);
bool oo_packing_of(const oo_node *node, oo_packing *packing);
/* The words of that type that hold a row of `count` codes. */
const oo_dim *oo_packed_length(oo_ctx *ctx, oo_packing packing, oo_dtype word, const oo_dim *count);
