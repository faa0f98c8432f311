/* onnxruntime's library, and how models and tensors get into it. Its refusals are OO_ERROR_PASS. */
#pragma once

#include "runtime/onnxruntime/missing_operators.h"
#include "runtime/onnxruntime/ort_api.h"

typedef struct oo_runtime {
    oo_ctx *ctx;
    oo_missing_operators *missing;
    bool *forbade_rounding, *lowered;
    const oo_ort_api *api;
    OrtEnv *environment;
    OrtAllocator *allocator;
    const OrtMemoryInfo *host; /* that allocator's memory */
    bool renumbers;            /* some element types, also when it makes a tensor */
    oo_cleanup closer;
} oo_runtime;

/* Lives as long as the context. `purpose` is for messages, and 1.`version` the oldest that suits
 * it. */
const oo_runtime *oo_runtime_open(oo_ctx *ctx, const char *purpose, uint32_t version);

/* Calls a function that returns a status. */
#define OO_ORT(rt, name, ...) oo_ort_require((rt), (rt)->api->name(__VA_ARGS__))
void oo_ort_require(const oo_runtime *rt, OrtStatus *status);
/* Releases the object in a variable, if there is one. */
#define OO_ORT_RELEASE(rt, kind, variable)                                                         \
    do {                                                                                           \
        if (variable)                                                                              \
            (rt)->api->Release##kind(variable);                                                    \
    } while (0)

/* The model goes through temporary files, so it can have any size. The caller releases the session.
 */
OrtSession *oo_ort_load(const oo_runtime *rt, oo_model *model, OrtSessionOptions *options);

/* The caller releases `*value`, also after a failure. The second leaves the elements, which are no
 * strings, where they are in memory. */
void oo_ort_copy_tensor(const oo_runtime *rt, const oo_tensor *tensor, OrtValue **value);
void oo_ort_lend_tensor(const oo_runtime *rt, const oo_tensor *tensor, OrtValue **value);
/* The value's type and shape, without a payload. */
oo_tensor *oo_ort_header(oo_arena *arena, const oo_runtime *rt, const OrtValue *value);
void *oo_ort_payload(const oo_runtime *rt, OrtValue *value);
