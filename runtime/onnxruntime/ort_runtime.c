#include "runtime/onnxruntime/ort_runtime.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "io/io.h"
#include "runtime/onnxruntime/find_library.h"
#include "runtime/onnxruntime/model_folder.h"

void oo_ort_require(const oo_runtime *rt, OrtStatus *status)
{
    if (!status)
        return;
    char message[1024] = "";
    const char *text = rt->api->GetErrorMessage(status);
    const char *cause =
        strstr(text, OO_TEMPORARY_MODEL " failed:"); /* its path would mean nothing */
    if (cause)
        text = strchr(cause, ':') + 1;
    size_t size = strnlen(text, sizeof message - 1);
    while (size && text[size - 1] == '\n')
        size--;
    memcpy(message, text, size);
    OO_ORT_RELEASE(rt, Status, status);
    oo_fail(rt->ctx, OO_ERROR_PASS, "%s", message);
}

/* onnxruntime numbers these three in another order than ONNX. Release 1.24 does so for the
 * tensors that it returns, yet takes ONNX's numbers for those that it makes. */
static const oo_dtype RENUMBERED[] = {OO_UINT2, OO_INT2, OO_FLOAT8E8M0};
enum {
    FIRST_RENUMBERED = OO_ORT_UINT2,
    RENUMBERED_COUNT = OO_COUNT(RENUMBERED)
};

/* Only if the first of those numbers means uint2 do four elements fit in a byte. */
static bool renumbers_types(const oo_runtime *rt)
{
    OrtValue *value = NULL;
    uint8_t byte = 0;
    OrtStatus *status = rt->api->CreateTensorWithDataAsOrtValue(
        rt->host, &byte, 1, (const int64_t[]){4}, 1, FIRST_RENUMBERED, &value);
    bool fits = !status;
    OO_ORT_RELEASE(rt, Status, status);
    OO_ORT_RELEASE(rt, Value, value);
    return fits;
}

static oo_ort_enum number_of(const oo_runtime *rt, oo_dtype dtype)
{
    for (int i = 0; rt->renumbers && i < RENUMBERED_COUNT; i++)
        if (RENUMBERED[i] == dtype)
            return FIRST_RENUMBERED + i;
    return dtype;
}

static oo_dtype dtype_of(oo_ort_enum number)
{
    bool moved = number >= FIRST_RENUMBERED && number < FIRST_RENUMBERED + RENUMBERED_COUNT;
    return moved ? RENUMBERED[number - FIRST_RENUMBERED] : (oo_dtype)number;
}

static void close_runtime(void *argument)
{
    const oo_runtime *rt = argument;
    OO_ORT_RELEASE(rt, Env, rt->environment);
}

/* The runtime would print its refusal of a version that it lacks. */
static bool is_older(const char *release, uint32_t version)
{
    return strncmp(release, "1.", 2) == 0 && strtoul(release + 2, NULL, 10) < version;
}

const oo_runtime *oo_runtime_open(oo_ctx *ctx, const char *purpose, uint32_t version)
{
    const oo_ort_base *(*get_base)(void) = NULL;
    void *address = dlsym(oo_load_onnxruntime(ctx, purpose), "OrtGetApiBase");
    memcpy((void *)&get_base, (void *)&address, sizeof address);
    oo_runtime *rt = OO_NEW(ctx->arena, oo_runtime);
    rt->ctx = ctx;
    rt->missing = OO_NEW(ctx->arena, oo_missing_operators);
    rt->forbade_rounding = OO_NEW(ctx->arena, bool);
    rt->lowered = OO_NEW(ctx->arena, bool);
    const char *release = get_base ? get_base()->GetVersionString() : "";
    if (is_older(release, version))
        oo_raise(ctx, (oo_diagnostic){.status = OO_ERROR_IO,
                                      .message = oo_format(
                                          ctx->arena, "%s needs onnxruntime 1.%u or newer, not %s",
                                          purpose, version, release),
                                      .hint = "pip install --upgrade onnxruntime"});
    const void *table = get_base ? get_base()->GetApi(version) : NULL;
    rt->api = table;
    if (!rt->api)
        oo_fail(ctx, OO_ERROR_IO, "the library found for %s is not onnxruntime 1.%u or newer",
                purpose, version);
    oo_on_close(ctx, &rt->closer, close_runtime, rt);
    OO_ORT(rt, CreateEnv, OO_ORT_LOG_FATAL, "onnxopt", &rt->environment);
    OO_ORT(rt, DisableTelemetryEvents, rt->environment);
    OO_ORT(rt, GetAllocatorWithDefaultOptions, &rt->allocator);
    OO_ORT(rt, AllocatorGetInfo, rt->allocator, &rt->host);
    rt->renumbers = renumbers_types(rt);
    oo_remove_abandoned_folders();
    return rt;
}

/* Models. */

OrtSession *oo_ort_load(const oo_runtime *rt, oo_model *model, OrtSessionOptions *options)
{
    oo_ctx *ctx = rt->ctx;
    oo_arena *scratch = oo_arena_open(ctx);
    oo_model_folder folder;
    oo_open_model_folder(scratch, &folder);
    const char *path = oo_format(scratch, "%s/" OO_TEMPORARY_MODEL, folder.path);
    oo_save_file(model, path);
    OrtSession *session = NULL;
    OO_ORT(rt, SetSessionLogSeverityLevel, options, OO_ORT_LOG_FATAL);
    OO_ORT(rt, CreateSession, rt->environment, path, options, &session);
    oo_cleanup_run(ctx, &folder.removal);
    oo_arena_close(scratch);
    return session;
}

/* Tensors. */

void *oo_ort_payload(const oo_runtime *rt, OrtValue *value)
{
    void *payload = NULL;
    OO_ORT(rt, GetTensorMutableData, value, &payload);
    return payload;
}

void oo_ort_copy_tensor(const oo_runtime *rt, const oo_tensor *tensor, OrtValue **value)
{
    OO_ORT(rt, CreateTensorAsOrtValue, rt->allocator, tensor->dims, tensor->rank,
           number_of(rt, tensor->dtype), value);
    if (tensor->dtype == OO_STRING) {
        oo_arena *scratch = oo_arena_open(rt->ctx);
        const char **texts = OO_NEW_ARRAY(scratch, const char *, tensor->count);
        for (int64_t i = 0; i < tensor->count; i++)
            texts[i] = ((const oo_bytes *)tensor->data)[i].data;
        OO_ORT(rt, FillStringTensor, *value, texts, tensor->count);
        oo_arena_close(scratch);
    } else if (tensor->size) {
        oo_tensor_read(rt->ctx, tensor, 0, tensor->size, oo_ort_payload(rt, *value));
    }
}

void oo_ort_lend_tensor(const oo_runtime *rt, const oo_tensor *tensor, OrtValue **value)
{
    OO_ORT(rt, CreateTensorWithDataAsOrtValue, rt->host, (void *)tensor->data, tensor->size,
           tensor->dims, tensor->rank, number_of(rt, tensor->dtype), value);
}

typedef struct {
    const oo_runtime *rt;
    OrtTensorTypeAndShapeInfo *info;
} description;

static void release_description(void *argument)
{
    const description *held = argument;
    OO_ORT_RELEASE(held->rt, TensorTypeAndShapeInfo, held->info);
}

oo_tensor *oo_ort_header(oo_arena *arena, const oo_runtime *rt, const OrtValue *value)
{
    description held = {rt, NULL};
    oo_cleanup cleanup;
    oo_defer(rt->ctx, &cleanup, release_description, &held);
    oo_ort_enum number = 0;
    size_t rank = 0;
    OO_ORT(rt, GetTensorTypeAndShape, value, &held.info);
    OO_ORT(rt, GetTensorElementType, held.info, &number);
    OO_ORT(rt, GetDimensionsCount, held.info, &rank);
    int64_t *dims = OO_NEW_ARRAY(arena, int64_t, rank);
    OO_ORT(rt, GetDimensions, held.info, dims, rank);
    oo_cleanup_run(rt->ctx, &cleanup);
    return oo_tensor_header(arena, dtype_of(number), (oo_ints){dims, (int)rank});
}
