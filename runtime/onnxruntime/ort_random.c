#include "runtime/onnxruntime/ort_random.h"

#include <stdlib.h>

#include "base/random.h"

struct oo_random_source {
    oo_ort_custom_op op; /* first, so that the runtime's pointer to it is one to this */
    const oo_runtime *rt;
    OrtCustomOpDomain *domain;
    uint64_t seed, run;
    uint64_t attempt; /* grows with every run, also if that repeats a number */
    oo_cleanup closer;
};

/* A node's. The runtime calls the functions below, so they return failures and never unwind. */
typedef struct {
    const oo_random_source *source;
    int64_t stream;
    uint64_t attempt, turn;
} kernel;

static OrtStatus *create_kernel(const OrtCustomOp *op, const OrtApi *table,
                                const OrtKernelInfo *info, void **made)
{
    (void)table;
    const oo_random_source *source = (const void *)op;
    const oo_ort_api *api = source->rt->api;
    kernel node = {.source = source};
    OrtStatus *status = api->KernelInfoGetAttribute_int64(info, OO_RANDOM_STREAM, &node.stream);
    if (status)
        return status;
    *made = malloc(sizeof node);
    if (!*made)
        return api->CreateStatus(OO_ORT_FAIL, "out of memory");
    *(kernel *)*made = node;
    return NULL;
}

static void fill(kernel *node, float *numbers, size_t count)
{
    const oo_random_source *source = node->source;
    node->turn = node->attempt == source->attempt ? node->turn + 1 : 0;
    node->attempt = source->attempt;
    const uint64_t parts[] = {source->seed, source->run, (uint64_t)node->stream, node->turn};
    uint64_t key = 0;
    for (int i = 0; i < OO_COUNT(parts); i++)
        key = oo_random_bits(key, parts[i]);
    for (size_t i = 0; i < count; i++)
        numbers[i] = ((float)(oo_random_bits(key, i) >> 41) + 0.5F) * 0x1p-23F;
}

static OrtStatus *elements_of(const oo_ort_api *api, const OrtValue *value, void **elements,
                              size_t *count)
{
    OrtTensorTypeAndShapeInfo *info = NULL;
    OrtStatus *status = api->GetTensorTypeAndShape(value, &info);
    if (status)
        return status;
    status = api->GetTensorShapeElementCount(info, count);
    api->ReleaseTensorTypeAndShapeInfo(info);
    return status ? status : api->GetTensorMutableData((OrtValue *)value, elements);
}

static OrtStatus *compute(void *argument, OrtKernelContext *context)
{
    kernel *node = argument;
    const oo_ort_api *api = node->source->rt->api;
    const OrtValue *shape = NULL;
    OrtValue *result = NULL;
    void *dims = NULL, *numbers = NULL;
    size_t rank = 0, count = 0;
    OrtStatus *status = api->KernelContext_GetInput(context, 0, &shape);
    status = status ? status : elements_of(api, shape, &dims, &rank);
    status = status ? status : api->KernelContext_GetOutput(context, 0, dims, rank, &result);
    status = status ? status : elements_of(api, result, &numbers, &count);
    if (!status)
        fill(node, numbers, count);
    return status;
}

static const char *name(const OrtCustomOp *op)
{
    (void)op;
    return OO_RANDOM_OPERATOR;
}

static const char *provider(const OrtCustomOp *op)
{
    (void)op;
    return "CPUExecutionProvider";
}

static size_t one(const OrtCustomOp *op)
{
    (void)op;
    return 1;
}

/* Defines a function that gives one answer for every operand. */
#define ALWAYS(type, function, answer)                                                             \
    static type function(const OrtCustomOp *op, size_t index)                                      \
    {                                                                                              \
        (void)op;                                                                                  \
        (void)index;                                                                               \
        return answer;                                                                             \
    }
ALWAYS(oo_ort_enum, sizes, OO_INT64)
ALWAYS(oo_ort_enum, floats, OO_FLOAT)
ALWAYS(oo_ort_enum, required, 0)
ALWAYS(int, default_memory, OO_ORT_DEFAULT_MEMORY)

static void release_domain(void *argument)
{
    const oo_random_source *source = argument;
    OO_ORT_RELEASE(source->rt, CustomOpDomain, source->domain);
}

oo_random_source *oo_random_source_new(const oo_runtime *rt, uint64_t seed)
{
    oo_random_source *source = OO_NEW(rt->ctx->arena, oo_random_source);
    *source = (oo_random_source){
        .op = {.version = OO_ORT_CUSTOM_OP_VERSION,
               .GetName = name,
               .GetExecutionProviderType = provider,
               .GetInputType = sizes,
               .GetInputTypeCount = one,
               .GetOutputType = floats,
               .GetOutputTypeCount = one,
               .KernelDestroy = free,
               .GetInputCharacteristic = required,
               .GetOutputCharacteristic = required,
               .GetInputMemoryType = default_memory,
               .CreateKernelV2 = create_kernel,
               .KernelComputeV2 = compute},
        .rt = rt,
        .seed = seed,
    };
    oo_on_close(rt->ctx, &source->closer, release_domain, source);
    OO_ORT(rt, CreateCustomOpDomain, OO_RANDOM_DOMAIN, &source->domain);
    OO_ORT(rt, CustomOpDomain_Add, source->domain, (const void *)&source->op);
    return source;
}

void oo_offer_random_source(const oo_random_source *source, OrtSessionOptions *options)
{
    OO_ORT(source->rt, AddCustomOpDomain, options, source->domain);
}

void oo_set_random_run(oo_random_source *source, int64_t number)
{
    source->run = (uint64_t)number;
    source->attempt++;
}
