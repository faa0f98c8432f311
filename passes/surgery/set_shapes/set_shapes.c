/* Fix or free the dimensions of inputs, and bring every other declared shape into line. */
#include "base/number.h"
#include "base/strings.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/manager/pipeline.h"
#include "passes/surgery/set_shapes/free_sizes.h"

#include <string.h>

/* How much of what the model declares still holds. */
typedef enum {
    KEEPS_ALL,
    KEEPS_RANKS,
    KEEPS_DTYPES
} survival;

/* A declaration that is rewritten from inference afterwards. */
typedef struct {
    const oo_value *value;
    oo_info *info;
    const oo_type *before;
} declaration;

typedef struct {
    oo_run *run;
    oo_map replacements; /* a symbol to its replacement */
    survival survives;
    bool changes_constant;
    OO_VEC(declaration) declarations;
} reshaper;

typedef struct {
    const oo_dim *dim; /* NULL for a size with no name */
} replacement;

static bool is_ranked(const oo_type *type)
{
    return type && type->kind == OO_TYPE_TENSOR && type->rank != OO_UNRANKED;
}

static const oo_type *with_dims(oo_ctx *ctx, const oo_type *type, int rank,
                                const oo_dim *const *dims)
{
    oo_type *changed =
        oo_memdup(ctx->arena, oo_tensor_type(ctx, type->dtype, rank, dims), sizeof *type);
    if (rank == type->rank)
        changed->notes = type->notes;
    return changed;
}

static const oo_dim *parse_dim(const oo_run *run, const char *text)
{
    if (strcmp(text, "?") == 0)
        return NULL;
    int64_t size = 0;
    const char *end = NULL;
    if (oo_parse_int64(text, &end, &size) && !*end && size >= 0)
        return oo_dim_constant(run->ctx, size);
    if (strspn(text, "+-.0123456789") == strlen(text))
        oo_fail(run->ctx, OO_ERROR_USAGE, "set-shapes: %s is no size; give a count, a name or ?",
                oo_quoted(run->scratch, text));
    return oo_dim_symbol(run->ctx, oo_strdup(run->ctx->arena, text));
}

/* Selects by the argument's key, where other passes select by its value. */
static const bool *select_by_key(const oo_run *run, const oo_argument *argument, const char *what,
                                 const char *const *names, int count)
{
    oo_argument key = {.text = argument->key, .quoted = argument->key_quoted, .item_count = -1};
    const char *end = NULL;
    key.is_integer = !key.quoted && oo_parse_int64(key.text, &end, &key.integer) && !*end;
    bool *chosen = OO_NEW_ARRAY(run->scratch, bool, count);
    oo_select(run, &key, what, names, count, chosen);
    return chosen;
}

static void weaken(reshaper *state, survival survives)
{
    if (survives > state->survives)
        state->survives = survives;
}

static void choose_symbols(reshaper *state, const oo_argument *argument)
{
    oo_run *run = state->run;
    const oo_values *inputs = &run->model->graph->inputs;
    OO_VEC(const char *) names = {0};
    oo_map seen = {.arena = run->scratch};
    for (int i = 0; i < inputs->count; i++) {
        const oo_type *type = inputs->items[i]->input->type;
        for (int axis = 0; is_ranked(type) && axis < type->rank; axis++) {
            const char *name = oo_dim_text(run->ctx, type->dims[axis]);
            if (!name || oo_map_get_name(&seen, name))
                continue;
            *oo_map_name_slot(&seen, name) = inputs->items[i];
            OO_PUSH(run->scratch, &names, name);
        }
    }
    const bool *chosen = select_by_key(run, argument, "dimension", names.items, names.count);
    replacement *fresh = OO_NEW(run->scratch, replacement);
    fresh->dim = parse_dim(run, argument->text);
    for (int i = 0; i < names.count; i++)
        if (chosen[i])
            *oo_map_name_slot(&state->replacements, names.items[i]) = fresh;
}

static const oo_type *substitute(const reshaper *state, const oo_type *type)
{
    if (!is_ranked(type))
        return type;
    oo_ctx *ctx = state->run->ctx;
    const oo_dim **dims = OO_NEW_ARRAY(state->run->scratch, const oo_dim *, type->rank);
    for (int axis = 0; axis < type->rank; axis++) {
        const char *name = oo_dim_text(ctx, type->dims[axis]);
        const replacement *fresh = name ? oo_map_get_name(&state->replacements, name) : NULL;
        dims[axis] = fresh ? fresh->dim : type->dims[axis];
    }
    return with_dims(ctx, type, type->rank, dims);
}

static void reshape_input(reshaper *state, oo_value *input, int rank, const oo_dim *const *dims)
{
    oo_run *run = state->run;
    const oo_type *old = input->input->type;
    if (!old || old->kind != OO_TYPE_TENSOR)
        oo_fail(run->ctx, OO_ERROR_PASS, "cannot set the shape of %s, which is not a tensor",
                oo_quoted(run->scratch, input->name));
    if (is_ranked(old) && old->rank != rank)
        weaken(state, KEEPS_DTYPES);
    for (int axis = 0; old->rank == rank && axis < rank; axis++)
        if (oo_dim_is_constant(old->dims[axis], NULL) && old->dims[axis] != dims[axis]) {
            weaken(state, KEEPS_RANKS);
            state->changes_constant = true;
        }
    input->input->type = with_dims(run->ctx, old, rank, dims);
}

static void reshape_inputs(reshaper *state, const oo_argument *argument)
{
    oo_run *run = state->run;
    const oo_values *inputs = &run->model->graph->inputs;
    const char **names = OO_NEW_ARRAY(run->scratch, const char *, inputs->count);
    for (int i = 0; i < inputs->count; i++)
        names[i] = inputs->items[i]->name;
    const bool *chosen = select_by_key(run, argument, "input", names, inputs->count);
    const oo_dim **dims = OO_NEW_ARRAY(run->scratch, const oo_dim *, argument->item_count);
    for (int axis = 0; axis < argument->item_count; axis++)
        dims[axis] = parse_dim(run, argument->items[axis]);
    for (int i = 0; i < inputs->count; i++)
        if (chosen[i])
            reshape_input(state, inputs->items[i], argument->item_count, dims);
}

static void check_default(const oo_run *run, const oo_value *input)
{
    const oo_tensor *tensor = input->initializer;
    if (!tensor)
        return;
    const oo_type *stored = oo_type_of_tensor(run->ctx, tensor);
    if (oo_types_contradict(stored, input->input->type))
        oo_fail(run->ctx, OO_ERROR_PASS, "input %s cannot be %s, as its default value is %s",
                oo_quoted(run->scratch, input->name),
                oo_type_text(run->scratch, input->input->type), oo_type_text(run->scratch, stored));
}

static const oo_type *what_survives(const reshaper *state, const oo_type *type)
{
    oo_ctx *ctx = state->run->ctx;
    if (type && type->element) {
        oo_type *container = oo_memdup(ctx->arena, type, sizeof *type);
        container->element = what_survives(state, type->element);
        return container;
    }
    if (!is_ranked(type) || state->survives == KEEPS_ALL)
        return substitute(state, type);
    return with_dims(ctx, type, state->survives == KEEPS_RANKS ? type->rank : OO_UNRANKED, NULL);
}

static void reopen(reshaper *state, const oo_value *value, oo_info *info)
{
    if (!info || !info->type)
        return;
    OO_PUSH(state->run->scratch, &state->declarations, (declaration){value, info, info->type});
    info->type = what_survives(state, info->type);
}

static void reopen_graph(oo_graph *graph, void *argument)
{
    reshaper *state = argument;
    for (int i = 0; i < graph->inputs.count; i++) {
        oo_value *input = graph->inputs.items[i];
        reopen(state, input, input->info);
        if (graph->owner)
            reopen(state, input, input->input);
    }
    OO_FOR_EACH_NODE (node, graph) {
        oo_make_stale(node);
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                reopen(state, node->outputs[i], node->outputs[i]->info);
    }
    for (int i = 0; i < graph->outputs.count; i++)
        reopen(state, graph->outputs.items[i]->use.value, &graph->outputs.items[i]->info);
}

/* Inferred sizes win where they can be written; elsewhere the declared ones stay. */
static void redeclare(const oo_run *run, declaration entry)
{
    const oo_type *declared = entry.info->type;
    const oo_type *inferred = entry.value->type;
    if (!is_ranked(entry.before))
        return;
    if (!is_ranked(inferred)) {
        /* The main graph's outputs must have a rank. */
        if (!is_ranked(declared) && !entry.value->graph->owner && entry.info != entry.value->info)
            entry.info->type = with_dims(run->ctx, entry.before, entry.before->rank, NULL);
        return;
    }
    const oo_dim **dims = OO_NEW_ARRAY(run->scratch, const oo_dim *, inferred->rank);
    for (int axis = 0; axis < inferred->rank; axis++) {
        const oo_dim *dim = inferred->dims[axis];
        if (oo_dim_is_constant(dim, NULL) || oo_dim_text(run->ctx, dim))
            dims[axis] = dim;
        else if (declared->rank == inferred->rank)
            dims[axis] = declared->dims[axis];
    }
    entry.info->type = with_dims(run->ctx, entry.before, inferred->rank, dims);
}

static void reopen_model(void *state)
{
    oo_visit_graphs(((reshaper *)state)->run->model->graph, reopen_graph, state);
}

/* The new type with the constant sizes of the old one. */
static const oo_type *with_old_constants(const oo_run *run, const oo_type *old, const oo_type *type)
{
    if (!is_ranked(old) || old->rank != type->rank)
        return type;
    const oo_dim **dims = OO_NEW_ARRAY(run->scratch, const oo_dim *, type->rank);
    for (int axis = 0; axis < type->rank; axis++)
        dims[axis] = oo_dim_is_constant(old->dims[axis], NULL) ? old->dims[axis] : type->dims[axis];
    return with_dims(run->ctx, type, type->rank, dims);
}

static void free_sizes(reshaper *state, const oo_type **before)
{
    oo_run *run = state->run;
    const oo_values *inputs = &run->model->graph->inputs;
    const oo_type **after = OO_NEW_ARRAY(run->scratch, const oo_type *, inputs->count);
    for (int i = 0; i < inputs->count; i++) {
        after[i] = inputs->items[i]->input->type;
        before[i] = with_old_constants(run, before[i], after[i]);
        inputs->items[i]->input->type = before[i];
    }
    if (run->model->functions.count) {
        oo_run_part(run, oo_require_pass(run->session, "inline"), NULL, 0);
        oo_report(run, "inlined the functions, which may spell out the old sizes");
    }
    oo_free_sizes(run->scratch, run->model, before, after, reopen_model, state);
}

static void set_shapes(oo_run *run)
{
    if (run->argument_count == 0)
        oo_fail(run->ctx, OO_ERROR_USAGE,
                "set-shapes needs a size such as batch=1, or a shape such as x=[N,3]");
    oo_graph *graph = run->model->graph;
    reshaper state = {.run = run, .replacements = {.arena = run->scratch}};
    for (int i = 0; i < run->argument_count; i++)
        if (run->arguments[i].item_count < 0)
            choose_symbols(&state, &run->arguments[i]);
    const oo_type **before = OO_NEW_ARRAY(run->scratch, const oo_type *, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++) {
        oo_info *input = graph->inputs.items[i]->input;
        before[i] = input->type = what_survives(&state, input->type);
    }
    for (int i = 0; i < run->argument_count; i++)
        if (run->arguments[i].item_count >= 0)
            reshape_inputs(&state, &run->arguments[i]);

    for (int i = 0; i < graph->inputs.count; i++)
        check_default(run, graph->inputs.items[i]);
    if (state.changes_constant)
        free_sizes(&state, before);
    else
        reopen_model(&state);
    for (int i = 0; i < graph->inputs.count; i++)
        oo_infer_source(graph->inputs.items[i]);
    run->model->edits++;
    oo_infer_model(run->model);
    OO_FOR_EACH_NODE (node, graph) /* only the main graph's are sure to run */
        oo_require_no_conflict(run->scratch, node);
    for (int i = 0; i < state.declarations.count; i++)
        redeclare(run, state.declarations.items[i]);
}

const oo_pass oo_pass_set_shapes = {
    .name = "set-shapes",
    .summary = "fix or free input dimensions",
    .details = "batch=1 fixes a named dimension everywhere, and batch=N renames it.\n"
               "x=[N,3,224,?] gives one input a new shape, in which ? is a size without a name.\n"
               "Nodes that spell out a changed size are adapted, or named in an error.",
    .options =
        (const oo_option[]){
            {.name = "*",
             .kind = OO_OPTION_SHAPE,
             .summary = "DIMENSION=SIZE or INPUT=[SHAPE]",
             .repeats = true},
            {0},
        },
    .run = set_shapes,
};
