/* The driver of inference: it finds the stale nodes and runs their rules. */
#include "ir/infer/infer.h"
#include "ir/graph/traits.h"
#include "ir/infer/inference.h"

enum {
    CALL_BUDGET = 200000
};

/* That of an input in the same type group, or the only one allowed. */
static oo_dtype constrained_dtype(const oo_node *node, const oo_schema *schema, int output)
{
    const oo_formal *formal = oo_schema_output(schema, output);
    if (!formal)
        return OO_UNDEFINED;
    oo_dtype fixed = oo_formal_fixed_dtype(formal);
    if (fixed != OO_UNDEFINED)
        return fixed;
    for (int i = 0; formal->group >= 0 && i < node->input_count; i++) {
        const oo_formal *input = oo_schema_input(schema, i);
        oo_dtype dtype = oo_dtype_of(oo_input(node, i));
        if (input && input->group == formal->group && dtype != OO_UNDEFINED)
            return dtype;
    }
    return OO_UNDEFINED;
}

static void infer_unknown_operator(oo_site *site)
{
    OO_FOR_EACH_SUBGRAPH (subgraph, site->node) {
        for (int i = 0; i < subgraph->inputs.count; i++) {
            oo_value *input = subgraph->inputs.items[i];
            oo_record_only_type(input, oo_declared_type(input, OO_TRUST_RANK));
        }
        oo_infer_graph(site->inference, subgraph);
    }
    /* In a loop's body, one name can stand for a different size in each iteration. */
    for (int i = 0; !site->inference->frame && i < site->node->output_count; i++) {
        const oo_value *output = site->node->outputs[i];
        if (output && site->node->graph->owner)
            oo_yield_type(site, i, oo_declared_type(output, OO_TRUST_CONSTANTS));
        else if (output)
            site->results[i] = oo_declared_finding(output);
    }
}

static void complete_from_declaration(oo_finding *finding, const oo_value *value)
{
    if (finding->container || (finding->dtype != OO_UNDEFINED && finding->shape.count >= 0))
        return;
    oo_finding declared = oo_finding_of(oo_declared_type(value, OO_TRUST_RANK));
    if (finding->dtype == OO_UNDEFINED && finding->shape.count < 0)
        finding->container = declared.container;
    if (finding->dtype == OO_UNDEFINED)
        finding->dtype = declared.dtype;
    if (finding->shape.count < 0)
        finding->shape = declared.shape;
}

static void run_record(oo_site *site, const oo_operator *record, const oo_schema *schema)
{
    for (int i = 0; i < site->node->output_count; i++)
        site->results[i].dtype = constrained_dtype(site->node, schema, i);
    if (record->infer)
        record->infer(site);
}

static void infer_outside_standard(oo_site *site)
{
    const oo_node *node = site->node;
    const oo_operator *own = oo_find_runtime_operator(node->domain, node->op_type);
    if (own && own->infer && !oo_runtime_mismatch(site->scratch, node)) {
        site->insight = (oo_insight){.has_types = true, .is_pure = true};
        run_record(site, own, own->versions); /* which may find that the node is random */
    } else {
        infer_unknown_operator(site);
    }
    const oo_operator *record = oo_operator_of(node);
    if (record->declaration) /* its rule goes on from there */
        record->infer(site);
}

static void run_rule(oo_site *site)
{
    const oo_node *node = site->node;
    for (int i = 0; i < node->output_count; i++)
        site->results[i].shape.count = OO_UNRANKED;
    const oo_function *callee = node->op ? NULL : oo_callee(node);
    if (node->op)
        run_record(site, oo_operator_of(node), node->schema);
    else if (callee)
        oo_infer_call(site, callee);
    else
        infer_outside_standard(site);
}

static void infer_node(oo_inference *inference, oo_node *original)
{
    const oo_node *node = oo_node_in_call(inference, original);
    oo_site site = {
        .ctx = inference->ctx,
        .scratch = inference->scratch,
        .node = node,
        .results = OO_NEW_ARRAY(inference->scratch, oo_finding, node->output_count),
        .inference = inference,
    };
    run_rule(&site);
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i])
            continue;
        if (!inference->frame)
            complete_from_declaration(&site.results[i], node->outputs[i]);
        oo_record_type(node->outputs[i], &site.results[i], oo_input_type(&site, 0));
    }
    oo_infer_elements(&site);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            oo_record_elements(node->outputs[i], &site.results[i]);
    original->insight = inference->frame ? (oo_insight){0} : site.insight;
    original->stale = false;
}

void oo_infer_graph(oo_inference *inference, oo_graph *graph)
{
    OO_FOR_EACH_INITIALIZER (value, graph)
        if (!value->input || oo_stored_constant(value))
            oo_infer_source(value);
    if (!graph->may_be_stale)
        return;
    graph->may_be_stale = false;
    /* Each graph has a scratch arena of its own, since its owner's findings outlive its nodes'. */
    oo_arena *outer = inference->scratch;
    inference->scratch = oo_arena_open(inference->ctx);
    inference->depth++;
    for (oo_node *node = graph->first; node; node = node->next) {
        if (!node->stale)
            continue;
        inference->call_budget -= inference->frame != NULL;
        infer_node(inference, node);
        oo_arena_reset(inference->scratch);
    }
    inference->depth--;
    oo_arena_close(inference->scratch);
    inference->scratch = outer;
}

void oo_infer_model(oo_model *model)
{
    if (model->known_declarations != oo_declaration_count(model->ctx))
        oo_invalidate_inference(model);
    model->known_declarations = oo_declaration_count(model->ctx);
    oo_inference inference = {.ctx = model->ctx, .call_budget = CALL_BUDGET};
    for (int i = 0; i < model->graph->inputs.count; i++)
        oo_infer_source(model->graph->inputs.items[i]);
    oo_infer_graph(&inference, model->graph);
}

void oo_infer_node(oo_node *node)
{
    oo_ctx *ctx = oo_node_ctx(node);
    oo_inference inference = {
        .ctx = ctx, .scratch = oo_arena_open(ctx), .call_budget = CALL_BUDGET};
    infer_node(&inference, node);
    oo_arena_close(inference.scratch);
}
