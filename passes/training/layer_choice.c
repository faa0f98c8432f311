#include "passes/training/layer_choice.h"

#include "base/strings.h"
#include "passes/analysis/parameters.h"
#include "passes/training/normalization_layer.h"

#include <string.h>

typedef struct {
    const oo_run *run;
    oo_nodes nodes;
    oo_map full_paths; /* from a module's path in the names of nodes to that in those of weights */
    /* Each node's own name, and then its others; and the layer that each stands for. */
    oo_names names;
    OO_VEC(int) owners;
} layer_names;

/* NULL if the path has one part. */
static const char *parent_of(oo_arena *arena, const char *path)
{
    const char *last = oo_last_word(path);
    return last == path ? NULL : oo_format(arena, "%.*s", (int)(last - 1 - path), path);
}

/* The TorchScript exporter numbers namesakes and further calls: features_1 after features. */
static bool ends_alike(const char *scope, const char *path)
{
    const char *called = oo_last_word(scope), *own = oo_last_word(path);
    size_t size = strlen(own);
    return strncmp(called, own, size) == 0 &&
           (!called[size] ||
            (called[size] == '_' && !called[size + 1 + strspn(called + size + 1, "0123456789")]));
}

static const char *weight_name(const oo_value *value)
{
    bool is_weight =
        value && (oo_stored_tensor(value) ||
                  (value->input && value->input->role && value->input->role != OO_ROLE_USER_INPUT));
    return is_weight ? value->name : NULL;
}

/* That exporter's names of nodes lack the modules that were not called themselves, as `backbone` in
 * self.backbone.features(x). A Dropout has no weights to tell them, but its neighbours do. */
static void learn_paths(layer_names *known, const oo_node *node)
{
    oo_arena *arena = known->run->scratch;
    for (int i = 0; i < node->input_count; i++) {
        const char *weight = weight_name(oo_input(node, i));
        const char *path = weight ? parent_of(arena, weight) : NULL;
        const char *scope = path ? oo_layer_of(arena, node) : NULL;
        while (scope && path && ends_alike(scope, path)) {
            *oo_map_name_slot(&known->full_paths, scope) = oo_strdup(arena, path);
            scope = parent_of(arena, scope);
            path = parent_of(arena, path);
        }
    }
}

static const char *full_path(const layer_names *known, const char *scope)
{
    oo_arena *arena = known->run->scratch;
    for (const char *outer = scope; outer; outer = parent_of(arena, outer)) {
        const char *path = oo_map_get_name(&known->full_paths, outer);
        if (path)
            return oo_format(arena, "%s%s", path, scope + strlen(outer));
    }
    return scope;
}

static void collect_nodes(oo_graph *graph, void *argument)
{
    layer_names *known = argument;
    OO_FOR_EACH_NODE (node, graph) {
        learn_paths(known, node);
        if (node->op == OO_OP_Dropout || node->op == OO_OP_BatchNormalization ||
            oo_notes_get(node->notes, OO_RUNNING_MEAN_KEY))
            OO_PUSH(known->run->scratch, &known->nodes, node);
    }
}

static void add_name(layer_names *known, int layer, const char *name)
{
    OO_PUSH(known->run->scratch, &known->names, name);
    OO_PUSH(known->run->scratch, &known->owners, layer);
}

/* A layer also answers to each module that holds it. */
static void add_path(layer_names *known, int layer, const char *path)
{
    for (; path && *path; path = parent_of(known->run->scratch, path))
        add_name(known, layer, path);
}

static void add_other_names(layer_names *known, int layer, const oo_node *node)
{
    oo_arena *arena = known->run->scratch;
    const char *scope = oo_layer_of(arena, node);
    if (scope) { /* the last part lets backbone.* match what backbone itself calls */
        const char *type = node->op == OO_OP_Dropout ? "Dropout" : "BatchNormalization";
        add_path(known, layer, oo_format(arena, "%s.%s", full_path(known, scope), type));
    }
    for (int i = OO_BN_SCALE; node->op == OO_OP_BatchNormalization && i <= OO_BN_VARIANCE; i++)
        add_path(known, layer, weight_name(oo_input(node, i)));
    add_path(known, layer, oo_notes_get(node->notes, OO_RUNNING_MEAN_KEY));
    add_path(known, layer, oo_notes_get(node->notes, OO_RUNNING_VARIANCE_KEY));
    if (oo_result(node, 0)) /* many files name no nodes */
        add_name(known, layer, oo_result(node, 0)->name);
}

/* Nodes that update the same statistics are one layer, which has the index of the first. */
static layer_names list_names(const oo_run *run)
{
    layer_names known = {.run = run, .full_paths = {.arena = run->scratch}};
    oo_visit_graphs(run->model->graph, collect_nodes, &known);
    oo_map by_mean = {.arena = run->scratch};
    for (int i = 0; i < known.nodes.count; i++) {
        const char *mean = oo_notes_get(known.nodes.items[i]->notes, OO_RUNNING_MEAN_KEY);
        oo_node **first = &known.nodes.items[i];
        if (mean && *mean) {
            void **slot = oo_map_name_slot(&by_mean, mean);
            first = (oo_node **)(*slot = *slot ? *slot : (void *)first);
        }
        add_name(&known, (int)(first - known.nodes.items), known.nodes.items[i]->name);
    }
    for (int i = 0; i < known.nodes.count; i++)
        add_other_names(&known, known.owners.items[i], known.nodes.items[i]);
    return known;
}

static bool *select_layers(const layer_names *known, const char *key)
{
    const oo_run *run = known->run;
    bool *named = OO_NEW_ARRAY(run->scratch, bool, known->names.count);
    for (int i = 0; oo_argument_at(run, key, i); i++) {
        const oo_argument *argument = oo_argument_at(run, key, i);
        oo_select(run, argument, "Dropout or BatchNormalization", known->names.items,
                  argument->is_integer ? known->nodes.count : known->names.count, named);
    }
    bool *layers = OO_NEW_ARRAY(run->scratch, bool, known->nodes.count);
    for (int i = 0; i < known->names.count; i++)
        layers[known->owners.items[i]] |= named[i];
    return layers;
}

oo_map oo_layers_left_alone(const oo_run *run)
{
    oo_map left = {.arena = run->scratch};
    bool starts_from_all = !oo_argument_at(run, "on", 0);
    if (starts_from_all && !oo_argument_at(run, "keep", 0))
        return left;
    layer_names known = list_names(run);
    const bool *on = select_layers(&known, "on");
    const bool *kept = select_layers(&known, "keep");
    for (int i = 0; i < known.nodes.count; i++) {
        int layer = known.owners.items[i];
        if (kept[layer] || !(starts_from_all || on[layer]))
            *oo_map_pointer_slot(&left, known.nodes.items[i]) = known.nodes.items[i];
    }
    return left;
}
