/* The opsets and functions of two models that become one. */
#include "base/strings.h"
#include "ir/graph/clone.h"
#include "ir/infer/infer.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/lower/inline.h"
#include "passes/manager/session.h"
#include "passes/surgery/append/appending.h"
#include "passes/training/graph_ports.h"

#include <inttypes.h>

static void raise_default_opset(oo_run *run, int64_t to)
{
    oo_model *model = run->model;
    oo_infer_model(model);
    if (oo_conversion_needs_inlining(model, to))
        oo_run_part(run, oo_require_pass(run->session, "inline"), NULL, 0);
    oo_raise_opset(run, to);
}

static void align_default_opsets(const oo_appending *a)
{
    oo_run *run = a->run;
    int64_t ours = oo_graph_opset(run->model->graph), theirs = oo_graph_opset(a->second->graph);
    if (!ours || !theirs || ours == theirs)
        return;
    if (ours > OO_NEWEST_OPSET || theirs > OO_NEWEST_OPSET)
        oo_refuse_training(run,
                           oo_format(run->scratch,
                                     "the model has opset %" PRId64 " and %s has %" PRId64
                                     ", and onnxopt knows what changed only up to opset %d",
                                     ours, oo_quoted(run->scratch, a->second->file), theirs,
                                     OO_NEWEST_OPSET),
                           "export both in one opset");
    if (ours < theirs) {
        raise_default_opset(run, theirs);
        oo_warn(run->ctx, "append raised the opset from %" PRId64 " to %" PRId64 ", which %s has",
                ours, theirs, oo_quoted(run->scratch, a->second->file));
        return;
    }
    /* Whoever watches this session's passes expects to see the first model. */
    oo_run other = *run;
    other.model = a->second;
    other.session = oo_session_new(run->ctx);
    const char *file = run->ctx->file;
    run->ctx->file = a->second->file;
    raise_default_opset(&other, ours);
    run->ctx->file = file;
    oo_report(run, "append: converted %s from opset %" PRId64 " to %" PRId64,
              oo_quoted(run->scratch, a->second->file), theirs, ours);
}

typedef struct {
    const oo_appending *a;
    oo_opset wanted;
} import_change;

static void require_same_meaning(oo_graph *graph, void *user)
{
    const import_change *change = user;
    const oo_run *run = change->a->run;
    oo_opset wanted = change->wanted;
    int64_t own = oo_opset_version(oo_graph_opsets(graph), wanted.domain);
    OO_FOR_EACH_NODE (node, graph)
        if (oo_same_text(node->domain, wanted.domain) &&
            oo_may_differ_in(node, own, wanted.version))
            oo_refuse_training(run,
                               oo_format(run->scratch,
                                         "the two models import the domain %s at versions %" PRId64
                                         " and %" PRId64 ", in which %s may differ",
                                         oo_quoted(run->scratch, wanted.domain), own,
                                         wanted.version, oo_quoted(run->scratch, node->op_type)),
                               "export both with one version of that domain");
}

static void import_in_model(const oo_appending *a, oo_model *model, oo_opset wanted)
{
    oo_visit_model(model, require_same_meaning, &(import_change){a, wanted});
    oo_set_opset(model->ctx, &model->opsets, wanted.domain, wanted.version);
    for (int i = 0; i < model->functions.count; i++)
        if (oo_opset_version(&model->functions.items[i]->opsets, wanted.domain))
            oo_set_opset(model->ctx, &model->functions.items[i]->opsets, wanted.domain,
                         wanted.version);
}

void oo_align_versions(const oo_appending *a)
{
    oo_model *first = a->run->model, *second = a->second;
    /* From IR 4 on, an initializer need not be an input. */
    oo_raise_ir_version(first, 4);
    oo_raise_ir_version(second, 4);
    align_default_opsets(a);
    oo_raise_ir_version(first, second->ir_version);
    for (int i = 0; i < second->opsets.count; i++) {
        const char *domain = second->opsets.items[i].domain;
        int64_t ours = oo_opset_version(&first->opsets, domain);
        int64_t theirs = oo_opset_version(&second->opsets, domain);
        if (!ours)
            oo_set_opset(first->ctx, &first->opsets, domain, theirs);
        else if (ours < theirs)
            import_in_model(a, first, (oo_opset){domain, theirs});
        else if (theirs < ours)
            import_in_model(a, second, (oo_opset){domain, ours});
    }
}

/* The functions still have their old names, so each call finds its own. */
static void rename_calls(oo_graph *graph, void *new_names)
{
    OO_FOR_EACH_NODE (node, graph)
        if (oo_callee(node))
            node->op_type = oo_map_get_pointer(new_names, oo_callee(node));
}

static const char *free_function_name(const oo_appending *a, const oo_function *function)
{
    const oo_model *first = a->run->model;
    const char *name = function->name;
    for (int suffix = 1;
         oo_find_function(first, function->domain, name, function->overload) ||
         (suffix > 1 && oo_find_function(a->second, function->domain, name, function->overload));
         suffix++)
        name = oo_format(first->ctx->arena, "%s_%d", function->name, suffix);
    if (name != function->name)
        oo_report(a->run, "append: the function %s is now %s, as the model has one of that name",
                  oo_quoted(a->run->scratch, function->name), oo_quoted(a->run->scratch, name));
    return name;
}

void oo_append_functions(const oo_appending *a)
{
    oo_model *second = a->second;
    oo_ctx *ctx = second->ctx;
    oo_function *const *functions = second->functions.items;
    oo_map new_names = {.arena = a->run->scratch};
    for (int i = 0; i < second->functions.count; i++)
        *oo_map_pointer_slot(&new_names, functions[i]) =
            (void *)free_function_name(a, functions[i]);
    oo_visit_graphs(second->graph, rename_calls, &new_names);
    for (int i = 0; i < second->functions.count; i++)
        oo_visit_function(functions[i], rename_calls, &new_names);
    for (int i = 0; i < second->functions.count; i++) {
        oo_function renamed = *functions[i];
        renamed.name = oo_map_get_pointer(&new_names, functions[i]);
        const oo_function *backward = oo_backward_function(second, functions[i]);
        if (backward) {
            oo_function named = {.domain = backward->domain,
                                 .name = oo_map_get_pointer(&new_names, backward)};
            renamed.notes = oo_notes_with(ctx, renamed.notes, OO_BACKWARD_KEY,
                                          oo_function_name(ctx->arena, &named));
        }
        oo_clone_function(&renamed, a->run->model);
    }
}
