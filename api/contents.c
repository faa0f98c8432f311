#include "api/contents.h"

#include "api/results.h"
#include "inspect/describe.h"
#include "io/io.h"
#include "ir/graph/edit.h"

typedef struct {
    onnxopt_contents given;
    onnxopt_contents *made;
} opening;

static void keep_contents(void *argument)
{
    opening *r = argument;
    r->made = oo_memdup(r->given.ctx->arena, &r->given, sizeof r->given);
}

static void load_contents(void *argument)
{
    onnxopt_contents *file = &((opening *)argument)->given;
    oo_ctx *ctx = file->ctx;
    oo_api_require(ctx, file->path, "onnxopt_load_contents needs a path");
    ctx->file = file->path = oo_strdup(ctx->arena, file->path);
    if (oo_is_safetensors(ctx, file->path)) {
        file->tensors = oo_weights_of_file(ctx->arena, oo_read_safetensors(ctx, file->path));
    } else {
        file->model = oo_load_file(ctx, file->path);
        oo_api_adopt(file->model, file->path);
    }
    keep_contents(argument);
}

onnxopt_contents *onnxopt_load_contents(onnxopt_context *context, const char *path)
{
    if (!context)
        return NULL;
    opening r = {.given = {.ctx = context->ctx, .path = path}};
    oo_api_call(context->ctx, load_contents, &r);
    return r.made;
}

onnxopt_contents *onnxopt_model_contents(onnxopt_model *model)
{
    oo_model *own = (oo_model *)model;
    if (!own)
        return NULL;
    opening r = {.given = {.ctx = own->ctx, .model = own}};
    oo_api_call(own->ctx, keep_contents, &r);
    return r.made;
}

onnxopt_status oo_api_read_contents(const onnxopt_contents *contents, void (*body)(void *),
                                    void *argument)
{
    if (contents->model)
        return oo_api_read(contents->model, body, argument);
    contents->ctx->file = contents->path;
    return oo_api_call(contents->ctx, body, argument);
}

oo_weights oo_weights_in(const onnxopt_contents *contents)
{
    if (!contents->model)
        return contents->tensors;
    if (!oo_api_is_original(contents->model))
        oo_assign_names(contents->model); /* those that they would be saved under */
    return oo_list_weights(contents->ctx->arena, contents->model);
}

static const onnxopt_entry *const *publish_rows(oo_ctx *ctx, oo_rows rows, size_t *count)
{
    const onnxopt_entry **list = OO_RESULT_LIST(ctx, onnxopt_entry, rows.count);
    for (int i = 0; i < rows.count; i++) {
        oo_row row = rows.items[i];
        list[i] = OO_PUBLISH(ctx, onnxopt_entry, row.name, row.type, row.kind, row.target,
                             row.has_default);
    }
    *count = rows.count;
    return list;
}

static const onnxopt_weight_total *const *publish_totals(oo_ctx *ctx, oo_weight_totals totals,
                                                         size_t *count)
{
    const onnxopt_weight_total **list = OO_RESULT_LIST(ctx, onnxopt_weight_total, totals.count);
    for (int i = 0; i < totals.count; i++) {
        oo_weight_total total = totals.items[i];
        list[i] = OO_PUBLISH(ctx, onnxopt_weight_total, total.label, total.tensors, total.elements,
                             total.bytes);
    }
    *count = totals.count;
    return list;
}

static void describe_model(onnxopt_info *info, oo_model *model)
{
    oo_ctx *ctx = model->ctx;
    oo_summary summary = oo_summarize(ctx->arena, model);
    info->summary = oo_publish_summary(ctx, &summary);
    info->ir_version = model->ir_version;
    info->producer_name = model->producer_name;
    info->producer_version = model->producer_version;
    info->has_signature = model->has_signature;
    const onnxopt_opset_info **opsets =
        OO_RESULT_LIST(ctx, onnxopt_opset_info, model->opsets.count);
    for (int i = 0; i < model->opsets.count; i++) {
        oo_opset opset = model->opsets.items[i];
        opsets[i] =
            OO_PUBLISH(ctx, onnxopt_opset_info, oo_domain_name(opset.domain), opset.version);
    }
    info->opsets = opsets;
    info->opset_count = model->opsets.count;
    info->inputs = publish_rows(ctx, oo_input_rows(model), &info->input_count);
    info->outputs = publish_rows(ctx, oo_output_rows(model), &info->output_count);
    info->roles = publish_totals(ctx, oo_totals_by_role(ctx->arena, model), &info->role_count);
}

typedef struct {
    const onnxopt_contents *contents;
    const void *result;
} question;

static void describe(void *argument)
{
    question *q = argument;
    oo_ctx *ctx = q->contents->ctx;
    oo_weights weights = oo_weights_in(q->contents);
    onnxopt_info *info = OO_NEW(ctx->arena, onnxopt_info);
    if (q->contents->model)
        describe_model(info, q->contents->model);
    else
        info->tensors = publish_rows(ctx, oo_tensor_rows(ctx, weights), &info->tensor_count);
    info->element_types =
        publish_totals(ctx, oo_totals_by_dtype(ctx->arena, weights), &info->element_type_count);
    q->result = info;
}

static void describe_as_json(void *argument)
{
    question *q = argument;
    oo_json json;
    oo_json_open(&json, q->contents->ctx);
    oo_describe_file(&json, q->contents->model, oo_weights_in(q->contents));
    q->result = oo_publish_json(&json);
}

static const void *ask(const onnxopt_contents *contents, void (*body)(void *))
{
    question q = {.contents = contents};
    if (contents)
        oo_api_read_contents(contents, body, &q);
    return q.result;
}

const onnxopt_info *onnxopt_describe(onnxopt_contents *contents)
{
    return ask(contents, describe);
}

const char *onnxopt_describe_json(onnxopt_contents *contents)
{
    return ask(contents, describe_as_json);
}
