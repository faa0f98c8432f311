/* Pipelines: `decompose(keep=Gelu),repeat(cse,dce)`. */
#pragma once

#include "passes/manager/session.h"

typedef struct oo_pipeline oo_pipeline;

/* A pass with its arguments, or with `pass` NULL a pipeline to repeat. */
typedef struct {
    const oo_pass *pass;
    OO_VEC(oo_argument) arguments;
    const oo_pipeline *repeated;
} oo_step;

struct oo_pipeline {
    OO_VEC(oo_step) steps;
};

/* Checks everything that does not depend on a model. Its errors are OO_ERROR_USAGE. */
const oo_pipeline *oo_parse_pipeline(oo_session *session, const char *text);
/* With a chosen target, the same pipeline ending in `legalize`; only `outline` follows that. */
const oo_pipeline *oo_pipeline_for_target(oo_session *session, const oo_pipeline *pipeline);
/* The files that its passes write join the context's transaction, or else appear at its end. */
void oo_run_pipeline(oo_session *session, const oo_pipeline *pipeline, oo_model *model);
