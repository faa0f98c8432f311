#include "patterns/declared_operators.h"

#include "ir/graph/edit.h"
#include "ir/graph/traits.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"
#include "ir/infer/inference.h"
#include "patterns/implied_roles.h"

/* Decompositions that are built for inference, inside one another. */
enum {
    DEEPEST_BODY = 8
};

/* Takes a type that may say less than the model's declaration, which the finding holds so far. One
 * that contradicts it is not taken, so that `decompose` will name the rule that is wrong. */
static bool refine(oo_site *site, int output, const oo_type *type)
{
    const oo_node *node = site->node;
    if (!type)
        return false;
    const oo_type *stated =
        site->inference->frame ? NULL : oo_declared_type(node->outputs[output], OO_TRUST_CONSTANTS);
    if (oo_types_contradict(stated, type)) {
        oo_declaration *declaration = oo_operator_of(node)->declaration;
        if (!declaration->has_warned)
            oo_warn(site->ctx, "the model declares %s for output %d of %s, but its rules give %s",
                    oo_type_text(site->scratch, stated), output, oo_node_label(site->scratch, node),
                    oo_type_text(site->scratch, type));
        declaration->has_warned = true;
        return false;
    }
    oo_finding before = site->results[output], *now = &site->results[output];
    *now = oo_finding_of(type);
    if (now->container)
        return true;
    now->dtype = now->dtype ? now->dtype : before.dtype;
    if (now->shape.count < 0)
        now->shape = before.shape;
    for (int i = 0; now->shape.count == before.shape.count && i < now->shape.count; i++)
        now->shape.at[i] = now->shape.at[i] ? now->shape.at[i] : before.shape.at[i];
    return true;
}

static void note_chance(oo_graph *graph, void *insight)
{
    OO_FOR_EACH_NODE (node, graph) {
        ((oo_insight *)insight)->is_pure &= oo_node_is_pure(node);
        ((oo_insight *)insight)->is_random |= oo_node_is_random(node);
    }
}

static void read_body(oo_site *site, oo_graph *body, oo_value *const *results)
{
    site->insight = (oo_insight){.is_pure = true};
    oo_visit_graphs(body, note_chance, &site->insight);
    for (int i = 0; i < site->node->output_count; i++) {
        if (!results[i] || !refine(site, i, oo_type_outside(site->ctx, results[i]->type, body)))
            continue;
        oo_yield_inner_elements(site, i, body, results[i]);
        site->insight.has_types = true;
    }
}

/* All that building a decomposition may change outside its own graph. */
typedef struct {
    oo_declaration *declaration;
    const oo_node *node;
    const oo_type **output_types;
    int import_count;
    int64_t needed_opset;
    uint64_t findings;
} excursion;

static excursion begin_excursion(const oo_site *site, oo_declaration *declaration)
{
    const oo_node *node = site->node;
    oo_model *model = node->graph->model;
    excursion saved = {declaration,
                       node,
                       OO_NEW_ARRAY(site->scratch, const oo_type *, node->output_count),
                       oo_graph_opsets(node->graph)->count,
                       model->needed_opset,
                       model->findings};
    /* A rule that asks about the results must not be told what it found last time. */
    for (int i = 0; i < node->output_count; i++) {
        oo_value *output = node->outputs[i];
        if (!output)
            continue;
        saved.output_types[i] = output->type;
        output->type = oo_declared_type(output, OO_TRUST_CONSTANTS);
    }
    declaration->is_being_built = true;
    model->bodies_being_built++;
    return saved;
}

static void end_excursion(void *argument)
{
    const excursion *saved = argument;
    const oo_node *node = saved->node;
    oo_model *model = node->graph->model;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            node->outputs[i]->type = saved->output_types[i];
    oo_graph_opsets(node->graph)->count = saved->import_count;
    model->needed_opset = saved->needed_opset;
    model->findings = saved->findings;
    model->bodies_being_built--;
    saved->declaration->is_being_built = false;
}

static void infer_from_decomposition(oo_site *site, oo_declaration *declaration)
{
    oo_node *node = (oo_node *)site->node; /* which an attempt that is discarded leaves as it is */
    /* A node that is built with its subgraph would take that away from it. */
    if (node->has_subgraphs || declaration->is_being_built ||
        node->graph->model->bodies_being_built == DEEPEST_BODY)
        return;
    excursion saved = begin_excursion(site, declaration);
    oo_cleanup cleanup;
    oo_defer(site->ctx, &cleanup, end_excursion, &saved);
    oo_builder outer = oo_builder_new(site->scratch, node->graph, NULL);
    oo_builder_mark mark = oo_builder_now(&outer);
    oo_builder body = oo_build_subgraph(&outer, "body");
    oo_rewrite rewrite = {.b = &body,
                          .node = node,
                          .results = OO_NEW_ARRAY(site->scratch, oo_value *, node->output_count),
                          .wants_unused_outputs = true};
    for (int i = 0; i < declaration->decompositions.count; i++) {
        if (oo_try_rewrite(declaration->decompositions.items[i], &rewrite, NULL)) {
            read_body(site, body.graph, rewrite.results);
            break;
        }
    }
    oo_builder_discard(&outer, mark);
    oo_cleanup_run(site->ctx, &cleanup);
}

/* The element type stays the declared one, since a comparison is elementwise too. */
static void infer_elementwise(oo_site *site)
{
    oo_dims shape = oo_broadcast_shape(site);
    site->insight.has_types =
        shape.count >= 0 &&
        refine(site, 0, oo_tensor_type(site->ctx, site->results[0].dtype, shape.count, shape.at));
}

static void infer_declared(oo_site *site)
{
    const oo_node *node = site->node;
    const oo_operator *record = oo_operator_of(node);
    oo_declaration *declaration = record->declaration;
    if (declaration->decompositions.count)
        infer_from_decomposition(site, declaration);
    else
        site->insight.is_pure = declaration->is_explicit;
    if (!site->insight.has_types && (record->traits & OO_ELEMENTWISE) && oo_result(node, 0))
        infer_elementwise(site);
    for (int i = 0; declaration->type_of && i < node->output_count; i++)
        if (node->outputs[i] && refine(site, i, declaration->type_of(node, i)))
            site->insight.has_types = true;
    site->insight.is_random |= (record->traits & OO_RANDOM) != 0;
    site->insight.is_pure &= !site->insight.is_random;
}

oo_operator *oo_declare(oo_ctx *ctx, const char *domain, const char *name)
{
    oo_operator *record = oo_declare_operator(ctx, domain, name);
    if (!record->declaration)
        record->declaration = OO_NEW(ctx->arena, oo_declaration);
    record->infer = infer_declared;
    return record;
}

static void declare_roots(oo_ctx *ctx, const oo_rule *rule, const oo_pattern *root)
{
    for (int i = 0; root->kind == OO_PATTERN_EITHER && i < root->parts.count; i++)
        declare_roots(ctx, rule, root->parts.items[i]);
    if (root->kind != OO_PATTERN_NODE || root->ops.items[0].op)
        return;
    oo_operator *record = oo_declare(ctx, root->ops.items[0].domain, root->ops.items[0].name);
    oo_rule_list *rules = &record->declaration->decompositions;
    for (int i = 0; !rules->count && i < root->parts.count && i < OO_MOST_ROLES; i++) {
        const oo_pattern *operand = root->parts.items[i];
        if (!record->roles[i] && !operand->variadic && operand->slot != OO_NO_SLOT)
            record->roles[i] = oo_implied_role(ctx, rule->text, operand->slot);
    }
    OO_PUSH(ctx->arena, rules, rule);
}

void oo_declare_decomposed(oo_ctx *ctx, const oo_rule *rule)
{
    declare_roots(ctx, rule, rule->text->pattern);
}
