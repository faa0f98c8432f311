/* Golden files. */
#include "api/results.h"
#include "inspect/golden.h"

typedef struct {
    onnxopt_golden published; /* first, so that it leads back here */
    oo_ctx *ctx;
    oo_golden test;
} golden_file;

typedef struct {
    oo_ctx *ctx;
    const char *text; /* a path, what was printed, or a diff */
    const golden_file *file;
} request;

static void read_golden(void *argument)
{
    request *r = argument;
    oo_ctx *ctx = r->ctx;
    oo_api_require(ctx, r->text, "onnxopt_read_golden needs a path");
    ctx->file = oo_strdup(ctx->arena, r->text);
    oo_golden test = oo_read_golden(ctx->arena, ctx->file);
    onnxopt_golden published = {.path = test.path,
                                .folder = test.folder,
                                .command = test.command.items,
                                .word_count = test.command.count,
                                .must_fail = test.must_fail,
                                .checkable = test.checkable,
                                .has_expectation = test.has_expectation};
    r->file = OO_PUBLISH(ctx, golden_file, published, ctx, test);
}

const onnxopt_golden *onnxopt_read_golden(onnxopt_context *context, const char *path)
{
    if (!context)
        return NULL;
    request r = {.ctx = context->ctx, .text = path};
    return oo_api_call(r.ctx, read_golden, &r) == ONNXOPT_OK ? &r.file->published : NULL;
}

static const char *printed_in(const request *r)
{
    r->ctx->file = r->file->test.path;
    oo_api_require(r->ctx, r->text, "what was printed is NULL");
    return r->text;
}

static void compare(void *argument)
{
    request *r = argument;
    r->text = oo_golden_diff(r->ctx->arena, &r->file->test, printed_in(r));
}

const char *onnxopt_golden_diff(const onnxopt_golden *golden, const char *printed)
{
    const golden_file *file = (const golden_file *)golden;
    if (!file)
        return NULL;
    request r = {file->ctx, printed, file};
    return oo_api_call(r.ctx, compare, &r) == ONNXOPT_OK ? r.text : NULL;
}

static void bless(void *argument)
{
    const request *r = argument;
    oo_bless_golden(r->ctx->arena, &r->file->test, printed_in(r));
}

onnxopt_status onnxopt_bless_golden(const onnxopt_golden *golden, const char *printed)
{
    const golden_file *file = (const golden_file *)golden;
    return file ? oo_api_call(file->ctx, bless, &(request){file->ctx, printed, file})
                : ONNXOPT_ERROR_USAGE;
}
