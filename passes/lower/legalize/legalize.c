/* Rewrites until only supported operators are left, in whichever opset that can be done. */
#include "ir/graph/edit.h"
#include "ir/infer/infer.h"
#include "ir/target/target.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/lower/decompose/channel_blocks.h"
#include "passes/lower/decompose/decompose.h"
#include "passes/lower/decompose/lowered_imports.h"
#include "passes/lower/decompose/unblocking.h"
#include "passes/lower/inline.h"
#include "passes/lower/legalize/full_state.h"
#include "passes/lower/legalize/legalizer.h"
#include "passes/manager/operator_options.h"
#include "passes/manager/session.h"

#include <inttypes.h>

extern const oo_pass oo_pass_canonicalize, oo_pass_dce, oo_pass_fold;

typedef struct {
    const oo_run *run;
    bool has_legacy_node, has_blocked_node;
} survey;

static void find_unreachable_nodes(oo_graph *graph, void *user)
{
    survey *s = user;
    OO_FOR_EACH_NODE (node, graph) {
        bool is_legacy = !node->op && node->schema;
        if ((is_legacy || oo_is_blocked_operator(node)) &&
            oo_why_illegal(s->run, s->run->scratch, node))
            *(is_legacy ? &s->has_legacy_node : &s->has_blocked_node) = true;
    }
}

/* No rule reaches into functions, old opsets or blocked layouts. */
static void prepare(oo_run *run)
{
    oo_model *model = run->model;
    if (model->functions.count) {
        oo_function_set keep = oo_function_set_new(run->scratch);
        oo_inline_functions(run, &keep);
        oo_infer_model(model);
    }
    survey s = {.run = run};
    oo_visit_graphs(model->graph, find_unreachable_nodes, &s);
    if (s.has_legacy_node)
        oo_leave_legacy_opset(run);
    if (s.has_blocked_node)
        oo_unblock_channels(run, 0);
}

static void keep_defaults_apart(oo_run *run)
{
    oo_model *model = run->model;
    if (!model->has_signature || !oo_target_has(run->ctx, OO_QUIRK_defaults_cannot_be_fed))
        return;
    model->keeps_defaults_apart = true;
    if (!oo_give_state_full_shapes(run->scratch, model))
        return;
    oo_run_and_infer(run, &oo_pass_fold);
    oo_run_and_infer(run, &oo_pass_canonicalize);
    oo_run_and_infer(run, &oo_pass_dce);
}

static void suit_importer(oo_run *run)
{
    if (oo_target_has(run->ctx, OO_QUIRK_scan_outputs_cannot_be_read))
        oo_separate_scan_outputs(run);
    if (oo_target_has(run->ctx, OO_QUIRK_sizes_are_symbols))
        oo_suit_symbolic_sizes(run);
    if (oo_target_has(run->ctx, OO_QUIRK_nodes_are_named_after_values))
        oo_name_nodes_apart(run);
}

static void lower_ir_version(oo_run *run)
{
    oo_model *model = run->model;
    const oo_target *target = run->ctx->target;
    if (model->ir_version <= target->newest_ir_version)
        return;
    int64_t oldest = oo_oldest_ir_version(model);
    if (oldest > target->newest_ir_version)
        oo_fail(run->ctx, OO_ERROR_PASS,
                "the model needs IR version %" PRId64 ", and %s stops at %" PRId64, oldest,
                target->name, target->newest_ir_version);
    model->ir_version = target->newest_ir_version;
    model->edits++;
}

static void legalize(oo_run *run)
{
    oo_check_operator_names(run, "ops");
    oo_opsets lowered_imports = oo_imports_of_lowered_domains(run->scratch, run->model);
    prepare(run);
    keep_defaults_apart(run);
    oo_report_leftovers(run, oo_lower_in_best_opset(run));
    suit_importer(run);
    oo_drop_unused_imports(run->model, lowered_imports);
    lower_ir_version(run);
}

const oo_pass oo_pass_legalize = {
    .name = "legalize",
    .summary = "rewrite until only supported operators are left",
    .details =
        "It searches the target's rules, the decompositions and other opsets for the cheapest "
        "way into the supported set. If there is none, it fails and lists all that remains; "
        "--dry-run gives that answer without writing. With --target, it ends every pipeline.",
    .options =
        (const oo_option[]){
            {.name = "ops",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .summary = "a supported operator (default: the target's)"},
            {.name = "partial",
             .kind = OO_OPTION_BOOL,
             .summary = "leave what cannot be lowered, and list it in the summary"},
            {.name = "lossy", .kind = OO_OPTION_BOOL, .summary = "use rules marked lossy too"},
            {0},
        },
    .run = legalize,
    .weights = OO_REWRITES_WEIGHTS,
};
