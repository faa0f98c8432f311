/* Computes now what would be the same in every run. */
#include "passes/simplify/fold/fold.h"

#include "ir/graph/edit.h"
#include "ir/infer/infer.h"

const char *const oo_fold_rule_names[OO_FOLD_RULE_COUNT + 1] = {
    [OO_FOLD_CONSTANT] = "fold_constant",
    [OO_FOLD_SHAPE] = "fold_shape",
    [OO_FOLD_IF] = "fold_if",
    [OO_FOLD_LOOP] = "fold_loop",
    [OO_FOLD_SEQUENCE] = "fold_sequence",
    [OO_FOLD_SPLIT_SEQUENCE] = "fold_split_sequence",
    [OO_FOLD_OPTIONAL] = "fold_optional",
};

static const struct {
    oo_fold_rule rule;
    bool (*apply)(oo_folder *folder, oo_node *node);
} restructurings[] = {
    {OO_FOLD_IF, oo_fold_if},
    {OO_FOLD_LOOP, oo_fold_loop},
    {OO_FOLD_SEQUENCE, oo_fold_sequence},
    {OO_FOLD_SPLIT_SEQUENCE, oo_fold_split_sequence},
    {OO_FOLD_OPTIONAL, oo_fold_optional},
};

oo_builder oo_builder_after(oo_node *node)
{
    oo_builder b = oo_builder_new(oo_arena_open(oo_node_ctx(node)), node->graph, node->next);
    b.notes = node->notes;
    return b;
}

static bool restructure(oo_folder *folder, oo_node *node)
{
    for (int i = 0; i < OO_COUNT(restructurings); i++) {
        oo_fold_rule rule = restructurings[i].rule;
        if (!folder->skipped[rule] && restructurings[i].apply(folder, node)) {
            oo_count_rule(folder->run, oo_fold_rule_names[rule]);
            return true;
        }
    }
    return false;
}

/* Inference keeps step, so that one sweep follows a chain of any length. */
static void sweep_graph(oo_folder *folder, oo_graph *graph)
{
    OO_FOR_EACH_NODE (node, graph) {
        if (node->stale)
            oo_infer_node(node);
        if (oo_node_is_dead(node) || restructure(folder, node))
            continue;
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            sweep_graph(folder, subgraph);
        oo_fold_values(folder, node);
    }
}

static void fold(oo_run *run)
{
    oo_model *model = run->model;
    oo_folder folder = {.run = run,
                        .pool = {.values = {.arena = run->scratch}},
                        .part_counts = {.arena = run->scratch}};
    for (int i = 0; i < OO_FOLD_RULE_COUNT; i++)
        folder.skipped[i] = oo_is_skipped(run, oo_fold_rule_names[i]);
    uint64_t edits;
    do {
        oo_infer_model(model);
        edits = model->edits;
        folder.arena = oo_arena_open(run->ctx);
        folder.stored_bytes = oo_stored_bytes(model->graph);
        folder.candidate_of_node = (oo_map){.arena = folder.arena};
        folder.candidates.count = 0;
        sweep_graph(&folder, model->graph);
        oo_spend_budget(&folder);
        oo_arena_close(folder.arena);
    } while (model->edits != edits);
}

static const oo_option options[] = {
    {.name = "skip", .kind = OO_OPTION_NAME, .summary = "a rule to leave out", .repeats = true},
    {0},
};

const oo_pass oo_pass_fold = {
    .name = "fold",
    .summary = "compute what is constant",
    .details =
        "Folds constant operators, known shapes, constant If, short Loops, sequences of known "
        "length and optionals. The model grows by at most 64 KiB plus 1% of its weights; "
        "tied weights stay tied, and quantised or half-precision weights stay so.",
    .options = options,
    .run = fold,
    .weights = OO_REWRITES_WEIGHTS,
    .rules = oo_fold_rule_names,
};
