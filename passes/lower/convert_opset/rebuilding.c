/* What becomes of a node that no version of its operator in the opset can express. */
#include "ir/eval/evaluate.h"
#include "ir/graph/edit.h"
#include "ir/graph/traits.h"
#include "passes/lower/convert_opset/steps.h"
#include "passes/lower/decompose/decompose_node.h"
#include "passes/manager/rule_groups.h"

#include <string.h>

enum {
    LARGEST_TABLE = 4096,
    FIRST_OPSET_WITHOUT_TENSORFLOW_NEAREST = 13
};

bool oo_is_retired(const oo_node *node, int64_t opset)
{
    if (node->op == OO_OP_Resize)
        return opset >= FIRST_OPSET_WITHOUT_TENSORFLOW_NEAREST &&
               oo_attr_is(node, "coordinate_transformation_mode", "tf_half_pixel_for_nn");
    int retired = oo_named_operator(node)->history.retired_in;
    return retired && opset >= retired;
}

/* Unless it gives more than `most` elements, and more than it reads. */
static bool fold(oo_node *node, int64_t most, bool may_equal_operands)
{
    if (!node->op || node->output_count != 1 || !oo_can_evaluate(oo_operator_of(node)))
        return false;
    oo_arena *arena = oo_arena_open(oo_node_ctx(node));
    const oo_tensor **inputs = OO_NEW_ARRAY(arena, const oo_tensor *, node->input_count);
    bool folds = true;
    for (int i = 0; folds && i < node->input_count; i++) {
        inputs[i] = oo_constant(oo_input(node, i));
        folds = inputs[i] || !oo_input(node, i);
        if (may_equal_operands && inputs[i] && inputs[i]->count > most)
            most = inputs[i]->count;
    }
    const oo_tensor *result = NULL;
    int64_t count = oo_static_count(node->outputs[0]);
    folds = folds && node->op != OO_OP_Constant && count >= 0 && count <= most &&
            oo_evaluate_lazily(node, inputs, &result);
    if (folds) {
        oo_builder b = oo_builder_new(arena, node->graph, node);
        oo_replace_by_value(node, oo_build_constant(&b, result));
        oo_builder_commit(&b);
    }
    oo_arena_close(arena);
    return folds;
}

bool oo_fold_small_indices(oo_node *node)
{
    if (node->op == OO_OP_Unpack) /* those are weights, which stay packed */
        return false;
    return !oo_dtype_is_float(oo_dtype_of(oo_result(node, 0))) && fold(node, LARGEST_TABLE, false);
}

bool oo_fold_without_growth(oo_node *node)
{
    return fold(node, LARGEST_TABLE, true);
}

typedef struct {
    oo_run *run;
    const char *obstacle;
} search;

/* A text rule whose pattern or conditions fail is meant for another case. One that declines on the
 * way, which it says with the line, has met an obstacle. */
static void note_obstacle(void *user, const oo_rule *rule, const oo_node *node, const char *why)
{
    (void)node;
    search *s = user;
    const char *end = rule->text ? strstr(why, " (line ") : why + strlen(why);
    if (end)
        s->obstacle = oo_format(s->run->ctx->arena, "%.*s", (int)(end - why), why);
}

static void count_firing(void *user, const oo_rule *rule)
{
    oo_run *run = ((search *)user)->run;
    oo_count_rule(run, rule->name);
    run->model->needed_opset = 0; /* what was built too new is yet to be converted */
}

void oo_rewrite_round_trips(oo_run *run)
{
    search s = {.run = run};
    oo_rewriter rewriter = {.rules = oo_rules_of(run, "round-trips"),
                            .allowed = OO_DECOMPOSITION_FLAGS,
                            .lowers = true,
                            .applied = count_firing,
                            .user = &s};
    oo_rewrite_graph(&rewriter, run->model->graph);
}

bool oo_rewrite_for_opset(oo_run *run, oo_node *node, const char **obstacle)
{
    search s = {run, *obstacle};
    oo_rewriter rewriter = {.rules = oo_rules_of(run, "convert-opset"),
                            .allowed = OO_DECOMPOSITION_FLAGS,
                            .lowers = true,
                            .applied = count_firing,
                            .missed = note_obstacle,
                            .user = &s};
    bool replaced = oo_rewrite_node(&rewriter, node, NULL);
    *obstacle = s.obstacle;
    return replaced;
}
