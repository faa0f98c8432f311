/* Folds adapters into the weights that can hold them, and makes constants of the others. */
#include "ir/graph/edit.h"
#include "passes/adapters/branch_removal.h"
#include "passes/adapters/merged_matrix.h"
#include "passes/analysis/interface.h"

/* False if the graph cannot do without them. */
static bool merge(oo_run *run, oo_adapters adapters)
{
    oo_value *weight = adapters.items[0].weight;
    oo_require_data(run, weight);
    for (int i = 0; i < adapters.count; i++) {
        oo_require_data(run, adapters.items[i].a);
        oo_require_data(run, adapters.items[i].b);
    }
    const oo_tensor *merged = oo_merged_matrix(run->ctx, adapters);
    if (!oo_remove_branches(run->scratch, adapters))
        return false;
    oo_set_initializer(weight, merged);
    return true;
}

static void merge_lora(oo_run *run)
{
    oo_require_forward_graph(run);
    oo_adapters all = oo_recorded_adapters(run->scratch, run->model);
    if (!all.count) {
        oo_report(run, "merge-lora: the model has no adapters");
        return;
    }
    oo_map by_weight = {.arena = run->scratch};
    OO_VEC(oo_adapters *) groups = {0};
    for (int i = 0; i < all.count; i++) {
        oo_value *matrices[] = {all.items[i].a, all.items[i].b};
        for (int k = 0; k < OO_COUNT(matrices); k++)
            if (matrices[k]->input && matrices[k]->initializer)
                oo_conceal_input(matrices[k]);
        if (!all.items[i].weight)
            continue;
        void **slot = oo_map_pointer_slot(&by_weight, all.items[i].weight);
        if (!*slot)
            OO_PUSH(run->scratch, &groups, *slot = OO_NEW(run->scratch, oo_adapters));
        OO_PUSH(run->scratch, (oo_adapters *)*slot, all.items[i]);
    }
    int merged = 0;
    for (int i = 0; i < groups.count; i++)
        merged += merge(run, *groups.items[i]) ? groups.items[i]->count : 0;
    oo_forget_adapters(run->model, all);
    oo_drop_idle_signature(run->model);
    oo_report(run, "merge-lora: %d merged into their weights, %d kept as constants", merged,
              all.count - merged);
}

const oo_pass oo_pass_merge_lora = {
    .name = "merge-lora",
    .summary = "fold adapters into their weights",
    .details = "A float weight takes its adapters in, and their nodes go. Beside a weight that is\n"
               "quantised, computed or shared with another reader, they stay as constants. Either\n"
               "way the model's own weights are its parameters again.",
    .run = merge_lora,
};
