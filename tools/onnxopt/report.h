/* What a pipeline run tells the user afterwards. */
#pragma once

#include "inspect/summary.h"
#include "passes/manager/session.h"
#include "runtime/check/check.h"
#include "tools/onnxopt/options.h"

typedef struct {
    const char *name; /* a pass, "load", "check" or "save" */
    double seconds;
} stage_time;

typedef struct {
    const options *chosen;
    const oo_session *session;
    oo_summary before, after;
    oo_check *check; /* NULL without --check */
    OO_VEC(stage_time) times;
} report;

/* Prints the parts that the options ask for, as text or JSON, to `c->err`. */
void print_report(console *c, const report *facts);
