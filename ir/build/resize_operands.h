/* The operands of Resize and Upsample, in any opset. */
#pragma once

#include "ir/build/builder.h"

typedef struct {
    const oo_node *node;
    oo_value *x, *y;
    oo_value *roi, *scales, *sizes; /* NULL unless they take effect */
    oo_ints axes;                   /* those that the three describe; not negative */
    bool modern;                    /* has the inputs of opset 11 */
    bool keeps_aspect;
} oo_resize;

/* False if the rank is not known, or the operands do not fit it. */
bool oo_read_resize(oo_builder *b, const oo_node *node, oo_resize *r);
/* The whole number by which entry `at` of the axes grows; 0 if it is not proven to be one. */
int64_t oo_whole_resize_factor(oo_builder *b, const oo_resize *r, int at);
/* Whether a whole factor just repeats each element. */
bool oo_resize_repeats_elements(const oo_resize *r);
