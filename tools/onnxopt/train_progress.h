/* What `onnxopt train` says while it runs, and at its end. */
#pragma once

#include "train_options.h"

/* Start one as `training_display display = {.c = c, .chosen = chosen}`. */
typedef struct {
    console *c;
    const train_options *chosen;
    bool is_terminal;
    double shown;       /* when the latest line was */
    int64_t timed_step; /* the first that this process took, from which the pace is measured */
    double timed_seconds;
    double loss_sum; /* of the steps since the latest line */
    int64_t loss_count;
    double loss; /* their mean, as shown */
} training_display;

/* It cannot fail. */
void show_training(training_display *display, const onnxopt_fit_status *status);
void show_training_result(const training_display *display, const onnxopt_fit_status *result);
