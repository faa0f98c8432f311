/* Walks each node through the versions of its operator, one step at a time. A step that cannot be
 * taken leaves a valid node of the version reached, which is then built from other operators. */
#include "passes/lower/convert_opset/conversion.h"

#include "io/unmodelled_fields.h"
#include "ir/graph/traits.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"
#include "passes/lower/convert_opset/steps.h"
#include "passes/lower/decompose/decompose_node.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_REPLACEMENT_DEPTH = 16
};

typedef struct {
    oo_model *model;
    int64_t to;
    oo_run *run; /* set if nodes may be decomposed */
    oo_arena *scratch;
    int depth; /* of replacements within replacements */
} converter;

/* One step from `schema` towards `to`. `next` is NULL below the operator's first version. */
typedef struct {
    const oo_schema *next;
    oo_adapter *adapter;
} step;

static bool has_arrived(const oo_schema *schema, int64_t to)
{
    return schema == oo_schema_at(schema->op, to);
}

static step next_step(const oo_schema *schema, int64_t to)
{
    static const oo_version_step *const tables[] = {
        oo_attention_steps,     oo_indexing_steps, oo_legacy_steps,  oo_modern_steps,
        oo_normalization_steps, oo_resize_steps,   oo_revision_steps};
    bool up = schema->since < to;
    step found = {.next = up ? schema + 1 : oo_schema_at(schema->op, schema->since - 1)};
    int version = up ? found.next->since : schema->since;
    for (int i = 0; i < OO_COUNT(tables); i++)
        for (const oo_version_step *entry = tables[i]; entry->op; entry++)
            if (entry->op == schema->op && entry->version == version)
                found.adapter = up ? entry->up : entry->down;
    return found;
}

static bool is_standard(const oo_node *node)
{
    return node->schema && oo_is_default_domain(node->domain);
}

static bool has_references(const oo_node *node)
{
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].reference)
            return true;
    return false;
}

static const char *take_step(oo_conversion *c, int64_t to)
{
    oo_node *node = c->node;
    const oo_schema *from = node->schema;
    step change = next_step(from, to);
    if (change.adapter && has_references(node))
        return "it takes an attribute from its function's caller";
    const char *why = change.adapter ? change.adapter(c) : NULL;
    if (why || node->removed || node->schema != from)
        return why;
    if (!change.next)
        return oo_format(c->b->scratch, "%s came in opset %d", node->op_type, from->since);
    why = oo_adapt_signature(c, change.next);
    if (!why)
        node->schema = change.next;
    return why;
}

enum {
    MAX_TYPE_GROUPS = 16
};

static const char *type_mismatch(oo_arena *arena, const oo_formal *formal, const oo_value *value,
                                 oo_dtype groups[MAX_TYPE_GROUPS])
{
    if (!value)
        return NULL;
    oo_dtype dtype = oo_dtype_of(value);
    bool fits = oo_formal_allows(formal, value->type);
    if (dtype != OO_UNDEFINED && formal->group >= 0 && formal->group < MAX_TYPE_GROUPS) {
        fits = fits && (groups[formal->group] == OO_UNDEFINED || groups[formal->group] == dtype);
        groups[formal->group] = dtype;
    }
    return fits ? NULL
                : oo_format(arena, "there its %s cannot be %s", formal->name,
                            oo_type_text(arena, value->type));
}

static const char *misfit(oo_arena *arena, const oo_node *node)
{
    oo_dtype groups[MAX_TYPE_GROUPS] = {OO_UNDEFINED};
    const char *why = oo_schema_mismatch(arena, node, node->schema);
    for (int i = 0; !why && i < node->input_count; i++)
        why = type_mismatch(arena, oo_schema_input(node->schema, i), oo_input(node, i), groups);
    for (int i = 0; !why && i < node->output_count; i++)
        why = type_mismatch(arena, oo_schema_output(node->schema, i), node->outputs[i], groups);
    return why;
}

static const char *adapt_node(converter *state, oo_node *node)
{
    oo_builder builder = oo_builder_new(state->scratch, node->graph, node);
    builder.notes = node->notes;
    oo_conversion c = {.b = &builder, .node = node};
    const char *why = NULL;
    while (!why && !node->removed && !has_arrived(node->schema, state->to))
        why = take_step(&c, state->to);
    if (!why && !node->removed)
        why = misfit(state->scratch, node);
    if (why && oo_substitute_node(&c))
        why = NULL;
    if (builder.failure)
        return builder.failure;
    oo_builder_commit(&builder);
    state->model->needed_opset = 0;
    return why && state->run && oo_decompose_node(state->run, node) ? NULL : why;
}

static void infer(oo_node *node)
{
    if (node->stale && !node->removed && !oo_graph_function(node->graph))
        oo_infer_node(node);
}

static const char *convert_node(converter *state, oo_node *node);

/* What stands before `end` and was made since `first_id` may itself be too new for the opset. */
static const char *convert_additions(converter *state, oo_graph *graph, const oo_node *end,
                                     uint32_t first_id)
{
    oo_nodes added = {0};
    for (oo_node *node = end ? end->previous : graph->last; node && node->id >= first_id;
         node = node->previous)
        OO_PUSH(state->scratch, &added, node);
    const char *why = NULL;
    state->depth++;
    for (int i = added.count - 1; i >= 0 && !why; i--) {
        why = added.items[i]->removed ? NULL : convert_node(state, added.items[i]);
        if (why)
            why = oo_format(state->scratch, "it needs %s; %s", added.items[i]->op_type, why);
    }
    state->depth--;
    return why;
}

/* A pass that raises the opset for its own needs leaves the model no less standard than it was. */
static bool may_stay_early(const converter *state, const oo_node *node)
{
    return !state->run && oo_named_operator(node)->history.is_accepted_early &&
           !oo_schema_at(node->schema->op, state->to);
}

/* An early node has the first version's schema already, but runtimes allowed it more types. */
static bool needs_no_step(const converter *state, const oo_node *node)
{
    if (!has_arrived(node->schema, state->to))
        return may_stay_early(state, node);
    return !oo_named_operator(node)->history.is_accepted_early || !misfit(state->scratch, node);
}

static void convert_graph(converter *state, oo_graph *graph);

/* Returns why it cannot be done. */
static const char *convert_node(converter *state, oo_node *node)
{
    infer(node);
    OO_FOR_EACH_SUBGRAPH (subgraph, node)
        convert_graph(state, subgraph);
    /* From opset 18 on, the standard's function body for this one fails without the attribute. */
    if (node->op == OO_OP_MeanVarianceNormalization && state->to >= 18 &&
        !oo_find_attr(node, "axes"))
        oo_set_attr(node, *oo_get_attr(node, "axes"));
    if (!is_standard(node) || needs_no_step(state, node))
        return NULL;
    const char *why = oo_schema_mismatch(state->scratch, node, node->schema);
    if (why || state->depth > MAX_REPLACEMENT_DEPTH)
        return why ? why : "its replacements nest beyond the limit";

    const oo_node *end = node->next;
    uint32_t first_id = state->model->node_count;
    why = adapt_node(state, node);
    state->model->needed_opset = 0; /* what was built too new is converted next */
    if (why)
        return why;
    if (!node->removed) {
        oo_node_resolve(node);
        end = node;
    }
    why = convert_additions(state, node->graph, end, first_id);
    infer(node);
    return why;
}

static _Noreturn void refuse(const converter *state, const char *label, const oo_graph *graph,
                             const char *why)
{
    oo_raise(state->model->ctx,
             (oo_diagnostic){
                 .status = OO_ERROR_PASS,
                 .message = oo_format(state->scratch, "cannot express %s in opset %" PRId64, label,
                                      state->to),
                 .place = oo_graph_place(state->scratch, graph),
                 .why = why,
                 .hint = oo_graph_function(graph) ? "run inline first" : NULL,
             });
}

static void convert_graph(converter *state, oo_graph *graph)
{
    oo_arena *outer = state->scratch;
    state->scratch = oo_arena_open(state->model->ctx);
    OO_FOR_EACH_NODE (node, graph) {
        /* Now, while the node still has its outputs' names. */
        const char *label = oo_node_label(state->scratch, node);
        const char *why = convert_node(state, node);
        if (why)
            refuse(state, label, graph, why);
        oo_arena_reset(state->scratch);
    }
    oo_arena_close(state->scratch);
    state->scratch = outer;
}

/* A node may name an operator that its old opset lacked and the new one has. */
static void resolve_newcomers(oo_graph *graph, void *unused)
{
    (void)unused;
    OO_FOR_EACH_NODE (node, graph)
        if (!node->schema && oo_is_default_domain(node->domain) && !oo_callee(node))
            oo_node_resolve(node);
}

static _Noreturn void refuse_training_info(const oo_model *model, int64_t to)
{
    oo_raise(
        model->ctx,
        (oo_diagnostic){
            .status = OO_ERROR_PASS,
            .message = oo_format(model->ctx->arena,
                                 "cannot move a model with training_info from opset %" PRId64
                                 " to %" PRId64,
                                 oo_graph_opset(model->graph), to),
            .why = "the graphs in training_info share the model's opset, and cannot be converted",
            .hint = "remove it first, in Python with model.ClearField(\"training_info\")",
        });
}

static void refuse_untyped_early_nodes(converter state);

static void convert_model(converter state)
{
    oo_model *model = state.model;
    refuse_untyped_early_nodes(state);
    if (oo_graph_opset(model->graph) != state.to) {
        if (oo_has_training_info(model))
            refuse_training_info(model, state.to);
        oo_raise_ir_version(model, oo_ir_version_for_opset(state.to));
        model->edits++;
    }
    model->needed_opset = 0;
    oo_set_opset(model->ctx, &model->opsets, "", state.to);
    convert_graph(&state, model->graph);
    for (int i = 0; i < model->functions.count; i++) {
        oo_function *function = model->functions.items[i];
        if (oo_opset_version(&function->opsets, ""))
            oo_set_opset(model->ctx, &function->opsets, "", state.to);
        convert_graph(&state, function->body);
    }
    oo_visit_model(model, resolve_newcomers, NULL);
    oo_verify(model); /* a newcomer had no schema to fit before */
}

void oo_convert_opset(oo_model *model, int64_t to)
{
    convert_model((converter){.model = model, .to = to});
}

void oo_convert_opset_decomposing(oo_run *run, int64_t to)
{
    convert_model((converter){.model = run->model, .to = to, .run = run});
}

typedef struct {
    int64_t to;
    uint32_t dtypes; /* a bit for each element type that a function's values may have */
    bool found;
    const oo_node *early; /* one whose operands may differ in type, which its new opset forbids */
} caller_search;

static void note_dtype(caller_search *search, int64_t dtype)
{
    if (dtype > OO_UNDEFINED && dtype < OO_DTYPE_COUNT)
        search->dtypes |= UINT32_C(1) << dtype;
}

/* Shape, a comparison and the like have their type whatever they read. */
static void note_fixed_dtypes(caller_search *search, const oo_node *node)
{
    for (int i = 0; i < node->schema->output_count; i++)
        note_dtype(search, oo_formal_fixed_dtype(&node->schema->outputs[i]));
    if (oo_find_attr(node, "value_int") || oo_find_attr(node, "value_ints"))
        note_dtype(search, OO_INT64);
}

/* Types enter a function through its operands, or through attributes such as Cast's. */
static void note_dtypes(oo_graph *graph, void *search)
{
    OO_FOR_EACH_INITIALIZER (value, graph)
        note_dtype(search, oo_dtype_of(value));
    OO_FOR_EACH_NODE (node, graph) {
        if (is_standard(node))
            note_fixed_dtypes(search, node);
        for (int i = 0; i < node->input_count; i++)
            if (oo_input(node, i))
                note_dtype(search, oo_dtype_of(oo_input(node, i)));
        for (int i = 0; i < node->attr_count; i++) {
            const oo_attr *attr = &node->attrs[i];
            bool may_name_type =
                !is_standard(node) || !strcmp(attr->name, "to") || strstr(attr->name, "type");
            if (attr->reference)
                continue;
            if (attr->kind == OO_ATTR_TENSOR && attr->tensor)
                note_dtype(search, attr->tensor->dtype);
            if (attr->kind == OO_ATTR_INT && may_name_type)
                note_dtype(search, attr->i);
        }
    }
}

static uint32_t lost_dtypes(const oo_schema *from, const oo_schema *to)
{
    uint32_t lost = 0;
    for (int i = 0; i < from->input_count && i < to->input_count; i++)
        lost |= from->inputs[i].tensors & ~to->inputs[i].tensors;
    for (int i = 0; i < from->output_count && i < to->output_count; i++)
        lost |= from->outputs[i].tensors & ~to->outputs[i].tensors;
    return lost;
}

/* Going down, adapters, decompositions and narrower constraints want types and ranks, which a
 * function's body lacks. */
static bool needs_caller(const oo_node *node, const caller_search *search)
{
    int64_t to = search->to;
    bool down = node->schema->since > to;
    for (const oo_schema *schema = node->schema; !has_arrived(schema, to);) {
        step change = next_step(schema, to);
        if (!change.next || (change.adapter && (down || has_references(node))))
            return true;
        if (down && (schema->max_inputs != change.next->max_inputs || schema->since == 11))
            return true;
        if ((down || change.adapter) && (lost_dtypes(schema, change.next) & search->dtypes))
            return true;
        for (int i = 0; i < node->attr_count; i++)
            if (node->attrs[i].reference && !oo_schema_attr(change.next, node->attrs[i].name))
                return true;
        schema = change.next;
    }
    return false;
}

static bool may_mix_types(const oo_node *node, const caller_search *search)
{
    return oo_is_early(node) && node->input_count > 1 && has_arrived(node->schema, search->to) &&
           __builtin_popcount(search->dtypes & node->schema->inputs[0].tensors) > 1;
}

static void search_for_caller_needs(oo_graph *graph, void *argument)
{
    caller_search *search = argument;
    OO_FOR_EACH_NODE (node, graph) {
        search->found = search->found || (is_standard(node) && needs_caller(node, search));
        if (may_mix_types(node, search))
            search->early = node;
    }
}

static caller_search search_functions(oo_model *model, int64_t to)
{
    caller_search search = {.to = to};
    if (!model->functions.count)
        return search;
    note_dtype(&search, OO_FLOAT); /* the default wherever an attribute chooses a type */
    oo_visit_model(model, note_dtypes, &search);
    for (int i = 0; i < model->functions.count; i++)
        oo_visit_graphs(model->functions.items[i]->body, search_for_caller_needs, &search);
    return search;
}

static void refuse_untyped_early_nodes(converter state)
{
    const oo_node *node = search_functions(state.model, state.to).early;
    state.scratch = state.model->ctx->arena;
    if (node)
        refuse(&state, oo_node_label(state.scratch, node), node->graph,
               "its operands must have one type there, and only its callers know their types");
}

bool oo_conversion_needs_inlining(oo_model *model, int64_t to)
{
    caller_search search = search_functions(model, to);
    return search.found || search.early;
}
