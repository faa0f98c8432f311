/* What the parts of `bind-weights` share. */
#pragma once

#include "base/buffer.h"
#include "io/weights/safetensors.h"
#include "passes/analysis/weights/hidden_weights.h"
#include "passes/manager/pass.h"

/* Names for a message, which stays short however many there are. */
typedef struct {
    oo_buffer text;
    int count;
} oo_listing;

void oo_list_name(oo_listing *names, const char *name, const char *remark);
const char *oo_listed_names(oo_listing *names);

/* A place in the model that a tensor can be bound to. */
typedef struct {
    const char *name; /* as JSON spells it */
    oo_value *value;  /* NULL for a hidden weight */
    const oo_hidden_weight *hidden;
    oo_role role;
    const oo_tensor *present, *bound; /* either may be NULL */
    bool is_empty;                    /* an input without a default */
    bool stays_hidden;                /* unbound, it goes on sharing the weight that hides it */
} oo_slot;

/* A tensor of the file. */
typedef struct {
    const char *name;          /* with the model's prefix */
    const char *original_name; /* in the file */
    const oo_tensor *tensor;
    bool is_used;
} oo_offer;

typedef struct {
    oo_run *run;
    const char *path;
    oo_weight_survey survey;
    OO_VEC(oo_slot *) slots;
    OO_VEC(oo_offer *) offers;
    oo_map slot_by_name, offer_by_name;
    /* The file has a name that an exporter made up, so it was saved from an ONNX model. */
    bool has_made_up_names;
    oo_listing mismatched;
} oo_binder;

/* Sets the slot's `bound`, in the slot's float type, or lists the name as mismatched. */
void oo_offer_to_slot(oo_binder *binder, oo_slot *slot, const char *name, const oo_tensor *tensor);

/* Fails unless `names` is empty. */
void oo_refuse_binding(const oo_binder *binder, const char *why, oo_listing *names,
                       const char *hint);

/* These are for weights that are not stored as the file has them. */

/* Fails if a pass has rewritten a weight on one side and not on the other. */
void oo_refuse_rewritten(oo_binder *binder);
/* For a file without a record of that: fails if it seems to be of this model, once simplified. */
void oo_refuse_simplified_origin(oo_binder *binder);
/* Sets `stays_hidden`, or fails if the file leaves that open. */
void oo_settle_merged(oo_binder *binder);
/* The same where those that are not bound are known to have been frozen. */
void oo_freeze_merged(oo_binder *binder);
/* Fills the slots that are provably a transposed or reshaped tensor of the file. */
void oo_bind_derived(oo_binder *binder);
/* Fails if the exporter built a tensor of the file into weights that are not bound. */
void oo_refuse_folded(oo_binder *binder);
