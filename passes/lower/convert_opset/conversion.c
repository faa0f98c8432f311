/* Walks each node through the versions of its operator, one step at a time. A step that cannot be
 * taken leaves a valid node of the version reached, which is then built from other operators. */
#include "passes/lower/convert_opset/conversion.h"

#include "io/unmodelled_fields.h"
#include "ir/graph/traits.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"
#include "passes/lower/convert_opset/steps.h"
#include "passes/lower/decompose/decompose_node.h"
#include "passes/manager/session.h"

#include <inttypes.h>

enum {
    MAX_REPLACEMENT_DEPTH = 24
};

typedef struct {
    oo_model *model;
    int64_t to;
    oo_run *run;
    bool is_requested; /* by the user, and not for the needs of another pass */
    oo_arena *scratch;
    int depth; /* of replacements within replacements */
} converter;

bool oo_has_arrived(const oo_schema *schema, int64_t to)
{
    return schema == oo_schema_at(schema->op, to);
}

oo_version_change oo_next_step(const oo_schema *schema, int64_t to)
{
    static const oo_version_step *const tables[] = {
        oo_attention_steps, oo_indexing_steps,      oo_legacy_steps, oo_loop_steps,
        oo_modern_steps,    oo_normalization_steps, oo_resize_steps, oo_revision_steps};
    bool up = schema->since < to;
    oo_version_change found = {.next =
                                   up ? schema + 1 : oo_schema_at(schema->op, schema->since - 1)};
    int version = up ? found.next->since : schema->since;
    for (int i = 0; i < OO_COUNT(tables); i++)
        for (const oo_version_step *entry = tables[i]; entry->op; entry++)
            if (entry->op == schema->op && entry->version == version)
                found.adapter = up ? entry->up : entry->down;
    return found;
}

bool oo_is_standard_node(const oo_node *node)
{
    return node->schema && oo_is_default_domain(node->domain);
}

bool oo_has_references(const oo_node *node)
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
    oo_version_change change = oo_next_step(from, to);
    if (change.adapter && oo_has_references(node))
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

/* The ways past a node that its steps do not bring to the opset, the plainest result first. */
static const char *rebuild(converter *state, oo_node *node, const char *why)
{
    const char *obstacle = NULL;
    if (oo_fold_small_indices(node) || oo_rewrite_for_opset(state->run, node, &obstacle) ||
        oo_decompose_node(state->run, node) || oo_fold_without_growth(node))
        return NULL;
    return obstacle ? oo_format(state->scratch, "%s, and %s", why, obstacle) : why;
}

static const char *adapt_node(converter *state, oo_node *node)
{
    oo_builder builder = oo_builder_new(state->scratch, node->graph, node);
    builder.notes = node->notes;
    oo_conversion c = {.b = &builder, .node = node};
    const char *why = NULL;
    while (!why && !node->removed && !oo_has_arrived(node->schema, state->to))
        why = take_step(&c, state->to);
    bool has_arrived = !why && !node->removed;
    if (has_arrived)
        why = oo_misfit(state->scratch, node);
    if (why && (oo_substitute_node(&c) || (has_arrived && oo_compute_in_wider_types(&c))))
        why = NULL;
    if (builder.failure)
        return builder.failure;
    oo_builder_commit(&builder);
    state->model->needed_opset = 0;
    return why ? rebuild(state, node, why) : NULL;
}

static const char *replace_retired(converter *state, oo_node *node)
{
    const char *why = "it has no decomposition that applies";
    if (oo_rewrite_for_opset(state->run, node, &why) ||
        oo_decompose_into(state->run, node, NULL, &why))
        return NULL;
    return oo_format(state->scratch, "the standard has dropped %s, and %s",
                     node->schema ? "its mode" : "it", why);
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
    return !state->is_requested && oo_named_operator(node)->history.is_accepted_early &&
           !oo_schema_at(node->schema->op, state->to);
}

/* An early node has the first version's schema already, but runtimes allowed it more types. */
static bool needs_no_step(const converter *state, const oo_node *node)
{
    if (!oo_has_arrived(node->schema, state->to))
        return may_stay_early(state, node);
    return !oo_named_operator(node)->history.is_accepted_early || !oo_misfit(state->scratch, node);
}

/* What inference knew of a node's results. Older operators may hide it, and later nodes need it. */
typedef struct {
    oo_node *holder; /* in no graph; its inputs follow the results as they are replaced */
    oo_value *before;
} known_results;

static known_results note_results(oo_arena *arena, oo_node *node)
{
    known_results known = {oo_node_new(node->graph, NULL, NULL, node->output_count, 0),
                           OO_NEW_ARRAY(arena, oo_value, node->output_count)};
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->uses) {
            oo_set_input(known.holder, i, node->outputs[i]);
            known.before[i] = *node->outputs[i];
        }
    return known;
}

static void restore_results(known_results known)
{
    for (int i = 0; i < known.holder->input_count; i++) {
        oo_value *value = oo_input(known.holder, i);
        if (!value || !value->producer)
            continue;
        infer(value->producer);
        oo_assume_shape(value, &known.before[i]);
        if (!value->known && known.before[i].known)
            value->known = known.before[i].known;
        if (known.before[i].contents && oo_same_shape(value, &known.before[i]) && !value->known)
            value->contents = known.before[i].contents;
    }
    oo_node_remove(known.holder);
}

static void convert_graph(converter *state, oo_graph *graph);

/* A refusal in a subgraph of a replacement names the node that was replaced, which the user knows.
 */
static const char *convert_subgraphs(converter *state, oo_node *node)
{
    const char *why = NULL;
    OO_FOR_EACH_SUBGRAPH (subgraph, node) {
        if (!state->depth)
            convert_graph(state, subgraph);
        else if (!why)
            why = convert_additions(state, subgraph, NULL, 0);
    }
    return why;
}

/* Returns why it cannot be done. */
static const char *convert_node(converter *state, oo_node *node)
{
    infer(node);
    const char *why = convert_subgraphs(state, node);
    if (why)
        return why;
    /* From opset 18 on, the standard's function body for this one fails without the attribute. */
    if (node->op == OO_OP_MeanVarianceNormalization && state->to >= 18 &&
        !oo_find_attr(node, "axes"))
        oo_set_attr(node, *oo_get_attr(node, "axes"));
    bool is_retired = oo_is_retired(node, state->to);
    if (!is_retired && (!oo_is_standard_node(node) || needs_no_step(state, node)))
        return NULL;
    why = node->schema ? oo_schema_mismatch(state->scratch, node, node->schema)
                       : oo_runtime_mismatch(state->scratch, node);
    if (why || state->depth > MAX_REPLACEMENT_DEPTH)
        return why ? why : "its replacements nest beyond the limit";

    const oo_node *end = node->next;
    uint32_t first_id = state->model->node_count;
    known_results known = note_results(state->scratch, node);
    why = is_retired ? replace_retired(state, node) : adapt_node(state, node);
    state->model->needed_opset = 0; /* what was built too new is converted next */
    if (why)
        return why;
    if (!node->removed) {
        oo_node_resolve(node);
        end = node;
    }
    why = convert_additions(state, node->graph, end, first_id);
    infer(node);
    restore_results(known);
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

static void refuse_untyped_early_nodes(converter state)
{
    const oo_node *node = oo_untyped_early_node(state.model, state.to);
    state.scratch = state.model->ctx->arena;
    if (node)
        refuse(&state, oo_node_label(state.scratch, node), node->graph,
               "its operands must have one type there, and only its callers know their types");
}

static void convert_model(converter state)
{
    oo_model *model = state.model;
    refuse_untyped_early_nodes(state);
    bool descends = state.to < oo_graph_opset(model->graph);
    if (oo_graph_opset(model->graph) != state.to) {
        if (oo_has_training_info(model))
            refuse_training_info(model, state.to);
        oo_raise_ir_version(model, oo_ir_version_for_opset(state.to));
        model->edits++;
    }
    model->needed_opset = 0;
    oo_set_opset(model->ctx, &model->opsets, "", state.to);
    if (descends)
        oo_rewrite_round_trips(state.run);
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
    oo_run run = {.ctx = model->ctx, .model = model, .session = oo_session_new(model->ctx)};
    run.scratch = oo_arena_open(run.ctx);
    oo_raise_opset(&run, to);
    oo_arena_close(run.scratch);
}

void oo_raise_opset(oo_run *run, int64_t to)
{
    convert_model((converter){.model = run->model, .to = to, .run = run});
}

void oo_convert_opset_on_request(oo_run *run, int64_t to)
{
    convert_model((converter){.model = run->model, .to = to, .run = run, .is_requested = true});
}
