#include "ir/target/target.h"

#define NAME(name) #name,
#define TUNING_NAME(name, plain) #name,
#define PLAIN_VALUE(name, plain) (plain),

const char *const oo_quirk_names[OO_QUIRK_COUNT] = {OO_QUIRKS(NAME)};
const char *const oo_tuning_names[OO_TUNING_COUNT] = {OO_TUNINGS(TUNING_NAME)};
const char *const oo_occasion_names[OO_OCCASION_COUNT] = {OO_OCCASIONS(NAME)};

const oo_target oo_plain_target = {.tunings = {OO_TUNINGS(PLAIN_VALUE)}};

static const oo_target *target_of(const oo_ctx *ctx)
{
    return ctx->target ? ctx->target : &oo_plain_target;
}

bool oo_target_supports(const oo_ctx *ctx, oo_op op, oo_dtype dtype, int64_t opset)
{
    const oo_support *first = target_of(ctx)->supports[op];
    uint32_t bit = UINT32_C(1) << ((unsigned)dtype < OO_DTYPE_COUNT ? dtype : OO_UNDEFINED);
    for (const oo_support *way = first; way; way = way->alternative)
        if ((way->dtypes & bit) && opset >= way->first_opset && opset <= way->last_opset)
            return true;
    return !first;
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
