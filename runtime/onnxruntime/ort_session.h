/* Running models on onnxruntime, with its own rewrites off. Its refusals are OO_ERROR_PASS. */
#pragma once

#include "runtime/onnxruntime/ort_runtime.h"

/* A tensor; or the items of a sequence, a map's keys and values, or none for an empty optional. */
typedef struct oo_datum {
    const oo_tensor *tensor;
    const struct oo_datum *items;
    int count;
} oo_datum;

typedef struct {
    const char *name;
    oo_datum datum;
} oo_named_datum;
typedef OO_VEC(oo_named_datum) oo_data;

typedef struct {
    const oo_runtime *runtime;
    oo_model *model;
    struct OrtSession *session;
    double *slowest; /* of its runs so far, in seconds of processor time; negative before one */
    oo_cleanup cleanup;
} oo_program;

/* The declared operators that have run as their decompositions so far. */
const oo_missing_operators *oo_runtime_missing(const oo_runtime *runtime);
/* Of any model so far: see kernel_freedoms.h. */
bool oo_runtime_forbade_rounding(const oo_runtime *runtime);
/* Some model for another target ran only once it had been lowered for this runtime. */
bool oo_runtime_lowered_nodes(const oo_runtime *runtime);

/* The model goes through temporary files, so it can have any size. A failure closes the program;
 * otherwise the caller does. */
oo_program *oo_program_open(const oo_runtime *runtime, oo_model *model);
void oo_program_close(oo_program *program);
/* All the model's outputs, in order. */
oo_data oo_program_run(oo_arena *arena, const oo_program *program, oo_data feeds);
/* Fails if that run would end the process or never end, as it may on empty tensors. */
#define OO_CRASHES "onnxruntime crashes or hangs"
void oo_program_rehearse(const oo_program *program, oo_data feeds);

/* From each name to its oo_datum. */
oo_map oo_index_data(oo_arena *arena, oo_data data);
/* Runs `body`, and returns the message if it fails with OO_ERROR_PASS; NULL if it succeeds. */
const char *oo_refusal(oo_ctx *ctx, void (*body)(void *argument), void *argument);
