/* An If with a constant condition becomes its branch, and a short Loop its iterations. */
#include "ir/eval/evaluate.h"
#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "passes/analysis/fixed_loops.h"
#include "passes/simplify/fold/fold.h"

enum {
    MAX_TRIPS = 64,
    MAX_UNROLLED_NODES = 2048,
    MAX_AXES = 8,
};

static oo_value *graph_output(const oo_graph *graph, int index)
{
    return graph->outputs.items[index]->use.value;
}

/* Also prunes what the new nodes compute for nobody. */
static void replace_and_prune(oo_node *node, oo_value **results, const oo_node *end)
{
    oo_replace_node(node, results, node->output_count);
    for (oo_node *fresh = oo_next_node(node); fresh && fresh != end; fresh = oo_next_node(fresh))
        if (oo_node_is_dead(fresh))
            oo_remove_and_prune(fresh);
    for (int i = 0; i < node->output_count; i++)
        oo_prune_value(results[i]);
}

bool oo_fold_if(oo_folder *folder, oo_node *node)
{
    double condition;
    if (node->op != OO_OP_If || !oo_constant_number(oo_input(node, 0), &condition))
        return false;
    const oo_graph *branch = oo_get_graph(node, condition != 0 ? "then_branch" : "else_branch");
    if (!branch || branch->inputs.count > 0 || branch->outputs.count != node->output_count)
        return false;
    oo_arena *scratch = oo_arena_open(folder->run->ctx);
    oo_cloner cloner = oo_cloner_new(scratch);
    oo_node *end = node->next;
    oo_clone_body(&cloner, branch, node->graph, end);
    oo_value **results = OO_NEW_ARRAY(scratch, oo_value *, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        results[i] = oo_clone_lookup(&cloner, graph_output(branch, i));
    replace_and_prune(node, results, end);
    oo_arena_close(scratch);
    return true;
}

static bool is_foldable(const oo_node *node)
{
    return oo_has_trait(node, OO_FOLDS_WITHOUT_KERNEL) || oo_can_evaluate(oo_operator_of(node));
}

typedef struct {
    int64_t nodes; /* but for those that cost nothing */
    bool foldable;
} body_survey;

static void survey_graph(oo_graph *graph, void *argument)
{
    body_survey *survey = argument;
    OO_FOR_EACH_NODE (node, graph) {
        survey->nodes += node->op != OO_OP_Identity && node->op != OO_OP_Constant;
        survey->foldable = survey->foldable && is_foldable(node);
    }
}

static bool is_constant(const oo_folder *folder, const oo_value *value)
{
    const oo_node *list = oo_produced_by(value, OO_OP_SequenceConstruct);
    for (int i = 0; list && i < list->input_count; i++)
        if (!oo_foreseen_constant(folder, oo_input(list, i)))
            return false;
    return list || oo_produced_by(value, OO_OP_SequenceEmpty) ||
           oo_foreseen_constant(folder, value);
}

/* Exporters spell as_strided as a Loop over the axes of a shape. If just one of them is dynamic,
 * about one iteration is left. */
static bool is_walked_shape(const oo_value *value, int trips)
{
    if (!value->contents || trips > MAX_AXES || oo_static_count(value) != trips)
        return false;
    int dynamic = 0;
    for (int axis = 0; axis < trips; axis++)
        dynamic += !oo_dim_is_constant(value->contents[axis], NULL);
    return trips > 1 && dynamic <= 1;
}

static bool reads_only_constants(const oo_folder *folder, const oo_node *loop, int trips)
{
    for (int i = OO_FIRST_CARRIED; i < loop->input_count; i++)
        if (!is_constant(folder, oo_input(loop, i)))
            return false;
    oo_values captures = oo_captures(folder->arena, loop);
    for (int i = 0; i < captures.count; i++)
        if (!is_constant(folder, captures.items[i]) && !is_walked_shape(captures.items[i], trips))
            return false;
    return true;
}

/* Either no more nodes are left than before, or all of them can then be folded. */
static bool pays_to_unroll(const oo_folder *folder, const oo_node *loop, oo_graph *body, int trips)
{
    body_survey survey = {.foldable = true};
    oo_visit_graphs(body, survey_graph, &survey);
    int64_t scanned = loop->output_count - (loop->input_count - OO_FIRST_CARRIED);
    int64_t unrolled = trips * (survey.nodes + scanned) + (trips > 1 ? scanned : 0);
    if (trips == 0)
        return scanned == 0;
    if (trips > 1 && (int64_t)trips * body->node_count > MAX_UNROLLED_NODES)
        return false;
    if (unrolled <= survey.nodes + 1)
        return true;
    return survey.foldable && unrolled <= MAX_UNROLLED_NODES &&
           !folder->skipped[OO_FOLD_CONSTANT] && reads_only_constants(folder, loop, trips);
}

/* The iterations share the first one's copies of the body's constants. */
static void clone_iteration(oo_cloner *cloner, const oo_graph *body, oo_builder *b, int trip)
{
    if (trip == 0) {
        oo_clone_body(cloner, body, b->graph, b->before);
        return;
    }
    OO_FOR_EACH_NODE (node, body)
        if (node->op != OO_OP_Constant)
            oo_clone_node(cloner, node, b->graph, b->before);
}

static void unroll(oo_builder *b, oo_node *loop, const oo_graph *body, int trips)
{
    int carried = loop->input_count - OO_FIRST_CARRIED;
    oo_cloner cloner = oo_cloner_new(b->scratch);
    oo_value **results = OO_NEW_ARRAY(b->scratch, oo_value *, loop->output_count);
    oo_values *slices = OO_NEW_ARRAY(b->scratch, oo_values, loop->output_count);
    oo_value *const *inputs = body->inputs.items;
    for (int i = 0; i < carried; i++)
        results[i] = oo_input(loop, OO_FIRST_CARRIED + i);
    for (int trip = 0; trip < trips; trip++) {
        oo_clone_bind(&cloner, inputs[0], oo_build_loop_counter(b, inputs[0], OO_INT64, trip));
        oo_clone_bind(&cloner, inputs[1], oo_build_loop_counter(b, inputs[1], OO_BOOL, true));
        for (int i = 0; i < carried; i++)
            oo_clone_bind(&cloner, inputs[OO_FIRST_CARRIED + i], results[i]);
        clone_iteration(&cloner, body, b, trip);
        for (int i = 0; i < loop->output_count; i++) {
            results[i] = oo_clone_lookup(&cloner, graph_output(body, 1 + i));
            OO_PUSH(b->scratch, &slices[i], results[i]);
        }
    }
    for (int i = carried; i < loop->output_count; i++)
        results[i] = oo_build_stack(b, slices[i], 0);
    replace_and_prune(loop, results, b->before);
    oo_builder_commit(b);
}

bool oo_fold_loop(oo_folder *folder, oo_node *node)
{
    int trips = oo_fixed_trips(node);
    if (trips < 0 || trips > MAX_TRIPS)
        return false;
    oo_graph *body = oo_get_graph(node, "body");
    if (!pays_to_unroll(folder, node, body, trips))
        return false;
    oo_builder b = oo_builder_after(node);
    unroll(&b, node, body, trips);
    oo_arena_close(b.scratch);
    return true;
}
