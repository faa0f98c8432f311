/* Rewrites until only supported operators are left, in whichever opset that can be done. */
#include "ir/graph/edit.h"
#include "ir/target/target.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/lower/decompose/lowered_imports.h"
#include "passes/lower/legalize/full_state.h"
#include "passes/lower/legalize/legalizer.h"
#include "passes/manager/operator_options.h"
#include "passes/manager/session.h"

#include <inttypes.h>

extern const oo_pass oo_pass_canonicalize, oo_pass_dce, oo_pass_fold;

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
    if (oo_target_has(run->ctx, OO_QUIRK_scan_confuses_equal_states))
        oo_separate_scan_states(run);
    if (oo_target_has(run->ctx, OO_QUIRK_scan_outputs_cannot_be_read))
        oo_separate_scan_outputs(run);
    if (oo_target_has(run->ctx, OO_QUIRK_sizes_are_symbols))
        oo_suit_symbolic_sizes(run);
    if (oo_target_has(run->ctx, OO_QUIRK_types_must_be_declared))
        oo_declare_all_types(run);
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
    oo_expose_to_rules(run);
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
            {.name = "lossy",
             .kind = OO_OPTION_BOOL,
             .summary = "use lossy rules, and 16-bit steps, too"},
            {0},
        },
    .run = legalize,
    .yields_name = true,
    .weights = OO_REWRITES_WEIGHTS,
};
