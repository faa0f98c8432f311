/* Loading, running and saving. */
#include "api/api.h"
#include "api/editing.h"
#include "api/values_files.h"
#include "io/io.h"
#include "io/weights/initial_values.h"
#include "ir/infer/infer.h"
#include "passes/manager/pipeline.h"

typedef struct {
    oo_ctx *ctx;
    const char *text; /* a path, a folder or a pipeline */
    oo_bytes bytes;
    const oo_pipeline *pipeline;
    oo_model *model;
} request;

typedef struct {
    const char *path;
    uint64_t edits;
} origin;

void oo_api_adopt(oo_model *model, const char *path)
{
    oo_ctx *ctx = model->ctx;
    model->file = ctx->file;
    model->settled_edits = model->edits;
    origin *from = OO_NEW(ctx->arena, origin);
    *from = (origin){path, model->edits};
    *oo_map_pointer_slot(&ctx->api->origins, model) = from;
    oo_api_note_values_file(model, path);
}

static const origin *origin_of(const oo_model *model)
{
    const origin *from = oo_map_get_pointer(&model->ctx->api->origins, model);
    return from && from->edits == model->edits ? from : NULL;
}

bool oo_api_is_original(const oo_model *model)
{
    return origin_of(model) != NULL;
}

const char *oo_api_original_path(const oo_model *model)
{
    const origin *from = origin_of(model);
    return from ? from->path : NULL;
}

static void adopt(request *r, oo_model *model, const char *path)
{
    oo_api_adopt(model, path);
    r->model = model;
}

static void load_file(void *argument)
{
    request *r = argument;
    oo_api_require(r->ctx, r->text, "onnxopt_load needs a path");
    const char *path = oo_strdup(r->ctx->arena, r->text);
    adopt(r, oo_load_file(r->ctx, path), path);
}

static void load_memory(void *argument)
{
    request *r = argument;
    oo_api_require(r->ctx, r->bytes.data || !r->bytes.size, "onnxopt_load_memory needs data");
    adopt(r,
          oo_load_memory(r->ctx, r->bytes.data ? r->bytes.data : "", r->bytes.size, "<memory>",
                         oo_strdup(r->ctx->arena, r->text)),
          NULL);
}

static onnxopt_model *load(onnxopt_context *context, void (*body)(void *), request r)
{
    if (!context)
        return NULL;
    r.ctx = context->ctx;
    oo_api_call(r.ctx, body, &r);
    return (onnxopt_model *)r.model;
}

onnxopt_model *onnxopt_load(onnxopt_context *context, const char *path)
{
    return load(context, load_file, (request){.text = path});
}

onnxopt_model *onnxopt_load_memory(onnxopt_context *context, const void *data, size_t size,
                                   const char *folder)
{
    return load(context, load_memory, (request){.bytes = {data, size}, .text = folder});
}

/* What a pipeline does for its passes, for edits that were made outside one. */
static void settle_edits(void *argument)
{
    oo_model *model = argument;
    model->ctx->file = model->file;
    if (model->edits == model->settled_edits)
        return;
    oo_api_settle(model);
    oo_reconcile_declarations(model);
    model->settled_edits = model->edits;
}

onnxopt_status oo_api_read(oo_model *model, void (*body)(void *), void *argument)
{
    onnxopt_status status = oo_api_edit(model, settle_edits, model);
    return status == ONNXOPT_OK ? oo_api_call(model->ctx, body, argument) : status;
}

static onnxopt_status with_settled(onnxopt_model *model, void (*body)(void *), request *r)
{
    if (!model)
        return ONNXOPT_ERROR_USAGE;
    r->model = (oo_model *)model;
    r->ctx = r->model->ctx;
    return oo_api_read(r->model, body, r);
}

static void parse_pipeline(void *argument)
{
    request *r = argument;
    oo_api_require(r->ctx, r->text, "onnxopt_run needs a pipeline");
    r->pipeline = oo_parse_pipeline(r->ctx->api->session, oo_strdup(r->ctx->arena, r->text));
}

/* A pass may change what the count of edits misses, such as the signature. */
void oo_api_start_run(oo_model *model)
{
    *oo_map_pointer_slot(&model->ctx->api->origins, model) = NULL;
}

void oo_api_end_run(oo_model *model)
{
    if (model->has_signature) /* so that onnxopt_model_metadata sees it */
        oo_prepare_to_write(model);
    model->settled_edits = model->edits;
}

static void run_pipeline(void *argument)
{
    request *r = argument;
    oo_api_start_run(r->model);
    oo_session *session = r->ctx->api->session;
    oo_run_pipeline(session, oo_pipeline_for_target(session, r->pipeline), r->model);
    oo_api_end_run(r->model);
}

onnxopt_status onnxopt_run(onnxopt_model *model, const char *pipeline)
{
    request r = {.text = pipeline};
    onnxopt_status status = with_settled(model, parse_pipeline, &r);
    return status == ONNXOPT_OK ? oo_api_edit(r.model, run_pipeline, &r) : status;
}

static void save_file(void *argument)
{
    const request *r = argument;
    oo_api_require(r->ctx, r->text, "onnxopt_save needs a path");
    oo_api_save(r->model, r->text);
}

onnxopt_status onnxopt_save(onnxopt_model *model, const char *path)
{
    return with_settled(model, save_file, &(request){.text = path});
}

static void save_memory(void *argument)
{
    request *r = argument;
    oo_require_no_values_beside(r->model);
    r->bytes = oo_save_memory(r->ctx->arena, r->model);
}

const void *onnxopt_save_memory(onnxopt_model *model, size_t *size)
{
    request r = {0};
    with_settled(model, save_memory, &r);
    if (size)
        *size = r.bytes.size;
    return r.bytes.data;
}

int64_t onnxopt_model_opset(const onnxopt_model *model, const char *domain)
{
    return model ? oo_opset_version(&((const oo_model *)model)->opsets, domain) : 0;
}

const char *onnxopt_model_metadata(const onnxopt_model *model, const char *key)
{
    return model ? oo_notes_get(((const oo_model *)model)->notes, key) : NULL;
}

static void infer(void *model)
{
    oo_api_refresh_calls(model);
    oo_infer_model(model);
}

onnxopt_graph *onnxopt_model_graph(onnxopt_model *model)
{
    oo_model *own = (oo_model *)model;
    return own && oo_api_edit(own, infer, own) == ONNXOPT_OK ? (onnxopt_graph *)own->graph : NULL;
}
