#include "runtime/check/blame_rule.h"

#include <string.h>

#include "ir/graph/clone.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/autodiff/gradient_flow.h"
#include "passes/manager/pipeline.h"
#include "passes/manager/rule_groups.h"
#include "runtime/check/inner_values.h"
#include "runtime/check/lineage.h"

typedef struct {
    oo_session *session;
    const oo_runtime *runtime;
    oo_arena *arena;
    oo_activity *varying; /* what depends on something that is differentiated */
    oo_map values;        /* by name, as the run met them */

    const oo_node *node;
    const char *rule;
    bool rule_is_users, probed, wrong;
} prober;

/* Levels vary too, but only floats can be moved and measured. */
static bool is_active(const prober *p, const oo_value *value)
{
    return oo_activity_origin(p->varying, value) && oo_carries_gradient(value);
}

static bool any_is_active(const prober *p, oo_value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (is_active(p, values[i]))
            return true;
    return false;
}

/* Returns the nodes that take an active value to another. */
static oo_nodes mark_active(prober *p, const oo_graph *graph, const oo_map *targets)
{
    p->varying = oo_activity_new(p->arena, &oo_by_gradient);
    for (int i = 0; i < graph->inputs.count; i++)
        if (oo_map_get_name(targets, graph->inputs.items[i]->name))
            oo_activity_add_source(p->varying, graph->inputs.items[i]);
    oo_nodes nodes = {0};
    OO_FOR_EACH_NODE (node, graph) {
        oo_activity_step(p->varying, node);
        oo_values operands = oo_operands_of(p->arena, node);
        if (any_is_active(p, operands.items, operands.count) &&
            any_is_active(p, node->outputs, node->output_count))
            OO_PUSH(p->arena, &nodes, node);
    }
    return nodes;
}

static void record_values(prober *p, oo_model *model, oo_nodes nodes, oo_trial *trial)
{
    for (int n = 0; n < nodes.count; n++) {
        oo_values operands = oo_operands_of(p->arena, nodes.items[n]);
        for (int i = 0; i < operands.count; i++)
            oo_expose(operands.items[i]);
        for (int i = 0; i < nodes.items[n]->output_count; i++)
            oo_expose(nodes.items[n]->outputs[i]);
    }
    p->values = oo_trial_values(p->arena, trial, p->runtime, model);
}

static void copy_functions(oo_arena *arena, const oo_model *from, oo_model *to)
{
    for (int f = 0; f < from->functions.count; f++) {
        const oo_function *original = from->functions.items[f];
        oo_function *copy =
            oo_add_function(to, original->domain, original->name, original->overload);
        oo_graph *body = copy->body;
        *copy = *original;
        copy->body = body;
        copy->opsets = (oo_opsets){0};
        for (int i = 0; i < original->opsets.count; i++)
            OO_PUSH(to->ctx->arena, &copy->opsets, original->opsets.items[i]);
        oo_cloner cloner = oo_cloner_new(arena);
        for (int i = 0; i < original->body->inputs.count; i++) {
            const oo_value *input = original->body->inputs.items[i];
            oo_clone_bind(&cloner, input, oo_add_input(body, input->name, NULL));
        }
        oo_clone_body(&cloner, original->body, body, NULL);
        for (int i = 0; i < original->body->outputs.count; i++)
            oo_add_output(
                body, oo_clone_lookup(&cloner, original->body->outputs.items[i]->use.value), NULL);
    }
}

/* The inputs to differentiate by are named active0, active1 and so on. */
static oo_value *stand_in(const prober *p, oo_graph *graph, oo_trial *trial,
                          const oo_value *operand)
{
    oo_ctx *ctx = oo_graph_ctx(graph);
    if (oo_constant(operand))
        return oo_add_initializer(graph, NULL, oo_constant(operand));
    const oo_datum *met = oo_map_get_name(&p->values, operand->name);
    oo_datum datum = met ? *met : (oo_datum){.tensor = operand->initializer};
    const oo_type *type = oo_declarable_type(ctx, operand->type);
    if (!type && datum.tensor)
        type = oo_type_of_tensor(ctx, datum.tensor);
    const char *name = oo_format(ctx->arena, "%s%d", is_active(p, operand) ? "active" : "passive",
                                 graph->inputs.count);
    oo_trial_set(trial, name, datum);
    return oo_add_input(graph, name, type);
}

static oo_model *isolate(const prober *p, oo_arena *arena, oo_trial *trial)
{
    const oo_node *node = p->node;
    const oo_model *whole = node->graph->model;
    oo_model *model = oo_model_new(whole->ctx);
    model->ir_version = whole->ir_version;
    model->graph->name = "probe";
    for (int i = 0; i < whole->opsets.count; i++)
        OO_PUSH(whole->ctx->arena, &model->opsets, whole->opsets.items[i]);
    if (node->op == OO_OP_UNKNOWN || node->has_subgraphs)
        copy_functions(arena, whole, model);

    oo_cloner cloner = oo_cloner_new(arena);
    oo_values operands = oo_operands_of(arena, node);
    for (int i = 0; i < operands.count; i++) {
        oo_value *operand = operands.items[i];
        if (operand && oo_clone_lookup(&cloner, operand) == operand)
            oo_clone_bind(&cloner, operand, stand_in(p, model->graph, trial, operand));
    }
    const oo_node *copy = oo_clone_node(&cloner, node, model->graph, NULL);
    oo_data results = {0};
    for (int i = 0; i < node->output_count; i++) {
        const oo_value *result = node->outputs[i];
        if (!is_active(p, result))
            continue;
        copy->outputs[i]->name = oo_format(whole->ctx->arena, "result%d", i);
        oo_add_output(model->graph, copy->outputs[i], oo_declarable_type(whole->ctx, result->type));
        const oo_datum *met = oo_map_get_name(&p->values, result->name);
        OO_PUSH(arena, &results, (oo_named_datum){copy->outputs[i]->name, *met});
    }
    oo_trial_observe(trial, model, results);
    return model;
}

/* The node's own rule fires after those of its subgraphs, but a user's is the likelier culprit. */
static void note_rule(void *user, const oo_run *run, const char *rule)
{
    prober *p = user;
    if (!rule || p->rule_is_users)
        return;
    const oo_rule_list *rules = &oo_ruleset_group(oo_session_rules(run->session), "grad")->all;
    for (int i = 0; i < rules->count; i++) {
        if (strcmp(rules->items[i]->name, rule) == 0) {
            p->rule = rules->items[i]->name;
            p->rule_is_users |= rules->items[i]->from_user;
        }
    }
}

static void probe(void *argument)
{
    prober *p = argument;
    oo_arena *arena = oo_arena_open(p->session->ctx);
    oo_trial *trial = oo_trial_new(arena, 0, (oo_size_plan){0}, OO_VALUES_WIDE);
    oo_model *model = isolate(p, arena, trial);
    oo_infer_model(model);
    oo_lineage lineage = oo_lineage_of_outputs(arena, model);
    oo_run_pipeline(p->session, oo_parse_pipeline(p->session, "joint(seed=*, wrt=active*)"), model);
    if (!lineage.random && (!lineage.stepped || p->rule_is_users)) {
        oo_check_findings findings = {.index = {.arena = arena}};
        oo_program *program = oo_program_open(p->runtime, model);
        oo_compare_slopes(&findings, (oo_slope_programs){.joint = program, .forward = program},
                          trial);
        oo_program_close(program);
        p->probed = true;
        p->wrong = oo_describe_failures(&findings);
    }
    oo_arena_close(arena);
}

oo_probe_result oo_probe_operators(oo_session *session, const oo_runtime *runtime, oo_model *joint,
                                   oo_trial *trial)
{
    prober p = {.session = session, .runtime = runtime, .arena = oo_arena_open(session->ctx)};
    oo_map targets = oo_gradient_targets(p.arena, joint);
    oo_keep_objective(joint);
    oo_nodes nodes = mark_active(&p, joint->graph, &targets);
    record_values(&p, joint, nodes, trial);

    oo_probe_result result = {0};
    session->after_change = note_rule;
    session->user = &p;
    for (int i = nodes.count - 1; i >= 0 && !p.wrong; i--) {
        p.node = nodes.items[i];
        p.rule = NULL;
        p.rule_is_users = p.probed = false;
        oo_refusal(session->ctx, probe, &p); /* one without a gradient was not on the path */
        result.probed += p.probed;
    }
    session->after_change = NULL;
    oo_arena_close(p.arena);
    return p.wrong ? (oo_probe_result){result.probed, p.node, p.rule} : result;
}
