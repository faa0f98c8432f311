/* Take the weights out of a model, so that the graph can travel and be worked on without them. */
#include "base/strings.h"
#include "io/files/path.h"
#include "io/files/transaction.h"
#include "io/weights/lost_tensors.h"
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "ir/target/target.h"
#include "passes/analysis/weights/folded_masks.h"
#include "passes/analysis/weights/hidden_weights.h"
#include "passes/analysis/weights/rewritten_weights.h"
#include "passes/analysis/weights/tied_weights.h"
#include "passes/lower/legalize/full_state.h"
#include "passes/manager/pass.h"

#include <inttypes.h>

typedef struct {
    oo_run *run;
    const oo_role *roles;
    oo_map names;
    oo_named_tensors stripped;
    bool saves; /* to a file that can be read again */
    bool is_of_training;
} stripper;

/* Shapes, indices and masks are structure, which later passes need to read. */
static bool is_bulk(oo_ctx *ctx, const oo_tensor *tensor)
{
    if (!oo_tensor_available(ctx, tensor))
        return true;
    bool quantized = oo_dtype_is_integer(tensor->dtype) && oo_dtype_bits(tensor->dtype) <= 16;
    return tensor->count > OO_SMALL_TENSOR && (quantized || oo_dtype_is_float(tensor->dtype));
}

static void strip(stripper *state, oo_value *value, oo_role role)
{
    const oo_tensor *tensor = value->initializer;
    OO_PUSH(state->run->scratch, &state->stripped, (oo_named_tensor){value->name, tensor});
    if (!state->saves)
        OO_PUSH(state->run->ctx->arena, &state->run->model->unsaved_weights, value);
    if (!value->input)
        oo_make_input(value, oo_type_of_tensor(state->run->ctx, tensor));
    value->input->role = role;
    oo_set_initializer(value, NULL);
}

/* Only the main graph has inputs that a caller can feed. */
static void hoist_bulk(oo_graph *graph, void *argument)
{
    stripper *state = argument;
    oo_graph *main_graph = state->run->model->graph;
    if (graph == main_graph)
        return;
    OO_FOR_EACH_INITIALIZER (value, graph) {
        if (value->input || value->pinned || !value->initializer ||
            !is_bulk(state->run->ctx, value->initializer))
            continue;
        oo_value *hoisted = oo_add_initializer(main_graph, NULL, value->initializer);
        const char *wanted = oo_format(state->run->scratch, "%s.%s",
                                       graph->name ? graph->name : "subgraph", value->name);
        hoisted->name =
            oo_strdup(state->run->ctx->arena, oo_claim_name(&state->names, wanted, hoisted));
        bool is_parameter = state->roles[value->id] == OO_ROLE_PARAMETER;
        oo_replace_value(value, hoisted);
        oo_prune_value(value);
        strip(state, hoisted, is_parameter ? OO_ROLE_PARAMETER : OO_ROLE_CONSTANT);
    }
}

static bool lacks_weights(const oo_graph *graph, const oo_role *roles)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        const oo_value *input = graph->inputs.items[i];
        oo_role role = roles[input->id];
        bool is_weight = role == OO_ROLE_PARAMETER || role == OO_ROLE_BUFFER ||
                         role == OO_ROLE_CONSTANT || role == OO_ROLE_OPTIMIZER_STATE;
        if (is_weight && !input->initializer)
            return true;
    }
    return false;
}

/* As in a training step, or in the part of one that the Trainer saves. */
static bool has_trained_inputs(const oo_graph *graph)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        const oo_value *input = graph->inputs.items[i];
        if (input->input->role == OO_ROLE_OPTIMIZER_STATE ||
            (input->input->role == OO_ROLE_PARAMETER && input->initializer))
            return true;
    }
    return false;
}

static void require_nothing_lost(const stripper *state, const char *path, const char *why)
{
    oo_require_nothing_lost(state->run->ctx, path, state->stripped, false, why,
                            "give strip-weights another file=");
}

static void save(const stripper *state, const char *path, bool was_stripped)
{
    oo_ctx *ctx = state->run->ctx;
    if (oo_transaction_is_replay(ctx->transaction))
        return;
    if (was_stripped)
        require_nothing_lost(state, path, "this model's weights have been stripped already");
    else if (!state->stripped.count)
        require_nothing_lost(state, path, "this model has no weights to strip");
    else if (oo_find_input(ctx, path, OO_FILE_WEIGHTS))
        require_nothing_lost(state, path, "this run reads that file");
    const oo_model *model = state->run->model;
    const char *record = oo_notes_get(model->notes, OO_REWRITTEN_KEY);
    /* Without any record, bind-weights must guess what the weights were trained from. */
    if (!record && state->is_of_training)
        record = "{}";
    oo_write_safetensors(ctx, path, state->stripped, &(oo_property){OO_REWRITTEN_KEY, record}, 1);
}

static void report(const stripper *state)
{
    uint64_t bytes = 0;
    for (int i = 0; i < state->stripped.count; i++)
        bytes += state->stripped.items[i].tensor->size;
    oo_report(state->run, "stripped %d weights, %" PRIu64 " bytes", state->stripped.count, bytes);
}

/* Once the elements are gone, only the signature can tell. A training graph's has had its say. */
static oo_ties find_ties(oo_run *run, const oo_role *roles)
{
    oo_values parameters = {0};
    OO_FOR_EACH_INITIALIZER (value, run->model->graph)
        if (roles[value->id] == OO_ROLE_PARAMETER && !value->input && !value->pinned)
            OO_PUSH(run->scratch, &parameters, value);
    oo_module module = oo_exported_module(run->scratch, run->model);
    return oo_find_ties(run->scratch, &module, parameters);
}

static void strip_weights(oo_run *run)
{
    oo_model *model = run->model;
    oo_raise_ir_version(model, 4);
    oo_assign_names(model);
    /* `legalize` would do this later, and the file would then no longer fit the model. */
    if (oo_target_has(run->ctx, OO_QUIRK_defaults_cannot_be_fed))
        oo_give_state_full_shapes(run->scratch, model);
    oo_reveal_weights(model, OO_HIDDEN_BY_EXPORTER);
    oo_note_doubtful_zeros(model);
    const oo_role *roles = oo_classify_weights(run->scratch, model);
    const char *path = oo_option_text(run, "file", NULL);
    stripper state = {.run = run,
                      .roles = roles,
                      .names = oo_collect_names(run->scratch, model->graph),
                      .saves = path && !oo_path_is_stream(path),
                      .is_of_training = has_trained_inputs(model->graph)};
    bool was_stripped = lacks_weights(model->graph, roles);

    for (int i = 0; i < model->graph->inputs.count; i++) {
        oo_value *input = model->graph->inputs.items[i];
        input->input->role = roles[input->id];
    }
    oo_ties ties = find_ties(run, roles);
    OO_FOR_EACH_INITIALIZER (value, model->graph) {
        if (!value->initializer || value->pinned)
            continue;
        oo_role role = roles[value->id];
        if (role != OO_ROLE_NONE && role != OO_ROLE_USER_INPUT)
            strip(&state, value, role);
        else if (is_bulk(run->ctx, value->initializer))
            strip(&state, value, OO_ROLE_CONSTANT);
    }
    oo_visit_graphs(model->graph, hoist_bulk, &state);
    for (int i = 0; i < ties.count; i++)
        oo_declare_tie(ties.items[i]);
    model->has_signature = true;

    if (path)
        save(&state, path, was_stripped);
    report(&state);
}

const oo_pass oo_pass_strip_weights = {
    .name = "strip-weights",
    .summary = "turn weights into plain inputs",
    .details =
        "Parameters, buffers, optimizer state and large float or quantized constants become\n"
        "inputs without a default, and the signature records their kinds. Shapes, indices\n"
        "and masks stay. bind-weights undoes it.",
    .options =
        (const oo_option[]){
            {.name = "file", .kind = OO_OPTION_TEXT, .summary = "also save them as safetensors"},
            {0},
        },
    .run = strip_weights,
};
