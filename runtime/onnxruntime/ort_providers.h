/* Execution providers, by the names that onnxruntime lists. */
#pragma once

#include "runtime/onnxruntime/ort_runtime.h"

typedef struct {
    const char *name;
    const char *const *keys, *const *values; /* of its options */
    int option_count;
} oo_provider;
typedef OO_VEC(oo_provider) oo_providers;

/* Fails if the runtime lacks one. */
void oo_require_providers(const oo_runtime *rt, oo_providers providers);
void oo_add_providers(const oo_runtime *rt, oo_providers providers, OrtSessionOptions *options);
/* The memory of the first, which the caller releases; NULL if that is the host's. */
OrtMemoryInfo *oo_memory_of_providers(const oo_runtime *rt, oo_providers providers);
