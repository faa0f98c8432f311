#include "runtime/onnxruntime/ort_session.h"

#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "io/files/path.h"
#include "io/io.h"
#include "runtime/onnxruntime/find_library.h"
#include "runtime/onnxruntime/kernel_freedoms.h"
#include "runtime/onnxruntime/ort_api.h"

enum {
    PATIENCE = 20 /* with a rehearsal, as a multiple of the slowest run */
};

#define TEMPORARY_NAME "model.onnx"

struct oo_runtime {
    oo_ctx *ctx;
    oo_missing_operators *missing;
    bool *forbade_rounding;
    const oo_ort_api *api;
    OrtEnv *environment;
    OrtAllocator *allocator;
    bool renumbers; /* also when it makes a tensor; see RENUMBERED */
    oo_cleanup closer;
};

/* Calls a function that returns a status. */
#define CALL(rt, name, ...) require((rt), (rt)->api->name(__VA_ARGS__))
/* Releases the object in a variable, if there is one. */
#define RELEASE(rt, kind, variable)                                                                \
    do {                                                                                           \
        if (variable)                                                                              \
            (rt)->api->Release##kind(variable);                                                    \
    } while (0)

static void require(const oo_runtime *rt, OrtStatus *status)
{
    if (!status)
        return;
    char message[1024] = "";
    const char *text = rt->api->GetErrorMessage(status);
    const char *cause = strstr(text, TEMPORARY_NAME " failed:"); /* its path would mean nothing */
    if (cause)
        text = strchr(cause, ':') + 1;
    size_t size = strnlen(text, sizeof message - 1);
    while (size && text[size - 1] == '\n')
        size--;
    memcpy(message, text, size);
    RELEASE(rt, Status, status);
    oo_fail(rt->ctx, OO_ERROR_PASS, "%s", message);
}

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
    OrtTensorTypeAndShapeInfo *info; /* of the latest tensor received */
    oo_cleanup cleanup;
} operation;

static void release_held(void *argument)
{
    const operation *op = argument;
    RELEASE(op->rt, SessionOptions, op->options);
    RELEASE(op->rt, TensorTypeAndShapeInfo, op->info);
    for (const held *item = op->newest; item; item = item->older)
        for (int i = 0; i < item->count; i++)
            RELEASE(op->rt, Value, item->values[i]);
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
    const OrtMemoryInfo *memory = NULL;
    OrtValue *value = NULL;
    CALL(rt, AllocatorGetInfo, rt->allocator, &memory);
    uint8_t byte = 0;
    OrtStatus *status = rt->api->CreateTensorWithDataAsOrtValue(
        memory, &byte, 1, (const int64_t[]){4}, 1, FIRST_RENUMBERED, &value);
    bool fits = !status;
    RELEASE(rt, Status, status);
    RELEASE(rt, Value, value);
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
    RELEASE(rt, Env, rt->environment);
}

const oo_runtime *oo_runtime_open(oo_ctx *ctx)
{
    const oo_ort_base *(*get_base)(void) = NULL;
    void *address = dlsym(oo_load_onnxruntime(ctx), "OrtGetApiBase");
    memcpy((void *)&get_base, (void *)&address, sizeof address);
    oo_runtime *rt = OO_NEW(ctx->arena, oo_runtime);
    rt->ctx = ctx;
    rt->missing = OO_NEW(ctx->arena, oo_missing_operators);
    rt->forbade_rounding = OO_NEW(ctx->arena, bool);
    const void *table = get_base ? get_base()->GetApi(OO_ORT_API_VERSION) : NULL;
    rt->api = table;
    if (!rt->api)
        oo_fail(ctx, OO_ERROR_IO, "the library found for --check is not onnxruntime 1.10 or newer");
    oo_on_close(ctx, &rt->closer, close_runtime, rt);
    CALL(rt, CreateEnv, OO_ORT_LOG_FATAL, "onnxopt", &rt->environment);
    CALL(rt, DisableTelemetryEvents, rt->environment);
    CALL(rt, GetAllocatorWithDefaultOptions, &rt->allocator);
    rt->renumbers = renumbers_types(rt);
    return rt;
}

/* Loading. */

typedef struct {
    char *folder, *model, *data;
} temporary_files;

static void remove_files(void *argument)
{
    const temporary_files *files = argument;
    if (files->data) {
        unlink(files->model);
        unlink(files->data);
    }
    rmdir(files->folder);
}

static void create_session(operation *op, const char *path, OrtSession **session)
{
    const oo_runtime *rt = op->rt;
    CALL(rt, CreateSessionOptions, &op->options);
    CALL(rt, SetSessionLogSeverityLevel, op->options, OO_ORT_LOG_FATAL);
    CALL(rt, SetSessionGraphOptimizationLevel, op->options, OO_ORT_NO_OPTIMIZATION);
    /* With one thread, the order of sums and so the report are the same on every run. */
    CALL(rt, SetIntraOpNumThreads, op->options, 1);
    CALL(rt, CreateSession, rt->environment, path, op->options, session);
}

static void release_session(void *argument)
{
    const oo_program *program = argument;
    RELEASE(program->runtime, Session, program->session);
}

typedef struct {
    oo_program *program;
    bool inlines;
} loading;

static void load_program(void *argument)
{
    const loading *attempt = argument;
    oo_program *program = attempt->program;
    const oo_runtime *runtime = program->runtime;
    oo_ctx *ctx = runtime->ctx;
    oo_model *given =
        oo_without_missing_operators(program->model, runtime->missing, attempt->inlines);
    oo_model *model = oo_without_kernel_freedoms(given, runtime->forbade_rounding);
    operation op;
    begin(&op, runtime);
    const char *root = getenv("TMPDIR");
    root = root && *root ? root : "/tmp";
    temporary_files files = {.folder = oo_format(op.scratch, "%s/onnxopt-XXXXXX", root)};
    if (!mkdtemp(files.folder))
        oo_fail_errno(ctx, root, "make a temporary folder");
    oo_cleanup removal;
    oo_defer(ctx, &removal, remove_files, &files);
    files.model = oo_format(op.scratch, "%s/" TEMPORARY_NAME, files.folder);
    files.data = oo_format(op.scratch, "%s.data", files.model);
    oo_save_file(model, files.model);
    create_session(&op, files.model, &program->session);
    oo_cleanup_run(ctx, &removal);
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
    for (loading attempt = {program, false}; oo_protect(ctx, load_program, &attempt) != OO_OK;) {
        oo_diagnostic error = ctx->error;
        bool refused = error.status == OO_ERROR_PASS;
        if (refused && oo_learn_missing_operator(ctx, runtime->missing, error.message))
            continue;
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

const oo_missing_operators *oo_runtime_missing(const oo_runtime *runtime)
{
    return runtime->missing;
}

void oo_program_close(oo_program *program)
{
    oo_cleanup_run(program->runtime->ctx, &program->cleanup);
}

/* Running. */

static void *payload_of(const oo_runtime *rt, OrtValue *value)
{
    void *payload = NULL;
    CALL(rt, GetTensorMutableData, value, &payload);
    return payload;
}

static void send_tensor(operation *op, const oo_tensor *tensor, OrtValue **value)
{
    const oo_runtime *rt = op->rt;
    CALL(rt, CreateTensorAsOrtValue, rt->allocator, tensor->dims, tensor->rank,
         number_of(rt, tensor->dtype), value);
    if (tensor->dtype == OO_STRING) {
        const char **texts = OO_NEW_ARRAY(op->scratch, const char *, tensor->count);
        for (int64_t i = 0; i < tensor->count; i++)
            texts[i] = ((const oo_bytes *)tensor->data)[i].data;
        CALL(rt, FillStringTensor, *value, texts, tensor->count);
    } else if (tensor->size) {
        oo_tensor_read(rt->ctx, tensor, 0, tensor->size, payload_of(rt, *value));
    }
}

static const OrtValue *send(operation *op, oo_datum datum)
{
    OrtValue **value = hold(op, 1);
    if (datum.tensor) {
        send_tensor(op, datum.tensor, value);
        return *value;
    }
    const OrtValue **items = OO_NEW_ARRAY(op->scratch, const OrtValue *, datum.count);
    for (int i = 0; i < datum.count; i++)
        items[i] = send(op, datum.items[i]);
    CALL(op->rt, CreateValue, items, datum.count, OO_ORT_SEQUENCE, value);
    return *value;
}

static const oo_bytes *receive_strings(operation *op, oo_arena *arena, OrtValue *value,
                                       int64_t count)
{
    size_t size = 0;
    CALL(op->rt, GetStringTensorDataLength, value, &size);
    char *text = oo_alloc_raw(op->scratch, size + 1);
    size_t *starts = OO_NEW_ARRAY(op->scratch, size_t, count + 1);
    CALL(op->rt, GetStringTensorContent, value, text, size, starts, count);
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
    RELEASE(rt, TensorTypeAndShapeInfo, op->info);
    op->info = NULL;
    oo_ort_enum number = 0;
    size_t rank = 0;
    CALL(rt, GetTensorTypeAndShape, value, &op->info);
    CALL(rt, GetTensorElementType, op->info, &number);
    CALL(rt, GetDimensionsCount, op->info, &rank);
    int64_t *dims = OO_NEW_ARRAY(op->scratch, int64_t, rank);
    CALL(rt, GetDimensions, op->info, dims, rank);
    oo_tensor *tensor = oo_tensor_header(arena, dtype_of(number), (oo_ints){dims, (int)rank});
    if (tensor->dtype == OO_STRING)
        tensor->data = receive_strings(op, arena, value, tensor->count);
    else
        tensor->data = oo_memdup(arena, tensor->size ? payload_of(rt, value) : "", tensor->size);
    return tensor;
}

static oo_datum receive(operation *op, oo_arena *arena, OrtValue *value)
{
    const oo_runtime *rt = op->rt;
    int present = 0;
    if (value)
        CALL(rt, HasValue, value, &present);
    if (!present)
        return (oo_datum){0};
    oo_ort_enum kind = 0;
    CALL(rt, GetValueType, value, &kind);
    if (kind == OO_ORT_TENSOR)
        return (oo_datum){.tensor = receive_tensor(op, arena, value)};

    size_t count = 0;
    CALL(rt, GetValueCount, value, &count);
    OrtValue **inner = hold(op, (int)count);
    oo_datum *items = OO_NEW_ARRAY(arena, oo_datum, count);
    for (int i = 0; i < (int)count; i++) {
        CALL(rt, GetValue, value, i, rt->allocator, &inner[i]);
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
    CALL(op.rt, Run, program->session, NULL, input_names, inputs, feeds.count, names, count,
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
