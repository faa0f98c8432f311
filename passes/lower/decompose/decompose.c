/* Lowers composite operators to the core set, for back ends that implement few. */
#include "passes/lower/decompose/decompose.h"

#include "base/strings.h"
#include "ir/graph/traits.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"
#include "ir/infer/sizes.h"
#include "passes/analysis/weights/hidden_weights.h"
#include "passes/analysis/weights/rewritten_weights.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/lower/decompose/channel_blocks.h"
#include "passes/lower/decompose/classical_models.h"
#include "passes/lower/decompose/decompose_node.h"
#include "passes/lower/decompose/lowered_imports.h"
#include "passes/lower/decompose/unblocking.h"
#include "passes/lower/inline.h"
#include "passes/manager/explain.h"
#include "passes/manager/operator_options.h"
#include "passes/manager/rule_groups.h"

enum {
    FIRST_MODERN_OPSET = 7
};

void oo_leave_legacy_opset(oo_run *run)
{
    int opset = (int)oo_graph_opset(run->model->graph);
    if (opset < 1 || opset >= FIRST_MODERN_OPSET)
        return;
    oo_raise_opset(run, FIRST_MODERN_OPSET);
    oo_infer_model(run->model);
    oo_warn(run->ctx, "%s raised the opset from %d to %d, the oldest that it works in",
            run->pass->name, opset, FIRST_MODERN_OPSET);
}

typedef struct {
    oo_run *run;
    bool lowered[OO_OP_COUNT];
    bool restricted; /* by ops= */
    oo_map warned;   /* by the operator's full name */
    bool has_legacy_node;
    const char *why_blocked; /* why the nodes of com.microsoft.nchwc stay */
} lowering;

static bool is_chosen_by_name(const lowering *lower, const oo_node *node)
{
    return !oo_option_names_operator(lower->run, "keep", node) &&
           (!lower->restricted || oo_option_names_operator(lower->run, "ops", node));
}

/* By the built-in rules. */
static bool is_to_be_lowered(const lowering *lower, const oo_node *node)
{
    if (node->schema)
        return lower->lowered[node->schema->op];
    return (oo_runtime_schema(node) || oo_is_runtime_domain(node->domain)) && !oo_callee(node) &&
           is_chosen_by_name(lower, node);
}

static bool accepts(void *user, const oo_rule *rule, const oo_node *node)
{
    if (rule->from_user)
        return is_chosen_by_name(user, node);
    return (node->op || oo_rule_names_operator(rule, node->domain, node->op_type)) &&
           is_to_be_lowered(user, node);
}

static void count_firing(void *user, const oo_rule *rule)
{
    oo_count_rule(((lowering *)user)->run, rule->name);
}

static void explain(void *user, const oo_rule *rule, const oo_node *node, const char *why)
{
    oo_explain_miss(((lowering *)user)->run, rule, node, why);
}

static void inline_unless_kept(oo_run *run)
{
    oo_function_set keep = oo_functions_with_gradients(run);
    for (int i = 0; i < run->model->functions.count; i++) {
        oo_function *function = run->model->functions.items[i];
        if (oo_option_names(run, "keep", function->name) ||
            oo_option_names(run, "keep", oo_function_name(run->scratch, function)))
            oo_function_set_add(&keep, function);
    }
    oo_inline_functions(run, &keep);
    oo_infer_model(run->model);
}

static void find_legacy_nodes(oo_graph *graph, void *user)
{
    lowering *lower = user;
    OO_FOR_EACH_NODE (node, graph)
        lower->has_legacy_node |= !node->op && node->schema && lower->lowered[node->schema->op];
}

static void find_kept_blocked_nodes(oo_graph *graph, void *user)
{
    lowering *lower = user;
    OO_FOR_EACH_NODE (node, graph)
        if (oo_is_blocked_operator(node) && !is_chosen_by_name(lower, node))
            lower->why_blocked = "the operators of its domain can only be lowered all together";
}

static void unblock_channels(lowering *lower)
{
    oo_run *run = lower->run;
    oo_visit_graphs(run->model->graph, find_kept_blocked_nodes, lower);
    if (!lower->why_blocked)
        lower->why_blocked = oo_unblock_channels(run, oo_option_int(run, "channel-block", 0));
}

static void warn_of_leftovers(oo_graph *graph, void *user)
{
    lowering *lower = user;
    oo_run *run = lower->run;
    OO_FOR_EACH_NODE (node, graph) {
        if (!is_to_be_lowered(lower, node))
            continue;
        bool is_blocked = lower->why_blocked && oo_is_blocked_operator(node);
        const char *why = is_blocked ? lower->why_blocked : "it has no decomposition that applies";
        const char *key = oo_format(run->scratch, "%s.%s", node->domain ? node->domain : "",
                                    is_blocked ? "" : node->op_type);
        if (oo_map_get_name(&lower->warned, key) ||
            (!is_blocked && oo_decompose_into(run, node, NULL, &why)))
            continue;
        *oo_map_name_slot(&lower->warned, key) = node;
        oo_warn(run->ctx, "decompose leaves %s: %s", oo_node_label(run->scratch, node), why);
    }
}

static void decompose(oo_run *run)
{
    oo_check_operator_names(run, "keep");
    oo_check_operator_names(run, "ops");
    lowering lower = {.run = run,
                      .restricted = oo_argument_at(run, "ops", 0) != NULL,
                      .warned = {.arena = run->scratch}};
    for (int op = OO_OP_UNKNOWN + 1; op < OO_OP_COUNT; op++) {
        const char *name = oo_op_name((oo_op)op);
        lower.lowered[op] = (lower.restricted ? oo_option_names(run, "ops", name)
                                              : oo_is_composite(oo_standard_operators[op])) &&
                            !oo_option_names(run, "keep", name);
    }
    inline_unless_kept(run);
    oo_visit_graphs(run->model->graph, find_legacy_nodes, &lower);
    if (lower.has_legacy_node)
        oo_leave_legacy_opset(run);
    oo_rewriter rewriter = {.rules = oo_rules_of(run, "decompose"),
                            .allowed = OO_DECOMPOSITION_FLAGS,
                            .lowers = true,
                            .accept = accepts,
                            .applied = count_firing,
                            .missed = run->session->explained_rule ? explain : NULL,
                            .user = &lower};
    /* Lowering hides which of several merged weights an operand was, and folds Constant nodes. */
    oo_reveal_weights(run->model, OO_HIDDEN_MERGED | OO_HIDDEN_IN_NODE);
    const oo_weight_watch *watch = oo_watch_weights(run->scratch, run->model);
    unblock_channels(&lower);
    oo_opsets lowered_imports = oo_imports_of_lowered_domains(run->scratch, run->model);
    oo_rewrite_graph(&rewriter, run->model->graph);
    oo_visit_graphs(run->model->graph, warn_of_leftovers, &lower);
    if (!lower.restricted && !oo_option_names(run, "keep", "ZipMap"))
        oo_warn_of_zip_map(run);
    oo_drop_unused_imports(run->model, lowered_imports);
    oo_record_weight_changes(watch, false);
    oo_keep_forced_sizes(run->model); /* the parts may accept more than their operator did */
}

const oo_pass oo_pass_decompose = {
    .name = "decompose",
    .summary = "inline functions, then lower composite operators to the core set",
    .details =
        "Composite operators are those that the standard defines by a function, and Gemm, Einsum, "
        "the\n"
        "normalisations and the recurrent ones. Softmax, LogSoftmax, Softplus, Relu, Clip, Range,\n"
        "GreaterOrEqual, LessOrEqual, DepthToSpace, SpaceToDepth, Expm1, Log1p and\n"
        "DequantizePacked belong to the core set. It also lowers onnxruntime's own operators and "
        "the\n"
        "linear models of ai.onnx.ml. --rules adds decompositions.",
    .options =
        (const oo_option[]){
            {.name = "keep",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .summary = "an operator or function to leave as it is"},
            {.name = "ops",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .summary = "lower only these operators, which may be core ones"},
            {.name = "channel-block",
             .kind = OO_OPTION_TEXT,
             .choices = "8|16",
             .summary = "the block size of com.microsoft.nchwc, where the graph does not prove it"},
            {0},
        },
    .run = decompose,
};
