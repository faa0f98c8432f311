/* A rewrite may keep a weight's name and change its meaning, or hide what kind it is. This compares
 * a model's weights before and after a pass, and records both in the model. */
#pragma once

#include "ir/graph/weight_marks.h"
#include "passes/analysis/parameters.h"

typedef struct oo_weight_watch oo_weight_watch;

oo_weight_watch *oo_watch_weights(oo_arena *arena, oo_model *model);
/* Without `may_add_parameters`, a tensor under a new name does not become one. Returns whether
 * any tensor's kind had to be marked. */
bool oo_record_weight_changes(const oo_weight_watch *watch, bool may_add_parameters);
/* Marks the tensor if it would otherwise start or cease to be trained or updated. */
void oo_restore_weight_kind(oo_value *value, oo_weight_kind now, oo_weight_kind before);

typedef struct {
    const char *name; /* as JSON spells it */
    int64_t times;
} oo_rewritten_weight;

typedef struct {
    OO_VEC(oo_rewritten_weight *) list;
    oo_map by_name;
} oo_rewritten;

/* `text` may be NULL. Fails if it is malformed, and blames `file` unless that is NULL. */
oo_rewritten oo_parse_rewritten(oo_arena *arena, const char *text, const char *file);
oo_rewritten oo_rewritten_in(oo_arena *arena, const oo_model *model);
int64_t oo_times_rewritten(const oo_rewritten *record, const char *name);
/* Adds the entries of another model, whose weights this one has taken in. */
void oo_adopt_rewritten(oo_arena *arena, oo_model *model, const oo_rewritten *other);
