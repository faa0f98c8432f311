#include "passes/autodiff/gradients/loop_reads.h"

#include "ir/build/branches_and_loops.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "passes/autodiff/cotangent.h"
#include "passes/autodiff/gradients/loop_history.h"
#include "passes/manager/rule_groups.h"

static bool reads_rows(const oo_node *copy)
{
    int64_t axis = oo_get_int(copy, "axis", 0);
    const oo_value *data = oo_input(copy, 0);
    return copy->op == OO_OP_Gather && data->graph != copy->graph && oo_carries_gradient(data) &&
           oo_normalize_axis(&axis, oo_rank(data)) &&
           oo_keeps_shape(oo_input(copy, 1), copy->graph);
}

static oo_value *cut_result(oo_replay *replay, oo_value *original, oo_value *copy)
{
    oo_value *result = oo_value_new(copy->graph, NULL);
    result->type = copy->type;
    OO_FOR_EACH_USE (use, copy)
        oo_redirect_use(use, result);
    oo_clone_bind(&replay->cloner, original, result);
    oo_tape_stand_in(replay->tape, result, original);
    return result;
}

oo_reads oo_cut_reads(oo_replay *replay, const oo_map *watched)
{
    oo_reads reads = {0};
    OO_FOR_EACH_NODE (node, replay->forward) {
        oo_value *original = oo_result(node, 0);
        if (!original || (node->op != OO_OP_Gather && node->op != OO_OP_SequenceAt &&
                          node->op != OO_OP_SequenceLength))
            continue;
        oo_value *copy = oo_clone_lookup(&replay->cloner, original);
        const oo_value *source = oo_input(copy->producer, 0);
        oo_read read = {.node = copy->producer};
        bool is_watched = node->op != OO_OP_SequenceLength && oo_map_get_pointer(watched, source);
        if (node->op != OO_OP_Gather && source->graph == copy->graph && oo_input(node, 0)->input)
            read.result = oo_replay_stand_in(replay, original, original->type);
        else if (is_watched && (node->op == OO_OP_SequenceAt || reads_rows(read.node)))
            read = (oo_read){read.node, cut_result(replay, original, copy), true, 0};
        if (read.result && is_watched) {
            oo_tape_watch(replay->tape, read.result);
            OO_PUSH(replay->b->scratch, &reads, read);
        }
    }
    return reads;
}

typedef struct {
    oo_replay *replay;
    const oo_map *watched;
    const oo_value *counter;
    const oo_dim *trips;
    oo_node *holder; /* the node of the body that is being searched */
    oo_reads *reads;
} nested_search;

static bool reads_current_row(const nested_search *search, const oo_node *node)
{
    return node->op == OO_OP_Gather && oo_input(node, 1) == search->counter && oo_result(node, 0) &&
           oo_input(node, 0)->graph != search->holder->graph &&
           oo_map_get_pointer(search->watched, oo_input(node, 0)) && reads_rows(node) &&
           oo_dim_at_most(oo_node_ctx(node), search->trips,
                          oo_dim_of(oo_input(node, 0), oo_get_int(node, "axis", 0)));
}

static void hoist_reads(oo_graph *graph, void *argument)
{
    nested_search *search = argument;
    oo_graph *body = search->holder->graph;
    for (oo_node *node = graph->first, *next = NULL; node; node = next) {
        next = node->next;
        if (!reads_current_row(search, node))
            continue;
        oo_value *result = oo_value_new(body, NULL);
        result->type = node->outputs[0]->type;
        oo_replace_value(node->outputs[0], result);
        oo_node_insert(body, node, search->holder);
        oo_tape_watch(search->replay->tape, result);
        oo_tape_stand_in(search->replay->tape, result, oo_input(node, 0));
        OO_PUSH(search->replay->b->scratch, search->reads, (oo_read){node, result, true, 0});
    }
}

void oo_cut_nested_reads(oo_replay *replay, const oo_map *watched, const oo_value *counter,
                         oo_reads *reads)
{
    const oo_value *count = oo_input(replay->step->node, 0);
    if (!count || !count->contents || oo_static_count(count) != 1)
        return;
    nested_search search = {replay, watched, counter, count->contents[0], NULL, reads};
    OO_FOR_EACH_NODE (node, replay->b->graph) {
        search.holder = node;
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            oo_visit_graphs(subgraph, hoist_reads, &search);
    }
}

oo_value *oo_add_item_reads(oo_replay *replay, oo_reads reads, const oo_value *sequence,
                            oo_value *gradient)
{
    for (int i = 0; oo_is_sequence(sequence) && i < reads.count; i++) {
        const oo_node *node = reads.items[i].node;
        oo_value *item = oo_tape_gradient(replay->tape, reads.items[i].result);
        if (item && oo_input(node, 0) == sequence)
            gradient = oo_build_item_sum(replay->b, gradient, oo_input(node, 1), item);
    }
    return gradient;
}

void oo_restore_reads(oo_reads reads)
{
    for (int i = 0; i < reads.count; i++)
        if (reads.items[i].recomputed)
            OO_FOR_EACH_USE (use, reads.items[i].result)
                oo_redirect_use(use, reads.items[i].node->outputs[0]);
}

/* All the iterations' reads are one Gather, and this is the gradient of that. */
static oo_value *scatter(oo_builder *b, oo_tape *tape, const oo_node *gather, oo_value *indices,
                         oo_value *rows)
{
    oo_value *data = oo_input(gather, 0);
    int64_t axis = oo_get_int(gather, "axis", 0);
    (void)oo_normalize_axis(&axis, oo_rank(data));
    int rank = oo_rank(data) + oo_rank(oo_input(gather, 1));
    int64_t *perm = OO_NEW_ARRAY(b->scratch, int64_t, rank);
    for (int i = 0; i < rank; i++)
        perm[i] = i == axis ? 0 : i + (i < axis);
    oo_value *incoming = oo_build_transpose(b, rows, (oo_ints){perm, rank});
    oo_value *operands[] = {data, indices};
    oo_value *outgoing[2];
    oo_backward step = {
        .b = b,
        .node = oo_build_node(b, OO_OP_Gather, OO_ATTRS(oo_attr_int("axis", axis)), operands, 2, 1),
        .incoming = &incoming,
        .operands = operands,
        .wanted = (const bool[]){true, false},
        .outgoing = outgoing,
        .operand_count = 2,
        .output_count = 1,
        .tape = tape,
    };
    oo_assume_shape(incoming, step.node->outputs[0]);
    const oo_rule_list *rules =
        oo_rules_for(oo_rules_of(oo_tape_owner(tape), "grad"), OO_OP_Gather);
    for (int i = 0; i < rules->count; i++)
        if (oo_try_gradient(rules->items[i], &step))
            return outgoing[0] ? outgoing[0] : oo_build_zero_gradient(b, data);
    b->failure = step.why_not ? step.why_not : "a Gather in its body has no gradient";
    return data;
}

oo_value *oo_scatter_rows(oo_backward *step, const oo_node *gather, oo_value *indices,
                          oo_value *rows, oo_value *trips)
{
    oo_builder *b = step->b;
    if (!trips)
        return scatter(b, step->tape, gather, indices, rows);
    /* Without an iteration, runtimes make up the shapes of the stacks. */
    oo_choice choice = oo_if_begin(b);
    oo_build_output(&choice.yes, scatter(&choice.yes, step->tape, gather, indices, rows));
    oo_build_output(&choice.no, oo_build_zero_gradient(&choice.no, oo_input(gather, 0)));
    return oo_if_end(&choice, OO_EMIT(b, Greater, trips, oo_build_int(b, 0)))->outputs[0];
}
