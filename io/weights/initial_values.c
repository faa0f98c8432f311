#include "io/weights/initial_values.h"

#include "base/strings.h"
#include "io/files/path.h"
#include "io/io.h"
#include "io/weights/lost_tensors.h"
#include "ir/graph/value_queries.h"
#include "ir/graph/weight_marks.h"

const char *oo_values_path(oo_arena *arena, const char *model_path)
{
    return oo_format(arena, "%s.safetensors", model_path);
}

bool oo_is_missing_weight(const oo_value *input)
{
    oo_role role = input->input->role;
    bool is_weight = role == OO_ROLE_PARAMETER || role == OO_ROLE_BUFFER ||
                     role == OO_ROLE_CONSTANT || role == OO_ROLE_OPTIMIZER_STATE;
    return is_weight && !input->initializer && !input->sparse_initializer;
}

bool oo_lacks_weights(const oo_model *model)
{
    for (int i = 0; i < model->graph->inputs.count; i++)
        if (oo_is_missing_weight(model->graph->inputs.items[i]))
            return true;
    return false;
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

static oo_named_tensors initial_values(oo_arena *arena, const oo_model *model,
                                       oo_named_tensors earlier)
{
    oo_values inputs = model->graph->inputs;
    oo_named_tensors values = {0};
    for (int i = 0; i < inputs.count; i++)
        if (inputs.items[i]->initializer)
            OO_PUSH(arena, &values,
                    (oo_named_tensor){inputs.items[i]->name, inputs.items[i]->initializer});
    for (int i = 0; i < earlier.count; i++)
        OO_PUSH(arena, &values, earlier.items[i]);
    return values;
}

/* The model's own values may change as the model does, when it is saved in place. */
static void protect_read_values(oo_ctx *ctx, const char *path, oo_named_tensors values,
                                const char *own)
{
    const oo_input_file *read = oo_find_input(ctx, path, OO_FILE_WEIGHTS);
    if (read)
        oo_require_nothing_lost(ctx, path, values, own && oo_is_input(read, own),
                                "this run reads that file, and would put the initial values there",
                                "choose another output name");
}

static void write_values(const oo_model *model, const char *path, oo_named_tensors values)
{
    /* Without any record, bind-weights must guess what the weights were trained from. */
    const char *record = oo_notes_get(model->notes, OO_REWRITTEN_KEY);
    oo_write_safetensors(model->ctx, path, values,
                         &(oo_property){OO_REWRITTEN_KEY, record ? record : "{}"}, 1);
}

static void warn_of_stale_file(const oo_model *model, const char *path)
{
    oo_ctx *ctx = model->ctx;
    if (oo_lacks_weights(model) && oo_path_resolved(ctx->arena, path) &&
        !oo_pending_weights(ctx, path))
        oo_warn(ctx, "%s is not from this run, which has no initial values to write",
                oo_quoted(ctx->arena, path));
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

bool oo_saves_defaults_apart(const oo_model *model, const char *path)
{
    return model->keeps_defaults_apart && !oo_is_picture_path(path) && !oo_path_is_stream(path);
}

oo_named_tensors oo_write_model_and_values(oo_transaction *transaction, oo_model *model,
                                           const char *path, oo_earlier_values earlier)
{
    oo_ctx *ctx = model->ctx;
    if (!oo_saves_defaults_apart(model, path)) {
        if (!oo_is_picture_path(path))
            oo_require_no_values_beside(model);
        oo_write_model(transaction, model, path);
        return (oo_named_tensors){0};
    }
    oo_prepare_to_write(model);
    const char *beside = oo_values_path(ctx->arena, path);
    oo_named_tensors values = initial_values(ctx->arena, model, earlier.tensors);
    if (values.count) {
        protect_read_values(ctx, beside, values, earlier.path);
        write_values(model, beside, values);
    } else {
        warn_of_stale_file(model, beside);
    }
    write_without_defaults(transaction, model, path);
    return values;
}
