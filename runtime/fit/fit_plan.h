/* What each step of a run trains on, and at what rate. It follows from the settings and the count
 * of steps alone, so a checkpoint need not record more. Steps count from zero here. */
#pragma once

#include "runtime/fit/data_file.h"
#include "runtime/fit/sample_order.h"

typedef enum {
    OO_SCHEDULE_CONSTANT,
    OO_SCHEDULE_LINEAR,
    OO_SCHEDULE_COSINE,
} oo_schedule;

typedef struct {
    oo_data_file data, validation; /* the second is the first, unless there is another file */
    oo_split split;
    bool shuffles;
    int64_t batch;
    int64_t training_samples, validation_samples;
    int64_t epoch_samples; /* fewer, if the last do not fill a batch of a fixed size */
    int64_t epoch_steps, steps;
    int64_t accumulation, updates, warmup_updates;
    oo_schedule schedule;
    double peak_rate;
} oo_fit_plan;

/* Opens the data, and fails if the settings do not suit it or the model. */
oo_fit_plan oo_plan_fit(oo_arena *arena, const oo_fit_settings *settings);
const char *oo_schedule_name(oo_schedule schedule);
/* For the step that follows so many that were not skipped. */
double oo_rate_at(const oo_fit_plan *plan, int64_t steps);

typedef struct {
    oo_named_tensors arrays;
    int64_t samples;
} oo_batch;

oo_batch oo_training_batch(oo_arena *arena, const oo_fit_plan *plan, int64_t step);
/* The one that follows the `first` samples for validation. */
oo_batch oo_validation_batch(oo_arena *arena, const oo_fit_plan *plan, int64_t first);
