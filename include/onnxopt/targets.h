/* The runtime or back end that results must suit. */
#ifndef ONNXOPT_TARGETS_H
#define ONNXOPT_TARGETS_H

#include "model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* As --target does: a built-in name, or else a file. Every pipeline of the context then ends in
 * `legalize`. A context takes one target.
 *
 * If the runtime cannot feed an input that has a default, onnxopt_save writes the initial values of
 * parameters and state to PATH.safetensors, and such a model cannot be saved to memory. */
ONNXOPT_API onnxopt_status onnxopt_set_target(onnxopt_context *context, const char *target);
/* The same from a description in memory, which reads no file. `name` is for messages. */
ONNXOPT_API onnxopt_status onnxopt_set_target_text(onnxopt_context *context, const char *name,
                                                   const char *text);

typedef struct {
    const char *path;
    size_t count;
    size_t carried;   /* of those, how many came from the file beside the one that was loaded */
    size_t missing;   /* weights and state that have no value in either place */
    const char *text; /* a line for a summary */
} onnxopt_initial_values;

/* What the model's latest onnxopt_save has put beside it. NULL, with no error, if nothing. */
ONNXOPT_API const onnxopt_initial_values *onnxopt_saved_initial_values(const onnxopt_model *model);

typedef struct {
    const char *name;
    const char *release;             /* that was probed; NULL if the target does not say */
    int64_t first_opset, last_opset; /* of those that onnxopt can convert to */
    bool feeds_defaults;
} onnxopt_target_info;

/* The built-in targets. NULL, with no error, past the last. */
ONNXOPT_API const onnxopt_target_info *onnxopt_describe_target(onnxopt_context *context,
                                                               size_t index);

#ifdef __cplusplus
}
#endif

#endif
