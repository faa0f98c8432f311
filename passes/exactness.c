#include "passes/exactness.h"

#include "ir/infer.h"
#include "patterns/rule.h"

static void set_exact_dims(oo_model *model, bool exact)
{
    if (model->exact_dims == exact)
        return;
    model->exact_dims = exact;
    oo_invalidate_inference(model);
    oo_infer_model(model);
}

void oo_run_with_exactness(oo_run *run, void (*body)(oo_run *run, unsigned allowed))
{
    bool exact = oo_option_bool(run, "exact", false);
    bool before = run->model->exact_dims;
    set_exact_dims(run->model, before || exact);
    body(run, exact ? 0 : OO_RULE_ROUNDING | OO_RULE_NONZERO);
    set_exact_dims(run->model, before);
}
