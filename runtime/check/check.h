/* Checking on onnxruntime that a pipeline kept what a model computes, and that its gradients are
 * right. docs/checking.md describes it. */
#pragma once

#include "io/weights/safetensors.h"
#include "passes/manager/pipeline.h"
#include "runtime/check/findings.h"

typedef struct {
    oo_tolerance tolerance; /* a negative member is chosen by element type */
    oo_named_tensors given; /* the user's inputs */
    const struct oo_runtime *runtime;
    const char *path;
    oo_bytes copy; /* of a model that cannot be read twice */

    /* Filled as the check goes on, so there are some after a failure too. */
    oo_check_findings findings;
    OO_VEC(const char *) omissions; /* inputs that the check gave up, and why */
    int trial_count;
    int probed_nodes; /* whose gradients were checked one by one */
} oo_check;

/* Call it before the pipeline runs on `model`, which came from `path`. `inputs` is an .npz or
 * safetensors file, or NULL. */
oo_check *oo_check_begin(oo_model *model, const char *path, const char *inputs,
                         oo_tolerance tolerance);
/* Fails, and names the pass and the rule at fault, unless `result` is right. */
void oo_check_finish(oo_check *check, oo_session *session, const oo_pipeline *pipeline,
                     oo_model *result);
