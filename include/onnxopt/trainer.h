/* Training on onnxruntime. A trainer holds a training step and its state, which stays inside the
 * runtime from one step to the next. It lives as long as its context. */
#ifndef ONNXOPT_TRAINER_H
#define ONNXOPT_TRAINER_H

#include "pipeline.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnxopt_trainer onnxopt_trainer;

/* Runs the pipeline, which must leave the model a training step; "none" suits one that is a step
 * already. The model is the trainer's from then on. The trainer keeps temporary copies of the files
 * that hold its weights, so those may change or go. */
ONNXOPT_API onnxopt_trainer *onnxopt_trainer_new(onnxopt_model *model, onnxopt_pipeline *pipeline);

/* These five settings come before the start. Zero threads leave the number to the runtime. */
ONNXOPT_API onnxopt_status onnxopt_trainer_set_threads(onnxopt_trainer *trainer, int count);
/* Providers count in the order of these calls, and the state lives on the first. `name` is such as
 * "CUDAExecutionProvider". `options` has keys and values in turn, `count` strings in all. */
ONNXOPT_API onnxopt_status onnxopt_trainer_add_provider(onnxopt_trainer *trainer, const char *name,
                                                        const char *const *options, size_t count);
/* One of onnxruntime's configuration entries, such as "session.intra_op.allow_spinning". */
ONNXOPT_API onnxopt_status onnxopt_trainer_set_session_option(onnxopt_trainer *trainer,
                                                              const char *key, const char *value);
/* Of Dropout and the other random operators. It is 0 at first. */
ONNXOPT_API onnxopt_status onnxopt_trainer_set_seed(onnxopt_trainer *trainer, uint64_t seed);
/* Whether results hold the model's outputs besides the loss, as they do at first. */
ONNXOPT_API onnxopt_status onnxopt_trainer_return_outputs(onnxopt_trainer *trainer, bool on);
/* Loads onnxruntime and the step. The first call that needs them does so too. It sets
 * ORT_DISABLE_TELEMETRY in the environment. */
ONNXOPT_API onnxopt_status onnxopt_trainer_start(onnxopt_trainer *trainer);

/* Callers make these too, so it will gain no fields. */
typedef struct {
    const char *name;
    int element_type; /* a TensorProto.DataType, other than strings */
    const int64_t *dims;
    size_t rank;
    const void *data; /* laid out as ONNX's raw_data; it is read in place, and only in the call */
} onnxopt_array;

/* It lasts until the next call on its trainer. */
typedef struct {
    double loss;
    const onnxopt_array *const *outputs; /* the numeric tensors, from before the update */
    size_t output_count;
    int64_t steps, skipped_steps; /* so far; a step is skipped if its gradient is not finite */
} onnxopt_step_result;

/* One update. The input "lr" sets this step's rate. Empty caches, and the masks and positions that
 * `inputs` lacks, are supplied. After a failure the state is as it was. */
ONNXOPT_API const onnxopt_step_result *
onnxopt_trainer_step(onnxopt_trainer *trainer, const onnxopt_array *inputs, size_t count);
/* The same outputs after mode(train=false), without an update. */
ONNXOPT_API const onnxopt_step_result *
onnxopt_trainer_evaluate(onnxopt_trainer *trainer, const onnxopt_array *inputs, size_t count);

/* A parameter, a buffer or a piece of the optimizer's state, in its full shape, by the name that
 * the step's signature has. It lasts until the next call on the trainer. */
ONNXOPT_API const onnxopt_array *onnxopt_trainer_get_state(onnxopt_trainer *trainer,
                                                           const char *name);
/* Replaces those that it is given. After a failure the state is as it was. */
ONNXOPT_API onnxopt_status onnxopt_trainer_set_state(onnxopt_trainer *trainer,
                                                     const onnxopt_array *arrays, size_t count);

/* Writes all the state as safetensors. After a failure the file is as it was. */
ONNXOPT_API onnxopt_status onnxopt_trainer_save(onnxopt_trainer *trainer, const char *path);
/* Takes such a file, or any that bind-weights does; `rewritten` is that pass's option. After a
 * failure the state is as it was. */
ONNXOPT_API onnxopt_status onnxopt_trainer_resume(onnxopt_trainer *trainer, const char *path,
                                                  bool rewritten);

/* Writes the inference model: the model as it was before `loss` or `joint`, with the trained
 * weights, after `pipeline`. With NULL that is "merge-lora". Without `outputs`, it has the model's
 * own. */
ONNXOPT_API onnxopt_status onnxopt_trainer_export(onnxopt_trainer *trainer, const char *path,
                                                  const char *pipeline, const char *const *outputs,
                                                  size_t output_count);

#ifdef __cplusplus
}
#endif

#endif
