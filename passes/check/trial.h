/* One set of inputs, which follows a model through a pipeline and gains what later stages need. */
#pragma once

#include "io/safetensors.h"
#include "passes/check/runtime.h"

/* A model's domain is not declared, so these are tried in turn. Indices stay in range in all. */
typedef enum {
    OO_VALUES_WIDE,   /* normal floats, and integers from 1 to 5 */
    OO_VALUES_BINARY, /* normal floats, and integers 0 and 1 */
    OO_VALUES_SAFE,   /* floats between 0 and 1, and ones */
    OO_VALUES_COUNT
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
    bool chosen; /* no other style will be tried, so further inputs take no risks */
    oo_map inputs, overrides, outputs; /* from names to oo_datum */
    oo_map sizes;                      /* from the names of symbols to int64_t */
    int symbol_count;
    const oo_tensor *first_output;
} oo_trial;

oo_trial *oo_trial_new(oo_arena *arena, int number, oo_size_plan plan, oo_value_style style);
void oo_trial_set(oo_trial *trial, const char *name, oo_datum datum);
/* Takes the user's values. They replace defaults only of `model`'s own inputs. */
void oo_trial_give(oo_trial *trial, const oo_model *model, oo_named_tensors given);
/* Takes the sizes that `fixed` states for inputs that are dynamic in `model`. */
void oo_trial_fix_sizes(oo_trial *trial, const oo_model *model, const oo_model *fixed);
/* Notes what a model returned, for the shapes of seeds and targets. */
void oo_trial_observe(oo_trial *trial, const oo_model *model, oo_data results);
/* No value that it holds contradicts the model's inputs. */
bool oo_trial_fits(const oo_trial *trial, const oo_model *model);
/* A value for each input without a default, made now if the trial lacks it. */
oo_data oo_trial_feeds(oo_trial *trial, const oo_model *model);

/* A stream of random numbers that depends on the name and the number alone. */
typedef struct {
    uint64_t state;
} oo_random;

oo_random oo_random_for(const char *name, int number);
/* Nearly standard normal. */
double oo_random_normal(oo_random *random);
