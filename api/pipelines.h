/* A pipeline with its settings, and what its latest run left. */
#pragma once

#include "api/api.h"
#include "inspect/summary.h"
#include "passes/manager/pipeline.h"
#include "runtime/check/check.h"

typedef struct {
    bool succeeded;
    const oo_pipeline *steps; /* with the one that a target adds */
    oo_summary before, after;
    oo_tally tally;
    const onnxopt_explanation *explanation;
    oo_check *check;
    const onnxopt_check_result *check_result;
} oo_run_record;

typedef struct {
    bool on;
    const char *inputs;
    oo_tolerance tolerance;
} oo_check_settings;

struct onnxopt_pipeline {
    onnxopt_context *context;
    const char *text;
    const oo_pipeline *steps;
    bool verify_each, record_stages;
    const char *explained_rule;
    onnxopt_pass_handler *after_pass;
    void *user;
    oo_check_settings check;
    oo_run_record latest;
};
