#include "ir/graph/edit.h"
#include "ir/graph/verify.h"

typedef struct {
    oo_node *node;
    oo_values captures;
    int next; /* counts through the inputs, then the captures */
} visit;

typedef struct {
    oo_arena *scratch;
    uint32_t open, done; /* this sort's marks */
    OO_VEC(visit) stack;
} sorter;

static void enter(sorter *sort, oo_node *node)
{
    node->sort_mark = sort->open;
    OO_PUSH(sort->scratch, &sort->stack, (visit){node, oo_captures(sort->scratch, node), 0});
}

/* Moves whatever `root` needs, and is still to come, in front of it. */
static void place(sorter *sort, oo_node *root)
{
    enter(sort, root);
    while (sort->stack.count) {
        visit *top = &sort->stack.items[sort->stack.count - 1];
        oo_node *node = top->node;
        if (top->next == node->input_count + top->captures.count) {
            node->sort_mark = sort->done;
            if (node != root)
                oo_node_insert(root->graph, node, root);
            sort->stack.count--;
            continue;
        }
        int at = top->next++;
        const oo_value *needed = at < node->input_count
                                     ? oo_input(node, at)
                                     : top->captures.items[at - node->input_count];
        oo_node *producer = needed ? needed->producer : NULL;
        if (!producer || producer->graph != root->graph || producer->sort_mark == sort->done)
            continue;
        if (producer->sort_mark == sort->open)
            oo_fail_at(producer, OO_ERROR_MODEL,
                       "it is part of a cycle: it depends on its own output");
        enter(sort, producer);
    }
}

void oo_sort_graph(oo_graph *graph)
{
    uint32_t epoch = graph->model->sort_epoch += 2;
    sorter sort = {.scratch = oo_arena_open(oo_graph_ctx(graph)), .open = epoch, .done = epoch + 1};
    OO_FOR_EACH_NODE (node, graph)
        place(&sort, node);
    oo_arena_close(sort.scratch);
    if (!graph->may_nest)
        return;
    OO_FOR_EACH_NODE (node, graph)
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            oo_sort_graph(subgraph);
}
