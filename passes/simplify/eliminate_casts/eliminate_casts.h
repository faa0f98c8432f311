/* What the parts of `eliminate-casts` share. */
#pragma once

#include "passes/manager/pass.h"
#include "passes/simplify/constant_pool.h"

typedef enum {
    OO_CAST_LIKE,
    OO_CAST_SAME_TYPE,
    OO_CAST_ROUND_TRIP,
    OO_CAST_CHAIN,
    OO_CAST_CONSTANT,
    OO_CAST_CONSTANT_OF_SHAPE,
    OO_CAST_AROUND_MOVEMENT,
    OO_CAST_AROUND_ARITHMETIC,
    OO_CAST_RULE_COUNT,
} oo_cast_rule;

/* What `skip=` and --stats call them. */
extern const char *const oo_cast_rule_names[OO_CAST_RULE_COUNT + 1];

typedef struct {
    oo_run *run;
    oo_constant_pool pool;
    bool lossy;
    bool skipped[OO_CAST_RULE_COUNT];
} oo_cast_remover;

/* Whether `cast` undoes an earlier Cast of `source` to `via`. */
bool oo_cast_undoes(const oo_cast_remover *remover, const oo_node *cast, const oo_value *source,
                    oo_dtype via);
/* Removes a Cast by running the nodes before it in its type, where the Casts before those then
 * cancel. Returns the name of the rule that fired, or NULL. */
const char *oo_cancel_across_nodes(oo_cast_remover *remover, oo_node *cast);
/* A small tensor in another type, if no element changes; else NULL. */
const oo_tensor *oo_convert_exactly(oo_arena *arena, const oo_tensor *tensor, oo_dtype to);
