/* What a pipeline run tells the user afterwards. */
#pragma once

#include "options.h"

typedef struct {
    const char *name; /* a pass, "load", "check" or "save" */
    double seconds;
} stage_time;

typedef struct {
    const options *chosen;
    onnxopt_pipeline *pipeline;
    const onnxopt_initial_values *values; /* NULL if none were written */
    stage_time *times;
    int time_count;
} report;

/* Prints the parts that the options ask for, as text or JSON, to `c->err`. */
void print_report(console *c, const report *facts);
