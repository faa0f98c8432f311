/* Moves each connected group of chosen nodes into a local function. */
#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/target/target.h"
#include "passes/lower/outline/convex_groups.h"
#include "passes/lower/outline/group_function.h"
#include "passes/lower/outline/outline_choice.h"
#include "passes/manager/operator_options.h"

#include <inttypes.h>
#include <stdlib.h>

#define DEFAULT_DOMAIN "outlined"

enum {
    IR_WITH_FUNCTIONS = 8,
    MOST_SIZES_REPORTED = 8
};

typedef struct {
    oo_run *run;
    const char *domain;
    oo_outline_choice choice;
    oo_node_groups groups;
    int nodes_left; /* Constant aside */
    oo_map taken_names;
    int next_number;
} outliner;

static void check_options(oo_run *run, const char *domain)
{
    if (!oo_argument_at(run, "ops", 0) && !run->ctx->target->is_chosen)
        oo_raise(run->ctx, (oo_diagnostic){
                               .status = OO_ERROR_USAGE,
                               .message = "outline needs to be told which operators to move",
                               .hint = "name them, as in outline(ops=Conv,ops=Relu), or choose a "
                                       "target with --target",
                           });
    if (oo_is_default_domain(domain) || oo_glob_matches("ai.onnx.*", domain))
        oo_raise(run->ctx,
                 (oo_diagnostic){
                     .status = OO_ERROR_USAGE,
                     .message = oo_format(run->scratch,
                                          "outline: the domain %s belongs to the ONNX standard",
                                          oo_quoted(run->scratch, domain)),
                     .hint = "choose one of your own, as in domain=com.acme",
                 });
    oo_check_operator_names(run, "ops");
}

/* Groups. */

static bool is_outlined_already(const outliner *o, oo_nodes group)
{
    return group.count == 1 && oo_same_text(group.items[0]->domain, o->domain) &&
           oo_callee(group.items[0]);
}

static void find_groups(outliner *o, const oo_graph *graph)
{
    oo_node_groups found = {0};
    oo_find_convex_groups(o->run->scratch, graph, o->choice.is_chosen, &found);
    for (int i = 0; i < found.count; i++) {
        if (is_outlined_already(o, found.items[i]))
            o->nodes_left++;
        else
            OO_PUSH(o->run->scratch, &o->groups, found.items[i]);
    }
    OO_FOR_EACH_NODE (node, graph) {
        if (o->choice.is_chosen[node->id])
            continue;
        o->nodes_left += node->op != OO_OP_Constant;
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            find_groups(o, subgraph);
    }
}

/* Functions. */

static void take_name(outliner *o, const char *name)
{
    if (name)
        *oo_map_name_slot(&o->taken_names, name) = o;
}

/* A function must not give a meaning to a custom operator, nor its call take a node's name. */
static void take_names_of_nodes(oo_graph *graph, void *argument)
{
    outliner *o = argument;
    OO_FOR_EACH_NODE (node, graph) {
        take_name(o, node->name);
        if (oo_same_text(node->domain, o->domain))
            take_name(o, node->op_type);
    }
}

static oo_function *new_function(outliner *o)
{
    oo_ctx *ctx = o->run->ctx;
    const char *name = NULL;
    do
        name = oo_format(ctx->arena, "group_%d", o->next_number++);
    while (oo_map_get_name(&o->taken_names, name) || oo_find_operator(ctx, o->domain, name));
    return oo_add_function(o->run->model, o->domain, name, NULL);
}

static void make_room_for_functions(outliner *o)
{
    oo_model *model = o->run->model;
    const oo_target *target = model->ctx->target;
    if (target->newest_ir_version < IR_WITH_FUNCTIONS)
        oo_fail(model->ctx, OO_ERROR_PASS,
                "outline: functions need IR version %d, and %s stops at %" PRId64,
                IR_WITH_FUNCTIONS, target->name, target->newest_ir_version);
    oo_raise_ir_version(model, IR_WITH_FUNCTIONS);
    if (!oo_opset_version(&model->opsets, o->domain))
        oo_set_opset(model->ctx, &model->opsets, o->domain, 1);
    oo_assign_names(model); /* so that a value has one name inside and outside */
    oo_visit_model(model, take_names_of_nodes, o);
    for (int i = 0; i < model->functions.count; i++)
        if (oo_same_text(model->functions.items[i]->domain, o->domain))
            take_name(o, model->functions.items[i]->name);
}

/* The summary. */

static int larger_first(const void *a, const void *b)
{
    return ((const oo_nodes *)b)->count - ((const oo_nodes *)a)->count;
}

static void report(outliner *o)
{
    oo_nodes *groups = o->groups.items;
    int count = o->groups.count, moved = 0;
    qsort(groups, (size_t)count, sizeof *groups, larger_first);
    oo_buffer sizes = {.arena = o->run->scratch};
    for (int i = 0; i < count; i++) {
        moved += groups[i].count;
        if (i < MOST_SIZES_REPORTED)
            oo_appendf(&sizes, "%s%d", i ? ", " : "", groups[i].count);
    }
    oo_report(o->run, "outline: moved %d of %d nodes into %d %s %s%s", moved, moved + o->nodes_left,
              count, count == 1 ? "function, of size" : "functions, of sizes",
              oo_buffer_text(&sizes), count > MOST_SIZES_REPORTED ? ", ..." : "");
}

static void outline(oo_run *run)
{
    const char *domain = oo_strdup(run->ctx->arena, oo_option_text(run, "domain", DEFAULT_DOMAIN));
    check_options(run, domain);
    outliner o = {.run = run,
                  .domain = domain,
                  .choice = oo_choose_for_outline(run),
                  .taken_names.arena = run->scratch};
    find_groups(&o, run->model->graph);
    if (!o.groups.count) {
        oo_report(run, "outline: there is no node to move");
        return;
    }
    make_room_for_functions(&o);
    for (int i = 0; i < o.groups.count; i++)
        oo_move_into_function(o.groups.items[i], o.choice.is_copied, new_function(&o));
    oo_sort_graph(run->model->graph);
    report(&o);
}

const oo_pass oo_pass_outline = {
    .name = "outline",
    .summary = "move connected groups of chosen operators into local functions",
    .details =
        "Groups grow until joining two of them would make a cycle. Weights stay in the graph "
        "and become inputs; small constants such as shapes and axes are copied inside. "
        "`inline` undoes it.",
    .options =
        (const oo_option[]){
            {.name = "ops",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .summary = "an operator to move (default: what the target supports)"},
            {.name = "domain",
             .kind = OO_OPTION_TEXT,
             .summary = "the functions' domain (default: " DEFAULT_DOMAIN ")"},
            {0},
        },
    .run = outline,
    .yields_name = true,
};
