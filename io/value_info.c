#include "io/value_info.h"

#include <stdlib.h>

typedef struct {
    oo_arena *arena;
    oo_values from_file, added;
    int last_order;
    bool out_of_order;
} collection;

static void collect(collection *found, oo_value *value)
{
    if (!value || !value->info)
        return;
    int order = value->info->order;
    oo_values *list = order ? &found->from_file : &found->added;
    OO_PUSH(found->arena, list, value);
    if (order) {
        found->out_of_order |= order < found->last_order;
        found->last_order = order;
    }
}

static int compare_places(const void *left, const void *right)
{
    const oo_value *a = *(oo_value *const *)left;
    const oo_value *b = *(oo_value *const *)right;
    if (a->info->order != b->info->order)
        return a->info->order < b->info->order ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

oo_values oo_declared_values(oo_arena *arena, const oo_graph *graph)
{
    collection found = {.arena = arena};
    for (int i = 0; i < graph->inputs.count; i++)
        collect(&found, graph->inputs.items[i]);
    OO_FOR_EACH_INITIALIZER (value, graph)
        if (!value->input)
            collect(&found, value);
    OO_FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            collect(&found, node->outputs[i]);

    oo_values all = found.from_file;
    if (!all.count)
        return found.added;
    if (found.out_of_order)
        qsort((void *)all.items, (size_t)all.count, sizeof *all.items, compare_places);
    for (int i = 0; i < found.added.count; i++)
        OO_PUSH(arena, &all, found.added.items[i]);
    return all;
}
