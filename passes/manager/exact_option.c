#include "passes/manager/exact_option.h"

#include "ir/infer/sizes.h"
#include "patterns/rule.h"

unsigned oo_allowed_rules(const oo_run *run)
{
    return (oo_option_bool(run, "exact", false) ? 0 : OO_RULE_ROUNDING) |
           (oo_assumes(run->model, OO_ASSUME_NONZERO, NULL) ? OO_RULE_NONZERO : 0);
}
