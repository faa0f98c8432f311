/* Levels are quantised numbers: integers, or floats of 8 bits or fewer, that stand for real ones.
 * The gradient passes straight through them, and is a float. */
#pragma once

#include "patterns/rule.h"

/* Its type is one that levels have. Whether it is on the path of a gradient is the tape's to say.
 */
bool oo_has_level_type(const oo_value *value);
/* The type of a value's gradient, as far as its elements go. */
const oo_type *oo_straight_through_type(oo_ctx *ctx, const oo_type *type);

/* Its integer results may stand for the floats that it was given. */
bool oo_makes_levels(const oo_node *node);
/* An integer result that no gradient leaves: a position, a size or a zero point. */
bool oo_ends_levels(const oo_value *result);
/* That input only says where to read or write. */
bool oo_is_index_operand(const oo_node *node, int index);
/* It reads integers from a table, and so may stand for any function of the index. */
bool oo_is_table_lookup(const oo_node *node);
/* Why a conversion of a kind that usually has a gradient has none; or NULL. */
const char *oo_conversion_obstacle(const oo_node *node);
/* That is one such obstacle, which its decomposition would hide in integer arithmetic. */
bool oo_handles_packed_bits(const oo_node *node);
