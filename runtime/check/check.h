/* Checking on onnxruntime that a pipeline kept what a model computes, and that its gradients are
 * right. docs/checking.md describes it. */
#pragma once

#include "passes/manager/pipeline.h"
#include "runtime/check/check_record.h"

/* Call it before the pipeline runs on `model`. `path` is a file that holds just that model, and
 * `inputs` an .npz or safetensors file; either may be NULL. */
oo_check *oo_check_begin(oo_model *model, const char *path, const char *inputs,
                         oo_tolerance tolerance);
/* Fails, and names the pass and the rule at fault, unless `result` is right. The context must
 * have a transaction. */
void oo_check_finish(oo_check *check, oo_session *session, const oo_pipeline *pipeline,
                     oo_model *result);
/* Adds the members "check" and, if there are omissions, "not_checked". */
void oo_describe_check(oo_json *json, const oo_check *check);
