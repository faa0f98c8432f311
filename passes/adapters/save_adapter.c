/* Writes a model's adapters to a file of their own. */
#include "base/strings.h"
#include "io/files/path.h"
#include "io/files/transaction.h"
#include "io/weights/onnx_adapter.h"
#include "ir/graph/edit.h"
#include "ir/infer/infer.h"
#include "passes/adapters/adapter_record.h"
#include "passes/adapters/layer_names.h"
#include "passes/adapters/packed_names.h"
#include "passes/adapters/saved_weights.h"
#include "passes/analysis/interface.h"

/* For PEFT. */

/* The option's words, with a dot after them. */
static const char *leading_words(const oo_run *run, const char *key)
{
    const char *text = oo_option_text(run, key, "");
    return *oo_last_word(text) ? oo_format(run->scratch, "%s.", text) : text;
}

static const char *name_in_module(const oo_run *run, const char *name)
{
    return oo_format(run->scratch, "%s%s", leading_words(run, "prefix"),
                     oo_without_start(name, leading_words(run, "strip")));
}

static void require_own_names(const oo_run *run, oo_adapters adapters)
{
    oo_map seen = {.arena = run->scratch};
    for (int i = 0; i < adapters.count; i++) {
        const char *layer = adapters.items[i].layer;
        void **slot = oo_map_name_slot(&seen, layer);
        if (*slot || !oo_is_module_name(layer) ||
            oo_is_builders_invention(adapters.items[i].a, layer))
            oo_raise(run->ctx,
                     (oo_diagnostic){
                         .status = OO_ERROR_PASS,
                         .message = oo_format(run->scratch, "save-adapter: PEFT could not place %s",
                                              oo_quoted(run->scratch, adapters.items[i].a->name)),
                         .why = *slot ? oo_format(run->scratch, "two layers are called %s",
                                                  oo_quoted(run->scratch, layer))
                                      : "the model does not say what its layer was called",
                         .hint = "leave the layer out of lora(on=), write an .onnx_adapter, or use "
                                 "merge-lora"});
        *slot = run->scratch;
    }
}

/* The model builder writes these architectures as it writes Llama. */
static bool has_packed_module(const oo_run *run)
{
    const char *file = run->model->file;
    if (!file || !oo_find_input(run->ctx, file, OO_FILE_MODEL))
        return false;
    const char *type = oo_built_model_type(run->scratch, file);
    return oo_same_text(type, "phi3") || oo_same_text(type, "phi3v") ||
           oo_same_text(type, "phi4mm");
}

static void save_for_peft(oo_run *run, const char *path, oo_adapters adapters)
{
    require_own_names(run, adapters);
    oo_peft_adapter file = {.path = path};
    for (int i = 0; i < adapters.count; i++) {
        const oo_adapter *adapter = &adapters.items[i];
        OO_PUSH(run->scratch, &file.layers,
                (oo_peft_layer){name_in_module(run, adapter->layer),
                                oo_require_data(run, adapter->a), oo_require_data(run, adapter->b),
                                adapter->alpha});
    }
    if (oo_argument_at(run, "pack", 0) ? oo_option_bool(run, "pack", false)
                                       : has_packed_module(run))
        oo_pack_adapters(run->scratch, &file);
    oo_weight_survey survey = oo_survey_weights(run->scratch, run->model);
    oo_module_weights others = oo_weights_to_save(run, &survey);
    for (int i = 0; i < others.count; i++) {
        oo_module_weight weight = others.items[i];
        OO_PUSH(
            run->scratch, &file.others,
            (oo_named_tensor){weight.is_of_head ? weight.name : name_in_module(run, weight.name),
                              weight.tensor});
    }
    if (!oo_transaction_is_replay(run->ctx->transaction))
        oo_write_peft(run->scratch, &file);
    oo_report(run, "save-adapter: %d adapters and %d other weights; the first layer is %s",
              file.layers.count, others.count,
              oo_quoted(run->scratch, file.layers.count ? file.layers.items[0].layer : ""));
}

/* For a runtime that feeds them. */

static void save_as_inputs(oo_run *run, const char *path, oo_adapters adapters)
{
    oo_arena *arena = run->scratch;
    oo_require_forward_graph(run);
    oo_weight_survey survey = oo_survey_weights(arena, run->model);
    oo_values values = {0}, others = oo_other_parameters(arena, &survey);
    for (int i = 0; i < adapters.count; i++) {
        OO_PUSH(arena, &values, adapters.items[i].a);
        OO_PUSH(arena, &values, adapters.items[i].b);
    }
    for (int i = 0; i < others.count; i++)
        if (!others.items[i]->producer && !others.items[i]->graph->owner)
            OO_PUSH(arena, &values, others.items[i]);
    oo_named_tensors tensors = {0};
    for (int i = 0; i < values.count; i++)
        OO_PUSH(arena, &tensors,
                (oo_named_tensor){values.items[i]->name, oo_require_data(run, values.items[i])});
    if (!oo_transaction_is_replay(run->ctx->transaction))
        oo_write_onnx_adapter(run->ctx, path, tensors);

    oo_forget_adapters(run->model, adapters);
    for (int i = 0; i < values.count; i++) {
        oo_value *value = values.items[i];
        const oo_tensor *trained = value->initializer;
        if (i < 2 * adapters.count)
            oo_set_initializer(value, oo_tensor_filled(run->ctx->arena, trained->dtype,
                                                       oo_tensor_dims(trained), 0));
        oo_expose_input(value, OO_ROLE_USER_INPUT);
        oo_infer_source(value);
        oo_touch_users(value);
    }
    oo_report(run,
              "save-adapter: %d adapters and %d other weights, which the model now takes as inputs",
              adapters.count, values.count - 2 * adapters.count);
}

static void save_adapter(oo_run *run)
{
    oo_assign_names(run->model);
    oo_adapters adapters = oo_recorded_adapters(run->scratch, run->model);
    if (!adapters.count)
        oo_raise(run->ctx, (oo_diagnostic){.status = OO_ERROR_PASS,
                                           .message = "save-adapter: the model has no adapters",
                                           .hint = "put it after lora, and before merge-lora"});
    const char *path = oo_option_text(run, "file", NULL);
    if (!*path)
        oo_fail(run->ctx, OO_ERROR_USAGE, "save-adapter: file= is empty");
    if (oo_path_ends_with(path, ".onnx_adapter"))
        save_as_inputs(run, path, adapters);
    else
        save_for_peft(run, path, adapters);
}

static const oo_option options[] = {
    {"file", OO_OPTION_TEXT, "a folder for PEFT, or NAME.onnx_adapter", .required = true},
    {"prefix", OO_OPTION_TEXT,
     .summary = "put this before the layers' names for PEFT, such as bert"},
    {"strip", OO_OPTION_TEXT, .summary = "first take this from the start of those names"},
    {"pack", OO_OPTION_BOOL,
     .summary = "join adapters for a module with qkv_proj and gate_up_proj"},
    {0},
};

const oo_pass oo_pass_save_adapter = {
    .name = "save-adapter",
    .summary = "write the adapters for PEFT, or as an .onnx_adapter",
    .details =
        "A folder gets adapter_model.safetensors and adapter_config.json, and the model stays as\n"
        "it is. With an .onnx_adapter, the model becomes its base: it takes the adapters as\n"
        "inputs, whose defaults add nothing. Both hold any other parameters too, such as a head.",
    .options = options,
    .run = save_adapter,
};
