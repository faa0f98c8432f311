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

/* Places in OrtApi, a table of functions that only ever grows at its end. */
typedef enum {
    GET_ERROR_MESSAGE = 2,
    CREATE_ENV = 3,
    DISABLE_TELEMETRY_EVENTS = 6,
    CREATE_SESSION = 7,
    RUN = 9,
    CREATE_SESSION_OPTIONS = 10,
    SET_SESSION_LOG_SEVERITY_LEVEL = 22,
    SET_SESSION_GRAPH_OPTIMIZATION_LEVEL = 23,
    SET_INTRA_OP_NUM_THREADS = 24,
    CREATE_TENSOR_AS_ORT_VALUE = 48,
    CREATE_TENSOR_WITH_DATA_AS_ORT_VALUE = 49,
    GET_TENSOR_MUTABLE_DATA = 51,
    FILL_STRING_TENSOR = 52,
    GET_STRING_TENSOR_DATA_LENGTH = 53,
    GET_STRING_TENSOR_CONTENT = 54,
    GET_TENSOR_ELEMENT_TYPE = 60,
    GET_DIMENSIONS_COUNT = 61,
    GET_DIMENSIONS = 62,
    GET_TENSOR_TYPE_AND_SHAPE = 65,
    GET_VALUE_TYPE = 67,
    ALLOCATOR_GET_INFO = 77,
    GET_ALLOCATOR_WITH_DEFAULT_OPTIONS = 78,
    GET_VALUE = 80,
    GET_VALUE_COUNT = 81,
    CREATE_VALUE = 82,
    RELEASE_ENV = 92,
    RELEASE_STATUS = 93,
    RELEASE_SESSION = 95,
    RELEASE_VALUE = 96,
    RELEASE_TENSOR_TYPE_AND_SHAPE_INFO = 99,
    RELEASE_SESSION_OPTIONS = 100,
    HAS_VALUE = 192,
} slot;

enum {
    API_VERSION = 10, /* the first with HAS_VALUE */
    ONLY_FATAL_MESSAGES = 4,
    NO_OPTIMIZATION = 0,
    PATIENCE = 20, /* with a rehearsal, as a multiple of the slowest run */
    KIND_TENSOR = 1,
    KIND_SEQUENCE = 2
};

#define TEMPORARY_NAME "model.onnx"

typedef void (*any_function)(void);

struct oo_runtime {
    oo_ctx *ctx;
    const any_function *api;
    void *environment, *allocator;
    bool renumbers; /* also when it makes a tensor; see RENUMBERED */
    oo_cleanup closer;
};

/* Calls a function that returns a status, given its parameter types and arguments in parentheses.
 */
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define CALL(rt, name, types, arguments) require((rt), ((void *(*)types)(rt)->api[name])arguments)

static void release(const oo_runtime *rt, slot releaser, void *object)
{
    if (object)
        ((void (*)(void *))rt->api[releaser])(object);
}

static void require(const oo_runtime *rt, void *status)
{
    if (!status)
        return;
    char message[1024] = "";
    const char *text = ((const char *(*)(void *))rt->api[GET_ERROR_MESSAGE])(status);
    const char *cause = strstr(text, TEMPORARY_NAME " failed:"); /* its path would mean nothing */
    if (cause)
        text = strchr(cause, ':') + 1;
    size_t size = strnlen(text, sizeof message - 1);
    while (size && text[size - 1] == '\n')
        size--;
    memcpy(message, text, size);
    release(rt, RELEASE_STATUS, status);
    oo_fail(rt->ctx, OO_ERROR_PASS, "%s", message);
}

/* The runtime's objects that one operation holds, and its temporary memory. */
typedef struct held {
    void **objects;
    int count;
    slot releaser;
    struct held *older;
} held;

typedef struct {
    const oo_runtime *rt;
    oo_arena *scratch;
    held *newest;
    oo_cleanup cleanup;
} operation;

static void release_held(void *argument)
{
    const operation *op = argument;
    for (const held *item = op->newest; item; item = item->older)
        for (int i = 0; i < item->count; i++)
            release(op->rt, item->releaser, item->objects[i]);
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

/* Places for objects that are about to be made. */
static void **hold(operation *op, slot releaser, int count)
{
    held *item = OO_NEW(op->scratch, held);
    *item = (held){OO_NEW_ARRAY(op->scratch, void *, count), count, releaser, op->newest};
    op->newest = item;
    return item->objects;
}

/* onnxruntime numbers these three in another order than ONNX. Release 1.24 does so for the
 * tensors that it returns, yet takes ONNX's numbers for those that it makes. */
static const oo_dtype RENUMBERED[] = {OO_UINT2, OO_INT2, OO_FLOAT8E8M0};
enum {
    FIRST_RENUMBERED = OO_FLOAT8E8M0,
    RENUMBERED_COUNT = OO_COUNT(RENUMBERED)
};

/* Only if the first of those numbers means uint2 do four elements fit in a byte. */
static bool renumbers_types(const oo_runtime *rt)
{
    void *memory = NULL, *value = NULL;
    CALL(rt, ALLOCATOR_GET_INFO, (void *, void **), (rt->allocator, &memory));
    typedef void *(*creator)(void *, void *, size_t, const int64_t *, size_t, int, void **);
    uint8_t byte = 0;
    void *status = ((creator)rt->api[CREATE_TENSOR_WITH_DATA_AS_ORT_VALUE])(
        memory, &byte, 1, (const int64_t[]){4}, 1, FIRST_RENUMBERED, &value);
    bool fits = !status;
    release(rt, RELEASE_STATUS, status);
    release(rt, RELEASE_VALUE, value);
    return fits;
}

static int number_of(const oo_runtime *rt, oo_dtype dtype)
{
    for (int i = 0; rt->renumbers && i < RENUMBERED_COUNT; i++)
        if (RENUMBERED[i] == dtype)
            return FIRST_RENUMBERED + i;
    return (int)dtype;
}

static oo_dtype dtype_of(int number)
{
    int place = number - FIRST_RENUMBERED;
    bool moved = place >= 0 && place < RENUMBERED_COUNT;
    return moved ? RENUMBERED[place] : (oo_dtype)number;
}

static void close_runtime(void *argument)
{
    const oo_runtime *rt = argument;
    release(rt, RELEASE_ENV, rt->environment);
}

const oo_runtime *oo_runtime_open(oo_ctx *ctx)
{
    typedef const any_function *(*api_getter)(uint32_t version);
    const api_getter *(*get_base)(void) = NULL;
    void *address = dlsym(oo_load_onnxruntime(ctx), "OrtGetApiBase");
    memcpy((void *)&get_base, (void *)&address, sizeof address);
    oo_runtime *rt = OO_NEW(ctx->arena, oo_runtime);
    rt->ctx = ctx;
    rt->api = get_base ? (*get_base())(API_VERSION) : NULL;
    if (!rt->api)
        oo_fail(ctx, OO_ERROR_IO, "the library found for --check is not onnxruntime 1.10 or newer");
    oo_on_close(ctx, &rt->closer, close_runtime, rt);
    CALL(rt, CREATE_ENV, (int, const char *, void **),
         (ONLY_FATAL_MESSAGES, "onnxopt", &rt->environment));
    CALL(rt, DISABLE_TELEMETRY_EVENTS, (void *), (rt->environment));
    CALL(rt, GET_ALLOCATOR_WITH_DEFAULT_OPTIONS, (void **), (&rt->allocator));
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

static void create_session(operation *op, const char *path, void **session)
{
    const oo_runtime *rt = op->rt;
    void **options = hold(op, RELEASE_SESSION_OPTIONS, 1);
    CALL(rt, CREATE_SESSION_OPTIONS, (void **), (options));
    CALL(rt, SET_SESSION_LOG_SEVERITY_LEVEL, (void *, int), (*options, ONLY_FATAL_MESSAGES));
    CALL(rt, SET_SESSION_GRAPH_OPTIMIZATION_LEVEL, (void *, int), (*options, NO_OPTIMIZATION));
    /* With one thread, the order of sums and so the report are the same on every run. */
    CALL(rt, SET_INTRA_OP_NUM_THREADS, (void *, int), (*options, 1));
    CALL(rt, CREATE_SESSION, (void *, const char *, void *, void **),
         (rt->environment, path, *options, session));
}

static void release_session(void *argument)
{
    const oo_program *program = argument;
    release(program->runtime, RELEASE_SESSION, program->session);
}

oo_program *oo_program_open(const oo_runtime *runtime, oo_model *model)
{
    oo_ctx *ctx = runtime->ctx;
    oo_program *program = OO_NEW(ctx->arena, oo_program);
    *program = (oo_program){.runtime = runtime, .model = model};
    program->slowest = oo_memdup(ctx->arena, &(double){-1}, sizeof(double));
    oo_defer(ctx, &program->cleanup, release_session, program);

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
    return program;
}

void oo_program_close(oo_program *program)
{
    oo_cleanup_run(program->runtime->ctx, &program->cleanup);
}

/* Running. */

static void *payload_of(const oo_runtime *rt, void *value)
{
    void *payload = NULL;
    CALL(rt, GET_TENSOR_MUTABLE_DATA, (void *, void **), (value, &payload));
    return payload;
}

static void send_tensor(operation *op, const oo_tensor *tensor, void **value)
{
    const oo_runtime *rt = op->rt;
    CALL(rt, CREATE_TENSOR_AS_ORT_VALUE, (void *, const int64_t *, size_t, int, void **),
         (rt->allocator, tensor->dims, tensor->rank, number_of(rt, tensor->dtype), value));
    if (tensor->dtype == OO_STRING) {
        const char **texts = OO_NEW_ARRAY(op->scratch, const char *, tensor->count);
        for (int64_t i = 0; i < tensor->count; i++)
            texts[i] = ((const oo_bytes *)tensor->data)[i].data;
        CALL(rt, FILL_STRING_TENSOR, (void *, const char **, size_t),
             (*value, texts, tensor->count));
    } else if (tensor->size) {
        oo_tensor_read(rt->ctx, tensor, 0, tensor->size, payload_of(rt, *value));
    }
}

static void send(operation *op, oo_datum datum, void **value)
{
    if (datum.tensor) {
        send_tensor(op, datum.tensor, value);
        return;
    }
    void **items = hold(op, RELEASE_VALUE, datum.count);
    for (int i = 0; i < datum.count; i++)
        send(op, datum.items[i], &items[i]);
    CALL(op->rt, CREATE_VALUE, (void **, size_t, int, void **),
         (items, datum.count, KIND_SEQUENCE, value));
}

static const oo_bytes *receive_strings(operation *op, oo_arena *arena, void *value, int64_t count)
{
    size_t size = 0;
    CALL(op->rt, GET_STRING_TENSOR_DATA_LENGTH, (void *, size_t *), (value, &size));
    char *text = oo_alloc_raw(op->scratch, size + 1);
    size_t *starts = OO_NEW_ARRAY(op->scratch, size_t, count + 1);
    CALL(op->rt, GET_STRING_TENSOR_CONTENT, (void *, void *, size_t, size_t *, size_t),
         (value, text, size, starts, count));
    starts[count] = size;
    oo_bytes *strings = OO_NEW_ARRAY(arena, oo_bytes, count);
    for (int64_t i = 0; i < count; i++) {
        size_t length = starts[i + 1] - starts[i];
        strings[i] = (oo_bytes){oo_memdup(arena, text + starts[i], length), length};
    }
    return strings;
}

static const oo_tensor *receive_tensor(operation *op, oo_arena *arena, void *value)
{
    const oo_runtime *rt = op->rt;
    void **info = hold(op, RELEASE_TENSOR_TYPE_AND_SHAPE_INFO, 1);
    int number = 0;
    size_t rank = 0;
    CALL(rt, GET_TENSOR_TYPE_AND_SHAPE, (void *, void **), (value, info));
    CALL(rt, GET_TENSOR_ELEMENT_TYPE, (void *, int *), (*info, &number));
    CALL(rt, GET_DIMENSIONS_COUNT, (void *, size_t *), (*info, &rank));
    int64_t *dims = OO_NEW_ARRAY(op->scratch, int64_t, rank);
    CALL(rt, GET_DIMENSIONS, (void *, int64_t *, size_t), (*info, dims, rank));
    oo_tensor *tensor = oo_tensor_header(arena, dtype_of(number), (oo_ints){dims, (int)rank});
    if (tensor->dtype == OO_STRING)
        tensor->data = receive_strings(op, arena, value, tensor->count);
    else
        tensor->data = oo_memdup(arena, tensor->size ? payload_of(rt, value) : "", tensor->size);
    return tensor;
}

static oo_datum receive(operation *op, oo_arena *arena, void *value)
{
    const oo_runtime *rt = op->rt;
    int present = 0;
    if (value)
        CALL(rt, HAS_VALUE, (void *, int *), (value, &present));
    if (!present)
        return (oo_datum){0};
    int kind = 0;
    CALL(rt, GET_VALUE_TYPE, (void *, int *), (value, &kind));
    if (kind == KIND_TENSOR)
        return (oo_datum){.tensor = receive_tensor(op, arena, value)};

    size_t count = 0;
    CALL(rt, GET_VALUE_COUNT, (void *, size_t *), (value, &count));
    void **inner = hold(op, RELEASE_VALUE, (int)count);
    oo_datum *items = OO_NEW_ARRAY(arena, oo_datum, count);
    for (int i = 0; i < (int)count; i++) {
        CALL(rt, GET_VALUE, (void *, int, void *, void **), (value, i, rt->allocator, &inner[i]));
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
    void **inputs = hold(&op, RELEASE_VALUE, feeds.count);
    for (int i = 0; i < feeds.count; i++) {
        input_names[i] = feeds.items[i].name;
        send(&op, feeds.items[i].datum, &inputs[i]);
    }
    int count = graph->outputs.count;
    const char **names = OO_NEW_ARRAY(op.scratch, const char *, count);
    for (int i = 0; i < count; i++)
        names[i] = graph->outputs.items[i]->use.value->name;
    void **outputs = hold(&op, RELEASE_VALUE, count);
    clock_t start = clock();
    CALL(op.rt, RUN,
         (void *, void *, const char **, void **, size_t, const char **, size_t, void **),
         (program->session, NULL, input_names, inputs, feeds.count, names, count, outputs));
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
