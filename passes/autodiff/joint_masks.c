#include "passes/autodiff/joint_masks.h"

#include "base/strings.h"
#include "passes/analysis/weights/folded_masks.h"

void oo_refuse_doubtful_zeros(const oo_run *run, const oo_weight_survey *survey, const bool *chosen)
{
    oo_arena *arena = run->scratch;
    oo_values doubtful = oo_find_doubtful_zeros(arena, survey), refused = {0};
    for (int i = 0; i < doubtful.count; i++)
        if (chosen[doubtful.items[i]->id] && !oo_option_names(run, "wrt", doubtful.items[i]->name))
            OO_PUSH(arena, &refused, doubtful.items[i]);
    if (!refused.count)
        return;
    const char *name = oo_quoted(arena, refused.items[0]->name);
    const char *others =
        refused.count > 1 ? oo_format(arena, " and %d more", refused.count - 1) : "";
    const char *remedy = "run joint before simplify";
    if (oo_has_made_up_name(refused.items[0]))
        remedy = survey->module.is_listed ? "export with optimize=False"
                                          : "export with do_constant_folding=False";
    oo_raise(run->ctx,
             (oo_diagnostic){
                 .status = OO_ERROR_PASS,
                 .message =
                     oo_format(arena, "joint: a mask may have been folded into %s%s", name, others),
                 .why = "the file does not say whether its exact zeros are hidden elements, which "
                        "must stay zero, or values to train",
                 .hint = oo_format(arena,
                                   "%s; or to train the zeros, give such weights' names or a glob "
                                   "for them, as in joint(wrt=@parameters,wrt=%s)",
                                   remedy, name),
             });
}
