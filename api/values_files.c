#include "api/values_files.h"

#include "api/results.h"
#include "passes/analysis/weights/earlier_values.h"

typedef struct {
    const char *earlier_path;
    const onnxopt_initial_values *saved;
} values_files;

static values_files *files_of(const oo_model *model)
{
    void **slot = oo_map_pointer_slot(&model->ctx->api->values_files, model);
    if (!*slot)
        *slot = OO_NEW(model->ctx->arena, values_files);
    return *slot;
}

void oo_api_note_values_file(const oo_model *model, const char *path)
{
    files_of(model)->earlier_path = oo_earlier_values_path(model, path);
}

oo_earlier_values oo_api_earlier_values(oo_model *model)
{
    return oo_read_earlier_values(model, files_of(model)->earlier_path);
}

static int count_without_value(const oo_model *model, oo_earlier_values earlier)
{
    int count = 0, next = 0;
    for (int i = 0; i < model->graph->inputs.count; i++) {
        const oo_value *input = model->graph->inputs.items[i];
        if (next < earlier.tensors.count && earlier.tensors.items[next].name == input->name)
            next++;
        else
            count += oo_is_missing_weight(input);
    }
    return count;
}

static const onnxopt_initial_values *publish(const oo_model *model, const char *model_path,
                                             int count, oo_earlier_values earlier)
{
    oo_ctx *ctx = model->ctx;
    const char *path = oo_values_path(ctx->arena, model_path);
    int carried = earlier.tensors.count, missing = count_without_value(model, earlier);
    oo_buffer text = {.arena = ctx->arena};
    oo_appendf(&text, "initial values: %d in %s", count, path);
    if (carried)
        oo_appendf(&text, ", %d of them from %s", carried, earlier.path);
    if (missing)
        oo_appendf(&text, "; %d more %s", missing, missing == 1 ? "is missing" : "are missing");
    return OO_PUBLISH(ctx, onnxopt_initial_values, .path = path, .count = count, .carried = carried,
                      .missing = missing, .text = oo_buffer_text(&text));
}

void oo_api_write_with_values(oo_transaction *transaction, oo_model *model, const char *path)
{
    values_files *files = files_of(model);
    files->saved = NULL;
    oo_earlier_values earlier = {0};
    if (oo_saves_defaults_apart(model, path))
        earlier = oo_api_earlier_values(model);
    int count = oo_write_model_and_values(transaction, model, path, earlier).count;
    files->saved = count ? publish(model, path, count, earlier) : NULL;
}

const onnxopt_initial_values *onnxopt_saved_initial_values(const onnxopt_model *model)
{
    const oo_model *own = (const oo_model *)model;
    const values_files *files = own ? oo_map_get_pointer(&own->ctx->api->values_files, own) : NULL;
    return files ? files->saved : NULL;
}
