#include "runtime/onnxruntime/ort_engine.h"

#include "base/strings.h"
#include "ir/build/builder.h"

#define DISABLED_OPTIMIZERS "optimization.disable_specified_optimizers"

/* The caller's entries come after these, and so overrule them. */
static const oo_property default_options[] = {
    /* Sessions take turns, and the threads of an idle one must not hold the cores. */
    {"session.force_spinning_stop", "1"},
    /* Evaluation then works in the memory that the step has kept. */
    {"session.use_env_allocators", "1"},
    /* Its kernels for quantized weights round the activations, which the backward pass does not. */
    {"session.disable_quant_qdq", "1"},
    /* With that entry alone, it would hold every quantized weight in float from the start. */
    {"session.disable_qdq_constant_folding", "1"},
};

static const char faulty_optimizers[] =
    "EliminateDropout;"                         /* it does so in training mode too */
    "FuseFp16InitializerToFp32NodeTransformer;" /* crashes on a float16 input with a default */
    "SkipLayerNormFusion";                      /* leaves the statistics unset */

static void close_engine(void *argument)
{
    const oo_engine *engine = argument;
    for (int i = 0; i < OO_DTYPE_COUNT; i++)
        OO_ORT_RELEASE(engine->rt, Session, engine->copiers[i]);
    OO_ORT_RELEASE(engine->rt, MemoryInfo, engine->device);
}

/* The process has one environment, so this fails, harmlessly, if another trainer came first. */
static void share_arena(const oo_runtime *rt)
{
    OrtMemoryInfo *memory = NULL;
    OO_ORT(rt, CreateMemoryInfo, "Cpu", OO_ORT_ARENA_ALLOCATOR, 0, OO_ORT_DEFAULT_MEMORY, &memory);
    OrtStatus *status = rt->api->CreateAndRegisterAllocator(rt->environment, memory, NULL);
    OO_ORT_RELEASE(rt, Status, status);
    OO_ORT_RELEASE(rt, MemoryInfo, memory);
}

oo_engine *oo_engine_open(oo_ctx *ctx, const oo_engine_settings *settings)
{
    oo_engine *engine = OO_NEW(ctx->arena, oo_engine);
    engine->rt = oo_runtime_open(ctx, "training", OO_ORT_TRAINING_VERSION);
    engine->settings = settings;
    oo_require_providers(engine->rt, settings->providers);
    share_arena(engine->rt);
    oo_on_close(ctx, &engine->closer, close_engine, engine);
    engine->device = oo_memory_of_providers(engine->rt, settings->providers);
    if (!engine->device)
        engine->random = oo_random_source_new(engine->rt, settings->seed);
    return engine;
}

/* The runtime's objects that a call holds. */
typedef struct {
    const oo_runtime *rt;
    OrtSessionOptions *options;
    OrtIoBinding *binding;
    OrtValue *value;
    oo_cleanup cleanup;
} holder;

static void release_held(void *argument)
{
    const holder *held = argument;
    OO_ORT_RELEASE(held->rt, SessionOptions, held->options);
    OO_ORT_RELEASE(held->rt, IoBinding, held->binding);
    OO_ORT_RELEASE(held->rt, Value, held->value);
}

static void start_holding(holder *held, const oo_runtime *rt)
{
    *held = (holder){.rt = rt};
    oo_defer(rt->ctx, &held->cleanup, release_held, held);
}

static const char *given_option(const oo_engine_settings *settings, const char *key)
{
    for (int i = 0; i < settings->options.count; i++)
        if (oo_same_text(settings->options.items[i].key, key))
            return settings->options.items[i].value;
    return NULL;
}

/* The runtime prints a warning if an entry is given twice. */
static void configure(const oo_engine *engine, OrtSessionOptions *options)
{
    const oo_runtime *rt = engine->rt;
    const oo_engine_settings *settings = engine->settings;
    for (int i = 0; i < OO_COUNT(default_options); i++)
        if (!given_option(settings, default_options[i].key))
            OO_ORT(rt, AddSessionConfigEntry, options, default_options[i].key,
                   default_options[i].value);
    const char *disabled = faulty_optimizers;
    for (int i = 0; i < settings->options.count; i++) {
        oo_property entry = settings->options.items[i];
        if (oo_same_text(entry.key, DISABLED_OPTIMIZERS))
            disabled = oo_format(rt->ctx->arena, "%s;%s", disabled, entry.value);
        else
            OO_ORT(rt, AddSessionConfigEntry, options, entry.key, entry.value);
    }
    OO_ORT(rt, AddSessionConfigEntry, options, DISABLED_OPTIMIZERS, disabled);
}

OrtSession *oo_engine_load(const oo_engine *engine, oo_model *model)
{
    const oo_runtime *rt = engine->rt;
    holder held;
    start_holding(&held, rt);
    OO_ORT(rt, CreateSessionOptions, &held.options);
    OO_ORT(rt, SetIntraOpNumThreads, held.options, engine->settings->threads);
    /* The second run of each shape would take one block for all values, on top of what the arena
     * has kept from the first. That nearly doubles the peak, and saves no time. */
    OO_ORT(rt, DisableMemPattern, held.options);
    configure(engine, held.options);
    oo_add_providers(rt, engine->settings->providers, held.options);
    if (engine->random)
        oo_offer_random_source(engine->random, held.options);
    OrtSession *session = oo_ort_load(rt, model, held.options);
    oo_cleanup_run(rt->ctx, &held.cleanup);
    return session;
}

void oo_engine_run(const oo_engine *engine, OrtSession *session, oo_ports inputs, oo_ports outputs)
{
    const oo_runtime *rt = engine->rt;
    holder held;
    start_holding(&held, rt);
    OO_ORT(rt, CreateIoBinding, session, &held.binding);
    for (int i = 0; i < inputs.count; i++)
        OO_ORT(rt, BindInput, held.binding, inputs.items[i].name, inputs.items[i].value);
    for (int i = 0; i < outputs.count; i++)
        OO_ORT(rt, BindOutputToDevice, held.binding, outputs.items[i].name,
               outputs.items[i].on_device ? engine->device : rt->host);
    OO_ORT(rt, RunWithBinding, session, NULL, held.binding);
    OrtValue **values = NULL;
    size_t count = 0;
    OO_ORT(rt, GetBoundOutputValues, held.binding, rt->allocator, &values, &count);
    for (size_t i = 0; i < count; i++)
        outputs.items[i].value = values[i];
    OO_ORT(rt, AllocatorFree, rt->allocator, (void *)values);
    oo_cleanup_run(rt->ctx, &held.cleanup);
}

void oo_release_ports(const oo_engine *engine, oo_ports ports)
{
    for (int i = 0; i < ports.count; i++) {
        OO_ORT_RELEASE(engine->rt, Value, ports.items[i].value);
        ports.items[i].value = NULL;
    }
}

/* Only a session can move a value off the device. */
static OrtSession *copier_of(oo_arena *scratch, oo_engine *engine, oo_dtype dtype)
{
    if (engine->copiers[dtype])
        return engine->copiers[dtype];
    oo_ctx *ctx = engine->rt->ctx;
    oo_model *model = oo_model_new(ctx);
    model->ir_version = 8;
    model->graph->name = "copy";
    oo_set_opset(ctx, &model->opsets, "", 16);
    oo_builder b = oo_builder_new(scratch, model->graph, NULL);
    const oo_type *type = oo_tensor_type(ctx, dtype, OO_UNRANKED, NULL);
    oo_value *from = oo_build_input(&b, type);
    oo_output *to = oo_build_output(&b, from);
    from->name = "from";
    to->use.value->name = "to";
    to->info.type = type;
    oo_builder_commit(&b);
    return engine->copiers[dtype] = oo_engine_load(engine, model);
}

const oo_tensor *oo_engine_read(oo_arena *arena, oo_engine *engine, oo_port port)
{
    const oo_runtime *rt = engine->rt;
    oo_tensor *tensor = oo_ort_header(arena, rt, port.value);
    if (!port.on_device || !tensor->size) {
        tensor->data = tensor->size ? oo_ort_payload(rt, port.value) : "";
        return tensor;
    }
    oo_port from = {"from", port.value, true}, to = {"to", NULL, false};
    oo_engine_run(engine, copier_of(arena, engine, tensor->dtype), (oo_ports){&from, 1, 1},
                  (oo_ports){&to, 1, 1});
    holder held;
    start_holding(&held, rt);
    held.value = to.value;
    tensor->data = oo_memdup(arena, oo_ort_payload(rt, to.value), tensor->size);
    oo_cleanup_run(rt->ctx, &held.cleanup);
    return tensor;
}
