/* The names of the values and sizes of two models that become one. */
#include "base/json.h"
#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/infer/infer.h"
#include "ir/infer/inference.h"
#include "passes/adapters/adapter_record.h"
#include "passes/analysis/named_values.h"
#include "passes/analysis/weights/rewritten_weights.h"
#include "passes/surgery/append/appending.h"
#include "passes/training/graph_ports.h"

/* Values. */

static _Noreturn void refuse_clash(const oo_appending *a, const oo_value *theirs,
                                   const oo_value *ours)
{
    oo_arena *arena = a->run->scratch;
    const char *name = oo_quoted(arena, theirs->name);
    bool is_input = theirs->input && !oo_map_get_pointer(&a->feeds, theirs);
    const char *holder = ours->input ? "an input" : oo_is_port(ours) ? "an output" : "a tensor";
    oo_refuse_training(
        a->run,
        oo_format(arena, "%s has an %s %s, and the model has %s of that name",
                  oo_quoted(arena, a->second->file), is_input ? "input" : "output", name, holder),
        oo_format(arena, "%sset the appended names apart with prefix=, as in prefix=head.",
                  is_input && !*a->prefix
                      ? oo_format(arena, "connect them with %s=%s, or ", name, name)
                      : ""));
}

static void retarget(const oo_appending *a, const oo_map *old_names, oo_info *info)
{
    const oo_value *target = info->target ? oo_map_get_name(old_names, info->target) : NULL;
    if (target && !oo_map_get_pointer(&a->feeds, target))
        info->target = target->name;
    else if (target && info->role == OO_ROLE_PARAMETER)
        info->target = NULL;
    else if (target)
        *info = (oo_info){.type = info->type, .notes = info->notes};
}

/* A checkpoint must still not be bound into a weight that an earlier pass has rewritten. */
static void carry_rewritten(const oo_appending *a, const oo_map *old_names)
{
    oo_arena *arena = a->run->scratch;
    oo_rewritten record = oo_rewritten_in(arena, a->second), kept = {0};
    for (int i = 0; i < record.list.count; i++) {
        oo_rewritten_weight *entry = record.list.items[i];
        const oo_value *weight = oo_map_get_name(old_names, entry->name);
        if (!weight)
            continue;
        entry->name = oo_json_spelling(arena, weight->name);
        OO_PUSH(arena, &kept.list, entry);
    }
    oo_adopt_rewritten(arena, a->run->model, &kept);
}

/* Their records name their matrices. */
static void carry_adapters(const oo_appending *a, oo_adapters adapters)
{
    for (int i = 0; i < adapters.count; i++) {
        oo_adapter *adapter = &adapters.items[i];
        adapter->layer = oo_format(a->run->scratch, "%s%s", a->prefix, adapter->layer);
        oo_record_adapter(adapter);
    }
}

void oo_separate_names(const oo_appending *a)
{
    oo_arena *arena = a->run->scratch;
    oo_graph *first = a->run->model->graph, *second = a->second->graph;
    oo_map old_names = oo_collect_names(arena, second);
    oo_adapters adapters = oo_recorded_adapters(arena, a->second);
    oo_values theirs = oo_nested_values(arena, second);
    oo_map ours = oo_collect_names(arena, first), taken = oo_collect_names(arena, first);
    for (int i = 0; i < theirs.count; i++) {
        oo_value *value = theirs.items[i];
        value->name = oo_format(a->run->ctx->arena, "%s%s", a->prefix, value->name);
        *oo_map_name_slot(&taken, value->name) = value;
    }
    oo_buffer renamed = {.arena = arena};
    for (int i = 0; i < theirs.count; i++) {
        oo_value *value = theirs.items[i];
        oo_value *holder = oo_map_get_name(&ours, value->name);
        if (!holder || (oo_map_get_pointer(&a->feeds, value) && !oo_is_graph_output(value)))
            continue;
        if (oo_is_inner_result(holder) && !oo_is_inner_result(value)) {
            *oo_map_name_slot(&ours, value->name) = NULL;
            holder->name = oo_claim_name(&taken, holder->name, holder);
            continue;
        }
        if (oo_is_port(value))
            refuse_clash(a, value, holder);
        const char *name = oo_claim_name(&taken, value->name, value);
        if (value->initializer && value->initializer->rank > 0 &&
            oo_dtype_is_float(value->initializer->dtype))
            oo_appendf(&renamed, "%s%s to %s", renamed.size ? ", " : "",
                       oo_quoted(arena, value->name), oo_quoted(arena, name));
        value->name = name;
    }
    if (renamed.size)
        oo_report(a->run, "append: renamed weights whose names the model has: %s",
                  oo_buffer_text(&renamed));
    for (int i = 0; i < second->inputs.count; i++)
        retarget(a, &old_names, second->inputs.items[i]->input);
    for (int i = 0; i < second->outputs.count; i++)
        retarget(a, &old_names, &second->outputs.items[i]->info);
    carry_rewritten(a, &old_names);
    carry_adapters(a, adapters);
}

/* Sizes. Runtimes take two of one name for equal when they plan their buffers. */

typedef struct {
    oo_ctx *ctx;
    oo_map ours;   /* the names in the first model, also those inside formulas */
    oo_map taken;  /* those of both */
    oo_map labels; /* from a name in the second model to the size that it becomes */
} labelling;

typedef void declaration_visitor(labelling *all, oo_info *info);

typedef struct {
    labelling *all;
    declaration_visitor *visit;
} declaration_walk;

static void visit_declarations(oo_graph *graph, void *user)
{
    const declaration_walk *walk = user;
    oo_values values = oo_nameable_values(walk->all->ours.arena, graph, (oo_values){0});
    for (int i = 0; i < values.count; i++) {
        if (values.items[i]->input)
            walk->visit(walk->all, values.items[i]->input);
        if (values.items[i]->info)
            walk->visit(walk->all, values.items[i]->info);
    }
    for (int i = 0; i < graph->outputs.count; i++)
        walk->visit(walk->all, &graph->outputs.items[i]->info);
}

static void note_symbols(oo_map *names, const oo_dim *formula)
{
    const oo_dim_parts *parts = formula ? oo_dim_view(formula) : NULL;
    if (parts && parts->kind == OO_DIM_SYMBOL)
        *oo_map_name_slot(names, parts->name) = names;
    if (parts && parts->left) {
        note_symbols(names, parts->left);
        note_symbols(names, parts->right);
    }
}

static const oo_dim *note_size(oo_ctx *ctx, const oo_dim *dim, const void *names)
{
    note_symbols((oo_map *)names, dim);
    note_symbols((oo_map *)names, oo_dim_parse(ctx, oo_dim_text(ctx, dim)));
    return dim;
}

static void note_taken(labelling *all, oo_info *info)
{
    oo_map_dims(all->ctx, info->type, note_size, &all->taken);
}

static void note_ours(labelling *all, oo_info *info)
{
    oo_map_dims(all->ctx, info->type, note_size, &all->ours);
    note_taken(all, info);
}

static const oo_dim *label_of_name(labelling *all, const char *name)
{
    void **label = oo_map_name_slot(&all->labels, name);
    if (!*label)
        *label =
            (void *)oo_dim_symbol(all->ctx, oo_map_get_name(&all->ours, name)
                                                ? oo_claim_name(&all->taken, name, (oo_value *)all)
                                                : name);
    return *label;
}

static const oo_dim *relabelled_formula(labelling *all, const oo_dim *formula)
{
    const oo_dim_parts *parts = oo_dim_view(formula);
    if (!parts->left)
        return parts->kind == OO_DIM_SYMBOL ? label_of_name(all, parts->name) : formula;
    const oo_dim *left = relabelled_formula(all, parts->left);
    return oo_dim_combine(all->ctx, parts->kind, left, relabelled_formula(all, parts->right));
}

static const oo_dim *relabelled_size(oo_ctx *ctx, const oo_dim *dim, const void *user)
{
    labelling *all = (labelling *)user;
    const char *name = oo_dim_text(ctx, dim);
    if (!name)
        return dim;
    const oo_dim *formula = oo_dim_parse(ctx, name);
    if (oo_map_get_name(&all->labels, name) || !formula || !oo_dim_view(formula)->left)
        return label_of_name(all, name);
    const oo_dim *fresh = relabelled_formula(all, formula);
    if (fresh == formula)
        return dim;
    return oo_dim_is_constant(fresh, NULL) ? fresh : oo_dim_symbol(ctx, oo_dim_text(ctx, fresh));
}

static void relabel(labelling *all, oo_info *info)
{
    info->type = oo_map_dims(all->ctx, info->type, relabelled_size, all);
}

/* A name on a connected axis becomes the size that arrives there, unless several different do. */
static void label_connected(const oo_appending *a, labelling *all)
{
    oo_ctx *ctx = all->ctx;
    oo_map doubtful = {.arena = a->run->scratch};
    const oo_values inputs = a->second->graph->inputs;
    for (int i = 0; i < inputs.count; i++) {
        const oo_value *source = oo_map_get_pointer(&a->feeds, inputs.items[i]);
        const oo_type *wanted = inputs.items[i]->input->type;
        const oo_type *given = source ? oo_declarable_type(ctx, oo_described_type(source)) : NULL;
        for (int axis = 0; wanted && given && given->rank == wanted->rank && axis < given->rank;
             axis++) {
            const char *name = oo_dim_text(ctx, wanted->dims[axis]);
            /* Inference gives no name to a placeholder such as "?". */
            if (!name || !given->dims[axis] || !oo_dim_text(ctx, oo_dim_of(inputs.items[i], axis)))
                continue;
            void **label = oo_map_name_slot(&all->labels, name);
            if (*label && *label != given->dims[axis])
                *oo_map_name_slot(&doubtful, name) = all;
            *label = oo_map_get_name(&doubtful, name) ? NULL : (void *)given->dims[axis];
        }
    }
}

void oo_separate_sizes(const oo_appending *a)
{
    oo_arena *arena = a->run->scratch;
    labelling all = {a->run->ctx, {.arena = arena}, {.arena = arena}, {.arena = arena}};
    oo_visit_graphs(a->run->model->graph, visit_declarations, &(declaration_walk){&all, note_ours});
    oo_visit_graphs(a->second->graph, visit_declarations, &(declaration_walk){&all, note_taken});
    label_connected(a, &all);
    oo_visit_graphs(a->second->graph, visit_declarations, &(declaration_walk){&all, relabel});
}
