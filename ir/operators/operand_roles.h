/* What each operand of an operator is for. */
#pragma once

#include "ir/graph/graph.h"

typedef enum {
    OO_OPERAND_DATA,
    OO_OPERAND_MOVED,     /* the outputs hold its elements, perhaps rearranged or in another type */
    OO_OPERAND_UNREAD,    /* only its shape or type counts */
    OO_OPERAND_WEIGHT,    /* a matrix, a kernel, a slope or the scale of a normalization */
    OO_OPERAND_BIAS,      /* what a layer adds to its result */
    OO_OPERAND_STATISTIC, /* a running mean or variance */
    OO_OPERAND_SETTING,   /* it steers the operator, and nobody trains it */
    OO_OPERAND_INDEX,     /* indices, sizes, axes and conditions */
    OO_OPERAND_MASK,      /* which keys a query may see */
    OO_OPERAND_ROTARY,    /* the cosines or sines of positions */
    OO_OPERAND_ANGLE,
    OO_OPERAND_STATE, /* where a recurrence starts */
} oo_operand_role;

/* Also for the forms from before opset 7, and for onnxruntime's own operators. The operands of
 * operators that it does not know are data. */
oo_operand_role oo_role_of_operand(const oo_node *node, int index);
/* The same of a use by a node. */
oo_operand_role oo_role_of_use(const oo_use *use);
