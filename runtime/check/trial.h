/* One set of inputs, which follows a model through a pipeline and gains what later stages need. */
#pragma once

#include "io/weights/safetensors.h"
#include "runtime/onnxruntime/ort_session.h"

/* A model's domain is not declared, so these are tried in turn. Indices stay in range in all. */
typedef enum {
    OO_VALUES_WIDE,   /* normal floats, and integers from 1 to 5 */
    OO_VALUES_BINARY, /* normal floats, and integers 0 and 1 */
    OO_VALUES_SAFE,   /* floats between 0 and 1, and ones */
    OO_ORDINARY_STYLES,
    OO_VALUES_ZERO = OO_ORDINARY_STYLES,
} oo_value_style;

/* The size of dynamic first axes and of the others. Each further symbol is `stride` larger. */
typedef struct {
    int first, other, stride;
} oo_size_plan;

typedef struct {
    oo_arena *arena;
    int number; /* seeds the elements */
    oo_size_plan plan;
    oo_value_style style;
    bool chosen;       /* no other style will be tried, so further inputs take no risks */
    bool truth;        /* of a single boolean */
    bool pads_nothing; /* masks are all ones */
    bool given_up;
    bool may_crash;      /* the runtime */
    const char *at_edge; /* what is unusual about it, as in "an empty cache"; or NULL */
    oo_map inputs, overrides, outputs; /* from names to oo_datum */
    oo_map sizes;                      /* from the names of symbols to int64_t */
    int symbol_count;
    const oo_tensor *first_output;
} oo_trial;

oo_trial *oo_trial_new(oo_arena *arena, int number, oo_size_plan plan, oo_value_style style);
void oo_trial_set(oo_trial *trial, const char *name, oo_datum datum);
/* Takes the user's values. They replace defaults only of `model`'s own inputs. */
void oo_trial_give(oo_trial *trial, const oo_model *model, oo_named_tensors given);
/* Chooses the size of an axis, and of its name, unless they have one. */
void oo_trial_size_axis(oo_trial *trial, const oo_value *input, int axis, int64_t size);
/* Takes the sizes that `fixed` states for inputs that are dynamic in `model`. */
void oo_trial_fix_sizes(oo_trial *trial, const oo_model *model, const oo_model *fixed);
/* Notes what a model returned, for the shapes of seeds and targets. */
void oo_trial_observe(oo_trial *trial, const oo_model *model, oo_data results);
/* No value that it holds contradicts the model's inputs. */
bool oo_trial_fits(const oo_trial *trial, const oo_model *model);
/* A value for each input without a default, made now if the trial lacks it. */
oo_data oo_trial_feeds(oo_trial *trial, const oo_model *model);
/* That of one input; NULL if it keeps its default or is no tensor. */
const oo_tensor *oo_trial_tensor(oo_trial *trial, const oo_value *input);
oo_data oo_trial_run(oo_arena *arena, oo_trial *trial, const oo_program *program);

/* The name that an input declares for an axis; or NULL. */
const char *oo_size_name(const oo_value *input, int axis);
/* It reaches a loss as its class labels. */
bool oo_holds_labels(const oo_value *input);
/* Such as 2*batch. It accepts NULL. */
bool oo_is_formula(oo_ctx *ctx, const char *name);

/* A stream of random numbers that depends on the name and the number alone. */
typedef struct {
    uint64_t seed, place;
} oo_random;

oo_random oo_random_for(const char *name, int number);
/* Nearly standard normal. */
double oo_random_normal(oo_random *random);
