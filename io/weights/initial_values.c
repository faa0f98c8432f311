#include "io/weights/initial_values.h"

#include "base/json.h"
#include "io/files/path.h"
#include "io/io.h"
#include "io/weights/safetensors.h"
#include "ir/graph/value_queries.h"
#include "ir/graph/weight_marks.h"

static const char *values_path(oo_arena *arena, const char *model_path)
{
    return oo_format(arena, "%s.safetensors", model_path);
}

void oo_require_no_values_beside(const oo_model *model)
{
    oo_values inputs = model->graph->inputs;
    for (int i = 0; model->keeps_defaults_apart && i < inputs.count; i++)
        if (inputs.items[i]->initializer)
            oo_raise(model->ctx,
                     (oo_diagnostic){
                         .status = OO_ERROR_USAGE,
                         .message = "this model can only be saved to a file",
                         .why =
                             "the target cannot feed an input that has a default, so the initial "
                             "values of parameters and state go to OUT.safetensors",
                         .hint = "name an output file",
                     });
}

/* What an earlier run put beside the model that this one has read. */
static oo_map earlier_values(oo_arena *arena, const oo_model *model)
{
    oo_map by_name = {.arena = arena};
    const char *path = model->file ? values_path(model->ctx->arena, model->file) : NULL;
    if (!path || !oo_path_resolved(arena, path))
        return by_name;
    oo_named_tensors all = oo_read_safetensors(model->ctx, path);
    for (int i = 0; i < all.count; i++)
        *oo_map_name_slot(&by_name, all.items[i].name) = (void *)all.items[i].tensor;
    return by_name;
}

static bool lacks_values(oo_values inputs)
{
    for (int i = 0; i < inputs.count; i++) {
        oo_role role = inputs.items[i]->input->role;
        if (!inputs.items[i]->initializer && role != OO_ROLE_USER_INPUT && role != OO_ROLE_SEED)
            return true;
    }
    return false;
}

static oo_named_tensors initial_values(oo_arena *arena, const oo_model *model)
{
    oo_values inputs = model->graph->inputs;
    oo_map earlier = lacks_values(inputs) ? earlier_values(arena, model) : (oo_map){.arena = arena};
    oo_named_tensors values = {0};
    for (int i = 0; i < inputs.count; i++) {
        const oo_value *input = inputs.items[i];
        const oo_tensor *tensor = input->initializer;
        if (!tensor)
            tensor = oo_map_get_name(&earlier, oo_json_spelling(arena, input->name));
        if (tensor)
            OO_PUSH(arena, &values, (oo_named_tensor){input->name, tensor});
    }
    return values;
}

typedef struct {
    oo_model *model;
    const oo_tensor **defaults; /* of each input */
    uint64_t edits;
} detached;

static void attach_again(void *argument)
{
    const detached *d = argument;
    for (int i = 0; i < d->model->graph->inputs.count; i++)
        if (d->defaults[i])
            oo_set_initializer(d->model->graph->inputs.items[i], d->defaults[i]);
    d->model->edits = d->edits;
}

static void write_without_defaults(oo_transaction *transaction, oo_model *model, const char *path)
{
    oo_ctx *ctx = model->ctx;
    oo_values inputs = model->graph->inputs;
    detached d = {model, OO_NEW_ARRAY(ctx->arena, const oo_tensor *, inputs.count), model->edits};
    for (int i = 0; i < inputs.count; i++)
        if ((d.defaults[i] = inputs.items[i]->initializer))
            oo_set_initializer(inputs.items[i], NULL);
    oo_cleanup cleanup;
    oo_defer(ctx, &cleanup, attach_again, &d);
    oo_write_model(transaction, model, path);
    oo_cleanup_run(ctx, &cleanup);
}

void oo_write_model_and_values(oo_transaction *transaction, oo_model *model, const char *path)
{
    oo_ctx *ctx = model->ctx;
    if (oo_path_is_stream(path) && !oo_is_picture_path(path))
        oo_require_no_values_beside(model);
    if (!model->keeps_defaults_apart || oo_is_picture_path(path) || oo_path_is_stream(path)) {
        oo_write_model(transaction, model, path);
        return;
    }
    oo_prepare_to_write(model);
    oo_named_tensors values = initial_values(ctx->arena, model);
    /* Without any record, bind-weights must guess what the weights were trained from. */
    const char *record = oo_notes_get(model->notes, OO_REWRITTEN_KEY);
    if (values.count)
        oo_write_safetensors(ctx, values_path(ctx->arena, path), values,
                             &(oo_property){OO_REWRITTEN_KEY, record ? record : "{}"}, 1);
    write_without_defaults(transaction, model, path);
}
