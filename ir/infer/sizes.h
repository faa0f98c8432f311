/* What holds of the sizes of a model's inputs: what the user has vouched for, and what the
 * operators force because the model would otherwise fail. A name in a declaration proves nothing.
 */
#pragma once

#include "ir/graph/model.h"

typedef enum {
    OO_ASSUME_EQUAL,   /* sizes with this name are equal, and a formula in it is true */
    OO_ASSUME_NONZERO, /* a size with this name is not zero */
    OO_ASSUMPTION_COUNT,
} oo_assumption;

/* It lasts as long as the model is in memory. A NULL name stands for every size, also for those
 * without a name. */
void oo_assume(oo_model *model, oo_assumption what, const char *name);
bool oo_assumes(const oo_model *model, oo_assumption what, const char *name);
/* Proven, or promised, to have elements. */
bool oo_is_never_empty(const oo_value *value);

/* The size in the form that inference gives it, given all that holds. */
const oo_dim *oo_settled_size(const oo_model *model, const oo_dim *size);
/* Records that a symbol or a broadcast equals a simpler size in every run that succeeds. */
void oo_settle_size(oo_model *model, const oo_dim *atom, const oo_dim *simpler);
/* Drops those records, as is needed once the nodes that forced them may have gone. */
void oo_forget_forced_sizes(oo_model *model);
/* Spares them the next time, for a pass whose result stands for the whole model. */
void oo_keep_forced_sizes(oo_model *model);

/* Brings inference up to date, with what the main graph's nodes force. */
void oo_infer_forced_sizes(oo_model *model);
/* The same, without what nodes forced earlier. */
void oo_infer_sizes_anew(oo_model *model);
