/* Checking on onnxruntime that a pipeline keeps what a model computes, and that its gradients are
 * right, as --check does. */
#ifndef ONNXOPT_CHECK_H
#define ONNXOPT_CHECK_H

#include "compare.h"
#include "pipeline.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes each run of the pipeline end with a check. On a mismatch the run fails with
 * ONNXOPT_ERROR_PASS, the error names the pass and the rule at fault, and no file is written.
 *
 * The check repeats the passes, your own too, on the model as it was. For that it reads the model's
 * file again; a model that has no file or has been changed is copied in memory, up to 2 GiB. It
 * loads onnxruntime, sets ORT_DISABLE_TELEMETRY in the environment, and may fork the process. */
ONNXOPT_API void onnxopt_pipeline_check(onnxopt_pipeline *pipeline, bool on);
/* Checks on the arrays of an .npz or safetensors file; with NULL, on inputs that it makes up. */
ONNXOPT_API onnxopt_status onnxopt_pipeline_check_inputs(onnxopt_pipeline *pipeline,
                                                         const char *path);
/* As for onnxopt_compare. One that is negative, as both are at first, follows the element type. */
ONNXOPT_API onnxopt_status onnxopt_pipeline_check_tolerance(onnxopt_pipeline *pipeline, double rtol,
                                                            double atol);

/* The worst that one output did against one reference. */
typedef struct {
    const char *output;
    const char *against; /* "the input", "finite differences" and so on */
    bool passes;
    bool compared; /* false where only its shape and type could be, or nothing */
    double error;  /* relative to the tolerance, for sorting; negative unless it was compared */
    const char *text;
    const onnxopt_difference *difference; /* of a comparison between two models; or NULL */
} onnxopt_finding;

typedef struct {
    bool passed;
    const onnxopt_finding *const *findings;
    size_t finding_count;
    const char *const *omissions; /* sets of inputs that were given up, and missing kernels */
    size_t omission_count;
    size_t input_sets;   /* how many were tried */
    size_t probed_nodes; /* whose gradients were checked one by one, and passed */
    double seconds;
} onnxopt_check_result;

/* What the latest run's check found, also if it failed. NULL, with no error, if the run did not get
 * as far as a check. */
ONNXOPT_API const onnxopt_check_result *
onnxopt_pipeline_check_result(const onnxopt_pipeline *pipeline);

#ifdef __cplusplus
}
#endif

#endif
