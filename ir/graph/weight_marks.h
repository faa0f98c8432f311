/* What a stored tensor is, where its uses no longer show it. */
#pragma once

#include "ir/graph/value_queries.h"

/* The key, in a model's metadata and in that of a checkpoint that was saved from it, of a JSON
 * object that says for each name how many passes have rewritten that weight or built it into
 * others. A checkpoint fits a model where they agree on this number. */
#define OO_REWRITTEN_KEY "onnxopt.rewritten"

/* NAME.part_1 was cut from the weight NAME, and is of its kind. */
#define OO_PART_INFIX ".part_"

typedef enum {
    OO_MARK_NONE,
    OO_MARK_PARAMETER,
    OO_MARK_BUFFER,
    OO_MARK_CONSTANT,
    OO_MARK_SETTING,  /* it steered an operator that has since been lowered */
    OO_MARK_COMPUTED, /* a pass made it, under a name that no parameter had */
    OO_MARK_FROZEN,   /* a parameter, but not while the model has adapters */
} oo_weight_mark;

/* Each matrix of a low-rank adapter has this note, which names its layer. */
#define OO_ADAPTER_KEY "onnxopt.adapter"

/* Sets what oo_value_note reads, in its value_info. Keeps both strings. */
void oo_set_value_note(oo_value *value, const char *key, const char *text);
void oo_remove_value_note(oo_value *value, const char *key);

oo_weight_mark oo_mark_of_weight(const oo_value *value);
/* OO_MARK_NONE takes the mark away. */
void oo_mark_weight(oo_value *value, oo_weight_mark mark);
bool oo_is_statistic_name(const char *name);
/* By its name or its mark. */
bool oo_is_known_statistic(const oo_value *value);
/* An initializer that the exporter or a mark calls a parameter, so its present elements are no
 * invariant. Accepts NULL. */
bool oo_is_marked_parameter(const oo_value *value);
