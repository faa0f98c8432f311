#include "passes/analysis/weights/earlier_values.h"

#include "base/json.h"
#include "base/strings.h"
#include "io/files/path.h"
#include "ir/graph/edit.h"
#include "passes/analysis/weights/rewritten_weights.h"

static bool has_defaults(const oo_model *model)
{
    for (int i = 0; i < model->graph->inputs.count; i++)
        if (model->graph->inputs.items[i]->initializer)
            return true;
    return false;
}

const char *oo_earlier_values_path(const oo_model *model, const char *path)
{
    bool may_lack = model->has_signature && (oo_lacks_weights(model) || !has_defaults(model));
    return may_lack && path && oo_path_has_folder(path) ? oo_values_path(model->ctx->arena, path)
                                                        : NULL;
}

typedef struct {
    oo_arena *arena;
    const char *path;
    bool has_record; /* a file that the user has saved has none */
    oo_rewritten in_file, in_model;
} fitting;

/* NULL if it fits. */
static const char *misfit(const fitting *f, const oo_value *input, const oo_named_tensor *offer)
{
    const oo_type *offered = oo_type_of_tensor(oo_arena_ctx(f->arena), offer->tensor);
    if (oo_types_contradict(input->input->type, offered))
        return oo_format(f->arena, "is %s in the file, and %s in the model",
                         oo_type_text(f->arena, offered),
                         oo_type_text(f->arena, input->input->type));
    if (f->has_record && oo_times_rewritten(&f->in_file, offer->name) !=
                             oo_times_rewritten(&f->in_model, offer->name))
        return "has been rewritten on one side only, by a pass such as simplify";
    return NULL;
}

static void require_fit(const fitting *f, const oo_value *input, const oo_named_tensor *offer)
{
    const char *problem = misfit(f, input, offer);
    if (problem)
        oo_raise(oo_arena_ctx(f->arena),
                 (oo_diagnostic){
                     .status = OO_ERROR_PASS,
                     .message = oo_format(f->arena, "the initial values in %s do not fit the model",
                                          oo_quoted(f->arena, f->path)),
                     .why = oo_format(f->arena, "%s %s", oo_quoted(f->arena, input->name), problem),
                     .hint = "move that file away if it is another model's, or start the pipeline "
                             "with bind-weights",
                 });
}

oo_earlier_values oo_read_earlier_values(oo_model *model, const char *path)
{
    oo_ctx *ctx = model->ctx;
    if (!path || !oo_path_resolved(ctx->arena, path))
        return (oo_earlier_values){0};
    oo_assign_names(model);
    oo_arena *arena = oo_arena_open(ctx);
    oo_named_tensors file = oo_read_safetensors(ctx, path);
    oo_map offers = {.arena = arena};
    for (int i = 0; i < file.count; i++)
        *oo_map_name_slot(&offers, file.items[i].name) = &file.items[i];
    const char *record = oo_safetensors_note(ctx, path, OO_REWRITTEN_KEY);
    fitting f = {arena, path, record != NULL, oo_parse_rewritten(arena, record, path),
                 oo_rewritten_in(arena, model)};
    oo_earlier_values values = {.path = path};
    for (int i = 0; i < model->graph->inputs.count; i++) {
        const oo_value *input = model->graph->inputs.items[i];
        const oo_named_tensor *offer =
            oo_map_get_name(&offers, oo_json_spelling(arena, input->name));
        if (!offer || input->initializer || input->sparse_initializer)
            continue;
        require_fit(&f, input, offer);
        OO_PUSH(ctx->arena, &values.tensors, (oo_named_tensor){input->name, offer->tensor});
    }
    oo_arena_close(arena);
    return values;
}

void oo_restore_earlier_values(oo_model *model, oo_earlier_values values)
{
    oo_arena *arena = oo_arena_open(model->ctx);
    oo_map names = oo_collect_names(arena, model->graph);
    for (int i = 0; i < values.tensors.count; i++) {
        oo_value *value = oo_map_get_name(&names, values.tensors.items[i].name);
        if (value && value->input && value->graph == model->graph && !value->initializer)
            oo_set_initializer(value, values.tensors.items[i].tensor);
    }
    oo_arena_close(arena);
}
