/* Put a checkpoint into a model by name. Everything is checked before anything is changed. */
#include "io/safetensors.h"
#include "ir/edit.h"
#include "ir/facts.h"
#include "ir/signature.h"
#include "ir/words.h"
#include "passes/autodiff/interface.h"
#include "passes/parameters.h"
#include "passes/pass.h"

enum {
    NAMES_SHOWN = 8
};

/* Names for a message, which stays short however many there are. */
typedef struct {
    oo_buffer text;
    int count;
} listing;

typedef struct {
    oo_value *value;
    const oo_tensor *tensor;
} binding;

typedef struct {
    oo_run *run;
    const char *path;
    oo_values weights; /* the main graph's inputs and initializers */
    oo_map by_name;
    OO_VEC(binding) bindings;
    bool *bound; /* by value id */
    listing mismatched, unfilled, kept, extra;
} binder;

static void list(listing *names, const char *name, const char *remark)
{
    if (names->count++ < NAMES_SHOWN)
        oo_appendf(&names->text, "%s%s%s", names->count > 1 ? ", " : "",
                   oo_quoted(names->text.arena, name), remark);
}

static const char *listed(listing *names)
{
    const char *text = oo_buffer_text(&names->text);
    if (names->count <= NAMES_SHOWN)
        return text;
    return oo_format(names->text.arena, "%s and %d more", text, names->count - NAMES_SHOWN);
}

static void add_weight(binder *state, oo_value *value)
{
    OO_PUSH(state->run->scratch, &state->weights, value);
    *oo_map_name_slot(&state->by_name, oo_json_spelling(state->run->scratch, value->name)) = value;
}

/* The TorchScript exporter stores equal weights once, and gives the others their names back with
 * Identity nodes. After training they differ. */
static void add_aliases(binder *state)
{
    OO_FOR_EACH_NODE (node, state->run->model->graph) {
        if (node->op != OO_OP_Identity || oo_is_graph_output(oo_result(node, 0)))
            continue;
        const oo_value *source = oo_input(node, 0);
        oo_role role = source->input ? source->input->role : OO_ROLE_NONE;
        const char *name = oo_json_spelling(state->run->scratch, oo_result(node, 0)->name);
        if (source->initializer || (role != OO_ROLE_NONE && role != OO_ROLE_USER_INPUT))
            *oo_map_name_slot(&state->by_name, name) = oo_result(node, 0);
    }
}

static const oo_type *type_of_tensor(oo_ctx *ctx, const oo_tensor *tensor)
{
    return oo_static_type(ctx, tensor->dtype, oo_tensor_dims(tensor));
}

/* Optimizer state is declared with free dimensions, to admit a one-element default; at full size it
 * has its parameter's shape. */
static const oo_type *expected_type(const binder *state, const oo_value *value,
                                    const oo_tensor *offered)
{
    const oo_info *input = value->input;
    if (!input || !input->type)
        return value->type;
    if (input->role != OO_ROLE_OPTIMIZER_STATE || !input->target || offered->count == 1)
        return input->type;
    const oo_value *owner = oo_map_get_name(&state->by_name, input->target);
    if (!owner || oo_static_count(value) >= 0 || oo_rank(owner) != input->type->rank)
        return input->type;
    return oo_type_with_dtype(state->run->ctx, owner->type, input->type->dtype);
}

static void match(binder *state, oo_named_tensor entry)
{
    oo_arena *arena = state->run->scratch;
    oo_value *value = oo_map_get_name(&state->by_name, entry.name);
    if (!value) {
        list(&state->extra, entry.name, "");
        return;
    }
    state->bound[value->id] = true;
    const oo_type *expected = expected_type(state, value, entry.tensor);
    const oo_type *offered = type_of_tensor(state->run->ctx, entry.tensor);
    if (oo_types_contradict(expected, offered))
        list(&state->mismatched, entry.name,
             oo_format(arena, " (%s in the file, %s in the model)", oo_type_text(arena, offered),
                       oo_type_text(arena, expected)));
    else
        OO_PUSH(arena, &state->bindings, (binding){value, entry.tensor});
}

static bool is_weight_role(oo_role role)
{
    return role == OO_ROLE_PARAMETER || role == OO_ROLE_BUFFER || role == OO_ROLE_CONSTANT ||
           role == OO_ROLE_OPTIMIZER_STATE;
}

static void find_missing(binder *state)
{
    const oo_role *roles = oo_classify_weights(state->run->scratch, state->run->model);
    for (int i = 0; i < state->weights.count; i++) {
        const oo_value *value = state->weights.items[i];
        if (state->bound[value->id] || !is_weight_role(roles[value->id]))
            continue;
        if (!value->initializer && !value->sparse_initializer)
            list(&state->unfilled, value->name, "");
        else if (roles[value->id] != OO_ROLE_CONSTANT)
            list(&state->kept, value->name, "");
    }
}

static void add_reason(oo_buffer *why, const char *heading, listing *names)
{
    if (names->count)
        oo_appendf(why, "%s%s: %s", why->size ? "; " : "", heading, listed(names));
}

static _Noreturn void refuse(binder *state)
{
    oo_buffer why = {.arena = state->run->scratch};
    add_reason(&why, "of another shape or type", &state->mismatched);
    add_reason(&why, "missing from the file", &state->unfilled);
    add_reason(&why, "missing, but with a value in the model", &state->kept);
    add_reason(&why, "extra in the file", &state->extra);
    bool partial_would_do = !state->mismatched.count && state->bindings.count;
    oo_raise(state->run->ctx,
             (oo_diagnostic){
                 .status = OO_ERROR_PASS,
                 .message = oo_format(why.arena, "the weights in %s do not fit the model",
                                      oo_quoted(why.arena, state->path)),
                 .why = oo_buffer_text(&why),
                 .hint = partial_would_do ? "partial=true leaves the missing ones as inputs" : NULL,
             });
}

static void check(binder *state)
{
    oo_ctx *ctx = state->run->ctx;
    bool partial = oo_option_bool(state->run, "partial", false);
    bool unrelated = state->bindings.count == 0 && (state->extra.count || state->kept.count);
    if (state->mismatched.count || unrelated || (state->unfilled.count && !partial))
        refuse(state);
    if (state->unfilled.count)
        oo_warn(ctx, "missing from the file, and still inputs: %s", listed(&state->unfilled));
    if (state->kept.count)
        oo_warn(ctx, "missing from the file, and left as they were: %s", listed(&state->kept));
    if (state->extra.count)
        oo_warn(ctx, "extra in the file, and not bound: %s", listed(&state->extra));
}

/* The caller of a training graph feeds new weights at every step. */
static bool is_training_graph(const oo_graph *graph)
{
    for (int i = 0; i < graph->outputs.count; i++) {
        oo_role role = graph->outputs.items[i]->info.role;
        if (role != OO_ROLE_NONE && role != OO_ROLE_USER_OUTPUT && role != OO_ROLE_LOSS_OUTPUT)
            return true;
    }
    return false;
}

/* True if the value had none before. */
static bool bind_one(oo_ctx *ctx, binding entry)
{
    oo_value *value = entry.value;
    if (value->producer) { /* an alias */
        oo_replace_value(value, oo_add_initializer(value->graph, NULL, entry.tensor));
        oo_node_remove(value->producer);
        return false;
    }
    const oo_tensor *old = value->initializer;
    bool was_empty = !old && !value->sparse_initializer;
    oo_tensor *tensor = oo_memdup(ctx->arena, entry.tensor, sizeof *tensor);
    if (old) {
        tensor->notes = old->notes;
        tensor->storage = old->storage == OO_STORED_EXTERNAL ? old->storage : OO_STORED_RAW;
    }
    oo_set_initializer(value, tensor);
    return was_empty;
}

static void make_constants(oo_graph *graph, const bool *filled)
{
    for (int i = graph->inputs.count - 1; i >= 0; i--)
        if (filled[graph->inputs.items[i]->id])
            oo_conceal_input(graph->inputs.items[i]);
}

static void bind_weights(oo_run *run)
{
    oo_graph *graph = run->model->graph;
    oo_raise_ir_version(run->model, 4);
    oo_assign_names(run->model);
    const listing empty = {.text = {.arena = run->scratch}};
    binder state = {
        .run = run,
        .path = oo_option_text(run, "file", NULL),
        .by_name = {.arena = run->scratch},
        .bound = OO_NEW_ARRAY(run->scratch, bool, run->model->value_count),
        .mismatched = empty,
        .unfilled = empty,
        .kept = empty,
        .extra = empty,
    };
    for (int i = 0; i < graph->inputs.count; i++)
        add_weight(&state, graph->inputs.items[i]);
    OO_FOR_EACH_INITIALIZER (value, graph)
        if (!value->input)
            add_weight(&state, value);
    if (!is_training_graph(graph))
        add_aliases(&state);

    oo_named_tensors file = oo_read_safetensors(run->ctx, state.path);
    for (int i = 0; i < file.count; i++)
        match(&state, file.items[i]);
    find_missing(&state);
    check(&state);

    bool *filled = OO_NEW_ARRAY(run->scratch, bool, run->model->value_count);
    for (int i = 0; i < state.bindings.count; i++)
        filled[state.bindings.items[i].value->id] = bind_one(run->ctx, state.bindings.items[i]);
    if (!is_training_graph(graph))
        make_constants(graph, filled);
    oo_drop_idle_signature(run->model);
    oo_report(run, "bound %d weights; %d missing, %d extra", state.bindings.count,
              state.unfilled.count + state.kept.count, state.extra.count);
}

const oo_pass oo_pass_bind_weights = {
    .name = "bind-weights",
    .summary = "fill or replace weights by name",
    .details =
        "A tensor of another shape or type is an error, and so is a weight that would be left\n"
        "without a value. Other missing weights, and extra ones, give a warning. Filled\n"
        "inputs become constants, except in a training graph, where they become defaults.",
    .options =
        (const oo_option[]){
            {.name = "file",
             .kind = OO_OPTION_TEXT,
             .summary = "a safetensors file",
             .required = true},
            {.name = "partial",
             .kind = OO_OPTION_BOOL,
             .summary = "let weights stay without a value"},
            {0},
        },
    .run = bind_weights,
};
