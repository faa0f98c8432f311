/* A part that is masked has a gradient of zero, and may hold anything. Zero times an infinite or
 * NaN slope is NaN, so that product needs a guard. A guard takes time, and is built only where the
 * graph shows both halves: a mask behind the gradient, and a hazard among the forward values. */
#pragma once

#include "patterns/rule.h"

/* What the graph shows of a forward value, or of a node's slope: a set of these. Each of the later
 * ones comes with OO_HAZARD_POSSIBLE. */
typedef unsigned oo_hazard;
enum {
    OO_HAZARD_NONE = 0,
    OO_HAZARD_POSSIBLE = 1, /* it may be infinite or NaN, as an input or an exponential may */
    OO_HAZARD_POLE = 2,     /* an ordinary number, such as 0, can make it so */
    OO_HAZARD_PADDING = 4,  /* the model's inputs say where, so whole rows may be minus infinity */
    OO_HAZARD_NAN_ROWS = 8, /* Softmax has met such rows, and nothing has repaired them */
};

/* What the graph shows of a gradient. */
typedef struct {
    bool masks;   /* a part is discarded on purpose, as by Where */
    bool selects; /* other parts may be zero too, as behind Gather or Relu */
    /* If set, the discarded part is exactly where this differs from `keeps`. */
    oo_value *condition;
    bool keeps;
    bool may_be_infinite;
} oo_mask;

/* An input of the model that the caller must give. */
bool oo_is_fed_input(const oo_value *value);
/* What the value itself shows: it is an input or a constant, or the model tests it. */
oo_hazard oo_hazard_of_value(const oo_value *value);
/* `operands` is the union of theirs. `steered`: the elements of an input reach the first operand.
 */
oo_hazard oo_hazard_of_results(const oo_node *node, oo_hazard operands, bool varies, bool steered);

/* The mask of a sum of gradients. */
oo_mask oo_mask_of_sum(oo_mask left, oo_mask right);
/* One mask for the gradients of two outputs of a node. */
oo_mask oo_mask_of_parts(oo_mask first, oo_mask second);
/* The mask that a node's rule works under, from that of the gradient at its outputs. */
oo_mask oo_mask_within(const oo_node *node, oo_mask arriving);
/* The mask of an operand's gradient. `hazard` is the operand's. */
oo_mask oo_mask_of_operand(const oo_backward *step, oo_mask within, int operand, oo_hazard hazard);

/* Whether the rule needs guards. `hazards` has an entry for each operand, and then the results'.
 * The mask loses a condition that would not do for them. */
bool oo_needs_guard(const oo_backward *step, oo_mask *within, const oo_hazard *hazards);
/* The rule need not say where its guard goes: its whole gradient is a multiple of the arriving one.
 */
bool oo_is_guarded_whole(const oo_node *node);
/* `term`, a multiple of `arriving`, with zeros where the mask has made it NaN. */
oo_value *oo_build_guard(oo_builder *b, oo_mask mask, oo_value *arriving, oo_value *term);

/* A matrix product that needs a guard takes the gradient of a substitute. The gradient of its right
 * factor sums over the rows of the left one, so the masked rows are cleared beforehand; likewise
 * the right one's columns. */
bool oo_is_guardable_product(const oo_node *node);
/* The total size of the arriving gradient in each row, and if needed in each column. */
typedef struct {
    oo_value *of_rows, *of_columns;
} oo_gradient_sizes;
oo_gradient_sizes oo_build_gradient_sizes(const oo_backward *step, oo_hazard of_right);
oo_value *oo_build_cleared_product(oo_builder *b, const oo_node *node, oo_gradient_sizes sizes);
