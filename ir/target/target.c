#include "ir/target/target.h"

#define NAME(name) #name,
#define TUNING_NAME(name, plain) #name,
#define PLAIN_VALUE(name, plain) (plain),

const char *const oo_quirk_names[OO_QUIRK_COUNT] = {OO_QUIRKS(NAME)};
const char *const oo_tuning_names[OO_TUNING_COUNT] = {OO_TUNINGS(TUNING_NAME)};
const char *const oo_occasion_names[OO_OCCASION_COUNT] = {OO_OCCASIONS(NAME)};

const oo_target oo_plain_target = {
    .last_opset = INT64_MAX, .newest_ir_version = INT64_MAX, .tunings = {OO_TUNINGS(PLAIN_VALUE)}};

static const oo_target *target_of(const oo_ctx *ctx)
{
    return ctx->target ? ctx->target : &oo_plain_target;
}

bool oo_support_takes_dtype(const oo_support *entry, oo_dtype dtype)
{
    return entry->dtypes >> ((unsigned)dtype < OO_DTYPE_COUNT ? dtype : OO_UNDEFINED) & 1;
}

bool oo_support_takes_opset(const oo_support *entry, int64_t opset)
{
    return opset >= entry->first_opset && opset <= entry->last_opset;
}

static bool any_holds(const oo_support *entry, oo_dtype dtype, int64_t opset, bool with_patterns)
{
    for (; entry; entry = entry->alternative)
        if (oo_support_takes_dtype(entry, dtype) && oo_support_takes_opset(entry, opset) &&
            (with_patterns || !entry->pattern))
            return true;
    return false;
}

bool oo_target_prefers(const oo_ctx *ctx, oo_op op, oo_dtype dtype, int64_t opset)
{
    const oo_support *preferences = target_of(ctx)->standard[op].preferences;
    return !preferences || any_holds(preferences, dtype, opset, true);
}

bool oo_target_supports(const oo_ctx *ctx, oo_op op, oo_dtype dtype, int64_t opset)
{
    const oo_target *target = target_of(ctx);
    const oo_operator_support *own = &target->standard[op];
    return oo_target_prefers(ctx, op, dtype, opset) &&
           (!target->lists_operators || any_holds(own->ways, dtype, opset, true)) &&
           !any_holds(own->gaps, dtype, opset, false);
}

bool oo_target_has(const oo_ctx *ctx, oo_quirk quirk)
{
    return target_of(ctx)->quirks[quirk];
}

int64_t oo_target_tuning(const oo_ctx *ctx, oo_tuning tuning)
{
    return target_of(ctx)->tunings[tuning];
}

const char *oo_target_advice(const oo_ctx *ctx, oo_occasion occasion)
{
    return target_of(ctx)->advice[occasion];
}
