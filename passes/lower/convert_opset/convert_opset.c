/* convert-opset: a model for a runtime that wants another opset. */
#include "ir/build/branches_and_loops.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/lower/convert_opset/steps.h"
#include "passes/manager/pipeline.h"

#include <inttypes.h>

/* A runtime that stops at an opset refuses the IR versions that came later. */
static void lower_ir_version(oo_run *run, int64_t opset)
{
    oo_model *model = run->model;
    int64_t oldest = oo_oldest_ir_version(model);
    if (oldest < model->ir_version) {
        model->ir_version = oldest;
        model->edits++;
    }
    if (model->ir_version > oo_ir_version_for_opset(opset))
        oo_report(run, "the model needs IR version %" PRId64 ", which is newer than its opset%s",
                  model->ir_version, model->functions.count ? "; inline may help" : "");
}

typedef struct {
    int64_t to;
    bool found;
} container_search;

static bool is_late_container(const oo_formal *formal, const oo_value *value)
{
    return value && (oo_is_sequence(value) || oo_is_optional(value)) &&
           !(formal && oo_formal_allows(formal, value->type));
}

/* Only `fold` can take a sequence or an optional apart, for that needs all of its readers. */
static void find_late_containers(oo_graph *graph, void *user)
{
    container_search *search = user;
    OO_FOR_EACH_NODE (node, graph) {
        if (!oo_is_standard_node(node) || node->schema->since <= search->to)
            continue;
        const oo_schema *older = oo_schema_at(node->schema->op, search->to);
        for (int i = 0; i < node->output_count; i++)
            search->found |=
                is_late_container(older ? oo_schema_output(older, i) : NULL, node->outputs[i]);
    }
}

static void convert_opset(oo_run *run)
{
    int64_t from = oo_graph_opset(run->model->graph);
    int64_t to = oo_option_int(run, "to", 0);
    if (to < OO_OLDEST_TARGET_OPSET || to > OO_NEWEST_OPSET)
        oo_fail(run->ctx, OO_ERROR_USAGE, "convert-opset: to= must be from %d to %d",
                OO_OLDEST_TARGET_OPSET, OO_NEWEST_OPSET);
    if (from > OO_NEWEST_OPSET)
        oo_fail(run->ctx, OO_ERROR_PASS,
                "cannot convert from opset %" PRId64
                ": this onnxopt knows what changed up to opset %d",
                from, OO_NEWEST_OPSET);
    if (oo_conversion_needs_inlining(run->model, to)) {
        oo_run_part(run, oo_require_pass(run->session, "inline"), NULL, 0);
        oo_report(run, "inlined the functions, whose conversion depends on their callers");
    }
    container_search containers = {.to = to};
    oo_visit_model(run->model, find_late_containers, &containers);
    if (containers.found) {
        oo_run_part(run, oo_require_pass(run->session, "fold"), NULL, 0);
        oo_report(run, "folded the model, since the opset lacks its sequences or optionals");
    }
    oo_convert_opset_on_request(run, to);
    if (to <= from)
        lower_ir_version(run, to);
}

const oo_pass oo_pass_convert_opset = {
    .name = "convert-opset",
    .summary = "move to another opset, up or down",
    .details =
        "Operators whose meaning changed keep the meaning they had. What the new opset lacks is "
        "decomposed, and a node that cannot be expressed is an error that names it.",
    .options =
        (const oo_option[]){
            {.name = "to",
             .kind = OO_OPTION_INT,
             .summary = "the opset, 7 or later",
             .required = true},
            {0},
        },
    .run = convert_opset,
    .weights = OO_REWRITES_WEIGHTS,
};
