/* Keeps one half of a joint graph. Both runs plan the same hand-over before they edit anything. */
#include <inttypes.h>

#include "base/strings.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/autodiff/partition/saved_values.h"
#include "passes/manager/pass.h"

enum {
    DEFAULT_NOMINAL_SIZE = 64
};

typedef struct {
    oo_value *value;
    const char *name;
    const oo_type *type;
    /* A model's interface cannot hold a tensor of unknown rank. It goes flat, and its shape goes
     * under this name. */
    const char *shape_name;
} handover;

typedef OO_VEC(handover) handovers;

static void require_joint(const oo_run *run)
{
    const oo_graph *graph = run->model->graph;
    int backward = 0;
    for (int i = 0; i < graph->outputs.count; i++)
        backward += oo_is_backward_output(graph->outputs.items[i]);
    if (backward && backward < graph->outputs.count)
        return;
    oo_raise(run->ctx, (oo_diagnostic){
                           .status = OO_ERROR_PASS,
                           .message = "partition needs a joint graph",
                           .why = backward ? "the model returns nothing but gradients"
                                           : "the model's signature lists no gradients",
                           .hint = "run joint first, as in -p 'joint,partition(part=forward)'",
                       });
}

/* Earlier passes can know more of a shape than a file says, and the other half may be cut from such
 * a file. */
static void see_as_if_loaded(oo_model *model)
{
    oo_reconcile_declarations(model);
    oo_assign_names(model);
    oo_invalidate_inference(model);
    oo_infer_model(model);
}

static const oo_type *list_type(oo_ctx *ctx, oo_dtype dtype)
{
    return oo_tensor_type(ctx, dtype, 1, NULL);
}

static handover plan_handover(const oo_run *run, oo_map *taken, oo_value *value)
{
    handover plan = {value, value->name, oo_declarable_type(run->ctx, value->type), NULL};
    if (!plan.type)
        oo_raise(run->ctx, (oo_diagnostic){
                               .status = OO_ERROR_PASS,
                               .message = oo_format(run->scratch, "cannot save %s",
                                                    oo_quoted(run->scratch, value->name)),
                               .why = "the backward half needs it, and its type is not known",
                               .hint = "declare it in value_info",
                           });
    bool flat = plan.type->kind == OO_TYPE_TENSOR && plan.type->rank == OO_UNRANKED;
    if (flat || value->input || oo_is_graph_output(value))
        plan.name = oo_claim_name(taken, oo_format(run->scratch, "%s.saved", value->name), value);
    if (flat) {
        plan.shape_name =
            oo_claim_name(taken, oo_format(run->scratch, "%s.shape", value->name), value);
        plan.type = list_type(run->ctx, plan.type->dtype);
    }
    return plan;
}

static handovers plan_handovers(oo_run *run)
{
    const char *level = oo_option_text(run, "recompute", "cheap");
    oo_cost recomputed = oo_same_text(level, "none")   ? OO_COST_NONE
                         : oo_same_text(level, "more") ? OO_COST_MODERATE
                                                       : OO_COST_CHEAP;
    int64_t nominal = oo_option_int(run, "nominal", DEFAULT_NOMINAL_SIZE);
    if (nominal < 1)
        oo_fail(run->ctx, OO_ERROR_USAGE, "partition: nominal= must be at least 1");
    oo_values saved = oo_choose_saved(run->scratch, run->model, recomputed, nominal);

    oo_map taken = oo_collect_names(run->scratch, run->model->graph);
    handovers plans = {0};
    double bytes = 0;
    int count = 0;
    for (int i = 0; i < saved.count; i++) {
        OO_PUSH(run->scratch, &plans, plan_handover(run, &taken, saved.items[i]));
        bytes += oo_nominal_bytes(saved.items[i]->type, nominal);
        count += plans.items[i].shape_name ? 2 : 1;
    }
    oo_report(run, "partition: %d saved value%s, %.0f bytes if each dynamic size is %" PRId64,
              count, count == 1 ? "" : "s", bytes, nominal);
    return plans;
}

static void keep_outputs(const oo_run *run, bool backward)
{
    oo_graph *graph = run->model->graph;
    OO_VEC(oo_output) kept = {0};
    for (int i = 0; i < graph->outputs.count; i++)
        if (oo_is_backward_output(graph->outputs.items[i]) == backward)
            OO_PUSH(run->scratch, &kept, *graph->outputs.items[i]);
    while (graph->outputs.count)
        oo_remove_output(graph, graph->outputs.count - 1);
    for (int i = 0; i < kept.count; i++)
        oo_add_output(graph, kept.items[i].use.value, NULL)->info = kept.items[i].info;
}

static void remove_dead_nodes(oo_graph *graph)
{
    OO_FOR_EACH_NODE_REVERSED (node, graph)
        if (oo_node_is_dead(node))
            oo_remove_and_prune(node);
}

static oo_value *build_copy(oo_builder *b, oo_value *value)
{
    return oo_build_node(b, OO_OP_Identity, OO_NO_ATTRS, &value, 1, 1)->outputs[0];
}

/* The forward half. */

static void add_saved_output(oo_value *value, const char *name, const oo_type *type)
{
    value->name = name;
    value->info = NULL;
    oo_add_output(value->graph, value, type)->info.role = OO_ROLE_SAVED;
}

static void send(oo_builder *b, const handover *plan)
{
    oo_value *value = plan->value;
    if (!plan->shape_name) {
        add_saved_output(plan->name == value->name ? value : build_copy(b, value), plan->name,
                         plan->type);
        return;
    }
    oo_value *one_axis = oo_build_ints(b, OO_INTS(-1));
    add_saved_output(OO_EMIT(b, Reshape, value, one_axis), plan->name, plan->type);
    add_saved_output(OO_EMIT(b, Shape, value), plan->shape_name, list_type(b->ctx, OO_INT64));
}

static void keep_forward(const oo_run *run, handovers plans)
{
    oo_graph *graph = run->model->graph;
    keep_outputs(run, false);
    oo_builder b = oo_builder_new(run->scratch, graph, NULL);
    for (int i = 0; i < plans.count; i++)
        send(&b, &plans.items[i]);
    oo_builder_commit(&b);
    remove_dead_nodes(graph);
}

/* The backward half. */

static oo_value *add_saved_input(oo_graph *graph, const char *name, const oo_type *type)
{
    oo_value *input = oo_add_input(graph, name, type);
    input->input->role = OO_ROLE_SAVED;
    oo_infer_source(input);
    return input;
}

static void receive(oo_builder *b, const handover *plan)
{
    oo_value *old = plan->value;
    oo_value *fresh = add_saved_input(b->graph, plan->name, plan->type);
    if (plan->shape_name) {
        oo_value *shape = add_saved_input(b->graph, plan->shape_name, list_type(b->ctx, OO_INT64));
        fresh = oo_build_reshape(b, fresh, shape);
    }
    if (oo_is_graph_output(old)) {
        fresh = build_copy(b, fresh);
        fresh->name = old->name;
    }
    OO_FOR_EACH_USE (use, old)
        oo_redirect_use(use, fresh);
}

static void keep_backward(const oo_run *run, handovers plans)
{
    oo_graph *graph = run->model->graph;
    keep_outputs(run, true);
    oo_builder b = oo_builder_new(run->scratch, graph, graph->first);
    for (int i = 0; i < plans.count; i++)
        receive(&b, &plans.items[i]);
    oo_builder_commit(&b);
    remove_dead_nodes(graph);
}

/* The forward half keeps the model's own interface; the backward half only what it reads. */
static void settle_inputs(const oo_run *run, bool backward)
{
    oo_graph *graph = run->model->graph;
    oo_values kept = {0}, dropped = {0};
    for (int i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.items[i]->input->role == OO_ROLE_SAVED)
            OO_PUSH(run->scratch, &kept, graph->inputs.items[i]);
    for (int i = 0; i < graph->inputs.count; i++) {
        oo_value *input = graph->inputs.items[i];
        bool keep = input->uses || input->pinned || (!backward && !oo_is_backward_input(input));
        if (input->input->role != OO_ROLE_SAVED)
            OO_PUSH(run->scratch, keep ? &kept : &dropped, input);
    }
    for (int i = 0; i < kept.count; i++)
        graph->inputs.items[i] = kept.items[i];
    for (int i = 0; i < dropped.count; i++)
        graph->inputs.items[kept.count + i] = dropped.items[i];
    while (dropped.count)
        oo_remove_input(dropped.items[--dropped.count]);
    OO_FOR_EACH_INITIALIZER (value, graph)
        oo_prune_value(value);
}

static void partition(oo_run *run)
{
    require_joint(run);
    see_as_if_loaded(run->model);
    handovers plans = plan_handovers(run);
    bool backward = oo_same_text(oo_option_text(run, "part", NULL), "backward");
    if (backward)
        keep_backward(run, plans);
    else
        keep_forward(run, plans);
    settle_inputs(run, backward);
}

const oo_pass oo_pass_partition = {
    .name = "partition",
    .summary = "keep the forward or the backward half of a joint graph",
    .details =
        "The forward half returns the original outputs and the saved values. The backward half\n"
        "takes those, the original inputs that it reads and the seeds, and returns the gradients.\n"
        "Run it once for each half, on the same joint graph and with the same other options.",
    .options =
        (const oo_option[]){
            {.name = "part",
             .kind = OO_OPTION_TEXT,
             .choices = "forward|backward",
             .required = true,
             .summary = "the half to keep"},
            {.name = "recompute",
             .kind = OO_OPTION_TEXT,
             .choices = "none|cheap|more",
             .summary = "what the backward half may compute again to save memory (default: cheap)"},
            {.name = "nominal",
             .kind = OO_OPTION_INT,
             .summary = "what a dynamic size counts as (default: 64)"},
            {0},
        },
    .run = partition,
};
