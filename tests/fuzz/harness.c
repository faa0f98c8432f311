#include "tests/fuzz/harness.h"

#include "base/buffer.h"
#include "inspect/summary.h"
#include "passes/manager/rule_groups.h"

#include <dirent.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MEMORY_CAP = 128 << 20,
    LARGEST_WRITTEN = 1 << 16 /* bytes of weights; more are only slow */
};

static char folder[4096];
static int home;

/* Parsing the built-in rules would take most of each run, so it is done once. */
static const char *const rule_groups[] = {"canonicalize", "convert-opset", "decompose",
                                          "fuse",         "grad",          "round-trips"};
static oo_session *rule_owner;

static void require(bool done, const char *what)
{
    if (!done) {
        perror(what);
        abort();
    }
}

static void remove_folder(void)
{
    (void)rmdir(folder);
}

static void lend_rules(oo_session *borrower)
{
    oo_run owner = {.ctx = rule_owner->ctx, .session = rule_owner};
    for (int i = 0; i < OO_COUNT(rule_groups); i++) {
        const oo_rule_group *group = oo_rules_of(&owner, rule_groups[i]);
        *oo_map_name_slot(&borrower->loaded_rule_groups, rule_groups[i]) = (void *)group;
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    const char *parent = getenv("TMPDIR");
    (void)snprintf(folder, sizeof folder, "%s/onnxopt-fuzz-XXXXXX", parent ? parent : "/tmp");
    require(mkdtemp(folder), folder);
    require(atexit(remove_folder) == 0, "atexit");
    /* The file name "-" reads standard input, by way of a file in TMPDIR. */
    require(freopen("/dev/null", "r", stdin), "stdin");
    require(setenv("TMPDIR", ".", 1) == 0, "setenv");
    home = open(".", O_RDONLY | O_DIRECTORY);
    require(home >= 0, "the current folder");
    rule_owner = oo_session_new(oo_ctx_new(NULL));
    return 0;
}

static void empty_current_folder(void)
{
    DIR *listing = opendir(".");
    require(listing, folder);
    for (struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_type != DT_DIR)
            (void)unlink(entry->d_name);
    closedir(listing);
}

static void *allocate_capped(void *user, size_t size)
{
    size_t *used = user;
    void *block = size <= MEMORY_CAP - *used ? malloc(size) : NULL;
    *used += block ? malloc_usable_size(block) : 0;
    return block;
}

static void release_capped(void *user, void *block)
{
    *(size_t *)user -= malloc_usable_size(block);
    free(block);
}

static _Noreturn void report_finding(const oo_ctx *ctx, const char *what)
{
    fprintf(stderr, "FINDING: %s: %s\n", what, ctx->error.message);
    abort();
}

typedef struct {
    oo_ctx *ctx;
    const uint8_t *data;
    size_t size;
} attempt;

static void run_attempt(void *argument)
{
    const attempt *a = argument;
    fuzz_one(oo_session_new(a->ctx),
             (oo_bytes){oo_memdup(a->ctx->arena, a->data, a->size), a->size});
}

static void ignore_warning(void *user, const oo_diagnostic *warning)
{
    (void)user;
    (void)warning;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    require(chdir(folder) == 0, folder);
    size_t used = 0;
    oo_ctx *ctx = oo_ctx_new(&(oo_allocator){allocate_capped, release_capped, &used});
    ctx->on_warning = ignore_warning;
    oo_status status = oo_protect(ctx, run_attempt, &(attempt){ctx, data, size});
    if (status == OO_ERROR_INTERNAL)
        report_finding(ctx, "an internal error");
    if (status == OO_ERROR_LIMIT && !strstr(ctx->error.message, "limit"))
        report_finding(ctx, "a refusal does not name its limit");
    oo_ctx_free(ctx);
    empty_current_folder();
    require(fchdir(home) == 0, "the current folder");
    return 0;
}

oo_bytes take_until(oo_ctx *ctx, oo_bytes *input, char end)
{
    const char *found = memchr(input->data, end, input->size);
    size_t size = found ? (size_t)(found - input->data) : input->size;
    oo_bytes head = {oo_memdup(ctx->arena, input->data, size), size};
    size_t taken = size + (found != NULL);
    *input = (oo_bytes){input->data + taken, input->size - taken};
    return head;
}

const oo_pipeline *parse_confined_pipeline(oo_session *session, const char *text)
{
    if (strchr(text, '/'))
        oo_fail(session->ctx, OO_ERROR_USAGE, "the pipeline may name a path");
    return oo_parse_pipeline(session, text);
}

void write_file(const char *name, oo_bytes contents)
{
    FILE *file = fopen(name, "wb");
    require(file && fwrite(contents.data, 1, contents.size, file) == contents.size, name);
    require(fclose(file) == 0, name);
}

oo_model *sample_model(oo_ctx *ctx)
{
    static const char text[] =
        "<ir_version: 10, opset_import: [\"\" : 18, \"local\" : 1]>"
        "g (float[N,2] x, bool c) => (float[N,2] y, float[2] next)"
        "<float[2,2] w = {1,2,3,4}, float[2] b = {5,6}, float[2] s = {1,2}, float[2] mean = {0,1},"
        " float[2] var = {1,3}> {"
        "  h = Gemm (x, w, b)"
        "  n = BatchNormalization (h, s, b, mean, var)"
        "  a = local.Act (n)"
        "  d = Dropout (a)"
        "  y = If (c) <then_branch = t () => (float[N,2] p) { p = Softmax (d) },"
        "              else_branch = e () => (float[N,2] q) { q = Neg (d) }>"
        "  next = Add (mean, b)"
        "}"
        "<domain: \"local\", opset_import: [\"\" : 18]> Act (v) => (r) { r = HardSwish (v) }";
    return oo_load_memory(ctx, text, sizeof text - 1, "sample", NULL);
}

typedef struct {
    oo_ctx *ctx;
    oo_bytes bytes;
} written;

static void load_written(void *argument)
{
    const written *w = argument;
    oo_load_memory(w->ctx, w->bytes.data, w->bytes.size, "output", NULL);
}

static void require_readable(oo_ctx *ctx, oo_bytes bytes, const char *finding)
{
    oo_status status = oo_protect(ctx, load_written, &(written){ctx, bytes});
    if (status != OO_OK && status != OO_ERROR_MEMORY)
        report_finding(ctx, finding);
}

static void append_to(void *buffer, const void *data, size_t size)
{
    oo_append(buffer, data, size);
}

void transform(oo_session *session, const oo_pipeline *pipeline, oo_model *model)
{
    oo_ctx *ctx = session->ctx;
    if (!oo_ruleset_all(oo_session_rules(session))->count)
        lend_rules(session);
    oo_run_pipeline(session, pipeline, model);
    if (oo_summarize(ctx->arena, model).weight_bytes > LARGEST_WRITTEN)
        return;
    require_readable(ctx, oo_save_memory(ctx->arena, model), "binary output cannot be read");
    oo_buffer text = {.arena = ctx->arena};
    oo_print_model(model, (oo_sink){append_to, &text}, false);
    require_readable(ctx, (oo_bytes){oo_buffer_text(&text), text.size},
                     "text output cannot be read");
}
