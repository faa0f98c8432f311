#include "runtime/onnxruntime/ort_session.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "io/files/path.h"
#include "runtime/onnxruntime/kernel_freedoms.h"
#include "runtime/onnxruntime/runtime_target.h"

enum {
    PATIENCE = 20 /* with a rehearsal, as a multiple of the slowest run */
};

typedef struct held {
    OrtValue **values;
    int count;
    struct held *older;
} held;

/* The runtime's objects that one operation holds, and its temporary memory. */
typedef struct {
    const oo_runtime *rt;
    oo_arena *scratch;
    held *newest;
    OrtSessionOptions *options;
    oo_cleanup cleanup;
} operation;

static void release_held(void *argument)
{
    const operation *op = argument;
    OO_ORT_RELEASE(op->rt, SessionOptions, op->options);
    for (const held *item = op->newest; item; item = item->older)
        for (int i = 0; i < item->count; i++)
            OO_ORT_RELEASE(op->rt, Value, item->values[i]);
}

static void begin(operation *op, const oo_runtime *rt)
{
    *op = (operation){.rt = rt, .scratch = oo_arena_open(rt->ctx)};
    oo_defer(rt->ctx, &op->cleanup, release_held, op);
}

static void finish(operation *op)
{
    oo_cleanup_run(op->rt->ctx, &op->cleanup);
    oo_arena_close(op->scratch);
}

/* Places for values that are about to be made. */
static OrtValue **hold(operation *op, int count)
{
    held *item = OO_NEW(op->scratch, held);
    *item = (held){OO_NEW_ARRAY(op->scratch, OrtValue *, count), count, op->newest};
    op->newest = item;
    return item->values;
}

/* Loading. */

static void release_session(void *argument)
{
    const oo_program *program = argument;
    OO_ORT_RELEASE(program->runtime, Session, program->session);
}

typedef struct {
    oo_program *program;
    bool inlines, lowers;
} loading;

static void load_program(void *argument)
{
    const loading *attempt = argument;
    oo_program *program = attempt->program;
    const oo_runtime *runtime = program->runtime;
    oo_model *given =
        oo_without_missing_operators(program->model, runtime->missing, attempt->inlines);
    if (attempt->lowers)
        given = oo_lowered_for_runtime(given);
    if (!oo_target_has(runtime->ctx, OO_QUIRK_batch_norm_overwrites_statistics))
        given = oo_with_protected_statistics(given);
    oo_model *model = oo_without_kernel_freedoms(given, runtime->forbade_rounding);
    operation op;
    begin(&op, runtime);
    OO_ORT(runtime, CreateSessionOptions, &op.options);
    OO_ORT(runtime, SetSessionGraphOptimizationLevel, op.options, OO_ORT_NO_OPTIMIZATION);
    /* With one thread, the order of sums and so the report are the same on every run. */
    OO_ORT(runtime, SetIntraOpNumThreads, op.options, 1);
    program->session = oo_ort_load(runtime, model, op.options);
    *runtime->lowered |= attempt->lowers;
    finish(&op);
}

oo_program *oo_program_open(const oo_runtime *runtime, oo_model *model)
{
    oo_ctx *ctx = runtime->ctx;
    oo_program *program = OO_NEW(ctx->arena, oo_program);
    *program = (oo_program){.runtime = runtime, .model = model};
    program->slowest = oo_memdup(ctx->arena, &(double){-1}, sizeof(double));
    oo_defer(ctx, &program->cleanup, release_session, program);
    oo_learn_gpu_forms(model, runtime->missing);
    for (loading attempt = {.program = program};
         oo_protect(ctx, load_program, &attempt) != OO_OK;) {
        oo_diagnostic error = ctx->error;
        bool refused = error.status == OO_ERROR_PASS;
        if (refused && oo_learn_missing_operator(ctx, runtime->missing, error.message))
            continue;
        /* Another runtime may take element types for which this one has no kernel. */
        if (refused && !attempt.lowers && ctx->target->is_chosen &&
            oo_says_kernel_is_missing(error.message)) {
            attempt.lowers = true;
            continue;
        }
        if (!refused || attempt.inlines || !oo_may_hide_missing_operator(model))
            oo_raise(ctx, error);
        attempt.inlines = true;
    }
    return program;
}

bool oo_runtime_forbade_rounding(const oo_runtime *runtime)
{
    return *runtime->forbade_rounding;
}

bool oo_runtime_lowered_nodes(const oo_runtime *runtime)
{
    return *runtime->lowered;
}

const oo_missing_operators *oo_runtime_missing(const oo_runtime *runtime)
{
    return runtime->missing;
}

void oo_program_close(oo_program *program)
{
    oo_cleanup_run(program->runtime->ctx, &program->cleanup);
}

/* Running. */

static const OrtValue *send(operation *op, oo_datum datum)
{
    OrtValue **value = hold(op, 1);
    if (datum.tensor) {
        oo_ort_copy_tensor(op->rt, datum.tensor, value);
        return *value;
    }
    const OrtValue **items = OO_NEW_ARRAY(op->scratch, const OrtValue *, datum.count);
    for (int i = 0; i < datum.count; i++)
        items[i] = send(op, datum.items[i]);
    OO_ORT(op->rt, CreateValue, items, datum.count, OO_ORT_SEQUENCE, value);
    return *value;
}

static const oo_bytes *receive_strings(operation *op, oo_arena *arena, OrtValue *value,
                                       int64_t count)
{
    size_t size = 0;
    OO_ORT(op->rt, GetStringTensorDataLength, value, &size);
    char *text = oo_alloc_raw(op->scratch, size + 1);
    size_t *starts = OO_NEW_ARRAY(op->scratch, size_t, count + 1);
    OO_ORT(op->rt, GetStringTensorContent, value, text, size, starts, count);
    starts[count] = size;
    oo_bytes *strings = OO_NEW_ARRAY(arena, oo_bytes, count);
    for (int64_t i = 0; i < count; i++) {
        size_t length = starts[i + 1] - starts[i];
        strings[i] = (oo_bytes){oo_memdup(arena, text + starts[i], length), length};
    }
    return strings;
}

static const oo_tensor *receive_tensor(operation *op, oo_arena *arena, OrtValue *value)
{
    const oo_runtime *rt = op->rt;
    oo_tensor *tensor = oo_ort_header(arena, rt, value);
    if (tensor->dtype == OO_STRING)
        tensor->data = receive_strings(op, arena, value, tensor->count);
    else
        tensor->data =
            oo_memdup(arena, tensor->size ? oo_ort_payload(rt, value) : "", tensor->size);
    return tensor;
}

static oo_datum receive(operation *op, oo_arena *arena, OrtValue *value)
{
    const oo_runtime *rt = op->rt;
    int present = 0;
    if (value)
        OO_ORT(rt, HasValue, value, &present);
    if (!present)
        return (oo_datum){0};
    oo_ort_enum kind = 0;
    OO_ORT(rt, GetValueType, value, &kind);
    if (kind == OO_ORT_TENSOR)
        return (oo_datum){.tensor = receive_tensor(op, arena, value)};

    size_t count = 0;
    OO_ORT(rt, GetValueCount, value, &count);
    OrtValue **inner = hold(op, (int)count);
    oo_datum *items = OO_NEW_ARRAY(arena, oo_datum, count);
    for (int i = 0; i < (int)count; i++) {
        OO_ORT(rt, GetValue, value, i, rt->allocator, &inner[i]);
        items[i] = receive(op, arena, inner[i]);
    }
    return (oo_datum){.items = items, .count = (int)count};
}

oo_data oo_program_run(oo_arena *arena, const oo_program *program, oo_data feeds)
{
    const oo_graph *graph = program->model->graph;
    oo_progress(program->runtime->ctx, "check", 0);
    operation op;
    begin(&op, program->runtime);
    const char **input_names = OO_NEW_ARRAY(op.scratch, const char *, feeds.count);
    const OrtValue **inputs = OO_NEW_ARRAY(op.scratch, const OrtValue *, feeds.count);
    for (int i = 0; i < feeds.count; i++) {
        input_names[i] = feeds.items[i].name;
        inputs[i] = send(&op, feeds.items[i].datum);
    }
    int count = graph->outputs.count;
    const char **names = OO_NEW_ARRAY(op.scratch, const char *, count);
    for (int i = 0; i < count; i++)
        names[i] = graph->outputs.items[i]->use.value->name;
    OrtValue **outputs = hold(&op, count);
    clock_t start = clock();
    OO_ORT(op.rt, Run, program->session, NULL, input_names, inputs, feeds.count, names, count,
           outputs);
    *program->slowest = fmax(*program->slowest, (double)(clock() - start) / CLOCKS_PER_SEC);

    oo_data results = {0};
    for (int i = 0; i < count; i++)
        OO_PUSH(arena, &results, (oo_named_datum){names[i], receive(&op, arena, outputs[i])});
    finish(&op);
    return results;
}

typedef struct {
    const oo_program *program;
    oo_data feeds;
} rehearsal;

static void run_rehearsal(void *argument)
{
    const rehearsal *r = argument;
    oo_program_run(r->program->runtime->ctx->arena, r->program, r->feeds);
}

/* In a copy of this process, which is sound because sessions have no threads of their own. */
void oo_program_rehearse(const oo_program *program, oo_data feeds)
{
    oo_ctx *ctx = program->runtime->ctx;
    pid_t child = fork();
    if (child < 0)
        oo_fail_errno(ctx, NULL, "start a process for the check");
    if (child == 0) {
        close(STDERR_FILENO);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        if (*program->slowest >= 0) {
            rlim_t seconds = 1 + (rlim_t)(PATIENCE * *program->slowest);
            setrlimit(RLIMIT_CPU, &(struct rlimit){seconds, seconds});
        }
        oo_protect(ctx, run_rehearsal, &(rehearsal){program, feeds});
        _exit(0);
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (status != 0)
        oo_fail(ctx, OO_ERROR_PASS, OO_CRASHES);
}

oo_map oo_index_data(oo_arena *arena, oo_data data)
{
    oo_map index = {.arena = arena};
    for (int i = 0; i < data.count; i++)
        *oo_map_name_slot(&index, data.items[i].name) = &data.items[i].datum;
    return index;
}

const char *oo_refusal(oo_ctx *ctx, void (*body)(void *argument), void *argument)
{
    oo_status status = oo_protect(ctx, body, argument);
    if (status != OO_OK && status != OO_ERROR_PASS)
        oo_raise(ctx, ctx->error);
    return status == OO_OK ? NULL : oo_strdup(ctx->arena, ctx->error.message);
}
