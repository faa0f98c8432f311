#include "runtime/onnxruntime/ort_providers.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "base/strings.h"

#define CPU "CPUExecutionProvider"
#define CUDA "CUDAExecutionProvider"
#define TENSORRT "TensorrtExecutionProvider"

/* The runtime's objects that a call holds. */
typedef struct {
    const oo_runtime *rt;
    char **names;
    int name_count;
    OrtCUDAProviderOptionsV2 *cuda;
    OrtTensorRTProviderOptionsV2 *tensorrt;
} holder;

static void release_held(void *argument)
{
    const holder *held = argument;
    OrtStatus *status =
        held->names ? held->rt->api->ReleaseAvailableProviders(held->names, held->name_count)
                    : NULL;
    OO_ORT_RELEASE(held->rt, Status, status);
    OO_ORT_RELEASE(held->rt, CUDAProviderOptions, held->cuda);
    OO_ORT_RELEASE(held->rt, TensorRTProviderOptions, held->tensorrt);
}

void oo_require_providers(const oo_runtime *rt, oo_providers providers)
{
    holder held = {.rt = rt};
    oo_cleanup cleanup;
    oo_defer(rt->ctx, &cleanup, release_held, &held);
    OO_ORT(rt, GetAvailableProviders, &held.names, &held.name_count);
    for (int i = 0; i < providers.count; i++) {
        oo_buffer offered = {.arena = rt->ctx->arena};
        bool found = false;
        for (int k = 0; k < held.name_count; k++) {
            found |= oo_same_text(held.names[k], providers.items[i].name);
            oo_appendf(&offered, "%s%s", k ? ", " : "", held.names[k]);
        }
        if (!found)
            oo_fail(rt->ctx, OO_ERROR_USAGE, "onnxruntime offers no %s here, only %s",
                    oo_safe_text(offered.arena, providers.items[i].name), oo_buffer_text(&offered));
    }
    oo_cleanup_run(rt->ctx, &cleanup);
}

static void add_provider(const oo_runtime *rt, oo_provider provider, OrtSessionOptions *options)
{
    holder held = {.rt = rt};
    oo_cleanup cleanup;
    oo_defer(rt->ctx, &cleanup, release_held, &held);
    size_t count = (size_t)provider.option_count;
    if (oo_same_text(provider.name, CUDA)) {
        OO_ORT(rt, CreateCUDAProviderOptions, &held.cuda);
        OO_ORT(rt, UpdateCUDAProviderOptions, held.cuda, provider.keys, provider.values, count);
        OO_ORT(rt, SessionOptionsAppendExecutionProvider_CUDA_V2, options, held.cuda);
    } else if (oo_same_text(provider.name, TENSORRT)) {
        OO_ORT(rt, CreateTensorRTProviderOptions, &held.tensorrt);
        OO_ORT(rt, UpdateTensorRTProviderOptions, held.tensorrt, provider.keys, provider.values,
               count);
        OO_ORT(rt, SessionOptionsAppendExecutionProvider_TensorRT_V2, options, held.tensorrt);
    } else {
        OO_ORT(rt, SessionOptionsAppendExecutionProvider, options, provider.name, provider.keys,
               provider.values, count);
    }
    oo_cleanup_run(rt->ctx, &cleanup);
}

/* The CPU's is always there, and leaves nothing to those after it. */
void oo_add_providers(const oo_runtime *rt, oo_providers providers, OrtSessionOptions *options)
{
    for (int i = 0; i < providers.count && !oo_same_text(providers.items[i].name, CPU); i++)
        add_provider(rt, providers.items[i], options);
}

OrtMemoryInfo *oo_memory_of_providers(const oo_runtime *rt, oo_providers providers)
{
    const oo_provider *first = providers.items;
    if (!providers.count ||
        !(oo_same_text(first->name, CUDA) || oo_same_text(first->name, TENSORRT)))
        return NULL;
    int device = 0;
    for (int i = 0; i < first->option_count; i++)
        if (oo_same_text(first->keys[i], "device_id"))
            device = (int)strtol(first->values[i], NULL, 10);
    OrtMemoryInfo *memory = NULL;
    OO_ORT(rt, CreateMemoryInfo, "Cuda", OO_ORT_ARENA_ALLOCATOR, device, OO_ORT_DEFAULT_MEMORY,
           &memory);
    return memory;
}
