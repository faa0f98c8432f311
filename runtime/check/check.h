/* Checking on onnxruntime that a pipeline kept what a model computes, and that its gradients are
 * right. docs/checking.md describes it. */
#pragma once

#include "passes/manager/pipeline.h"
#include "runtime/check/check_record.h"

/* Call it before the pipeline runs on `model`, which came from `path`. `inputs` is an .npz or
 * safetensors file, or NULL. */
oo_check *oo_check_begin(oo_model *model, const char *path, const char *inputs,
                         oo_tolerance tolerance);
/* Fails, and names the pass and the rule at fault, unless `result` is right. */
void oo_check_finish(oo_check *check, oo_session *session, const oo_pipeline *pipeline,
                     oo_model *result);
