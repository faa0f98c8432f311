#include "runtime/onnxruntime/runtime_target.h"

#include "targets/description.h"

static const oo_target *runtime_target(oo_ctx *ctx)
{
    return ctx->target->is_chosen ? oo_default_target(oo_ruleset_new(ctx)) : ctx->target;
}

const oo_target *oo_with_runtime_quirks(oo_ctx *ctx)
{
    const oo_target *runtime = runtime_target(ctx);
    oo_target *both = oo_memdup(ctx->arena, ctx->target, sizeof *both);
    for (int quirk = 0; quirk < OO_QUIRK_COUNT; quirk++)
        both->quirks[quirk] |= runtime->quirks[quirk];
    return both;
}

static void resume(void *argument)
{
    const oo_target_pause *pause = argument;
    pause->ctx->target = pause->chosen;
}

void oo_pause_target(oo_ctx *ctx, oo_target_pause *pause)
{
    *pause = (oo_target_pause){.ctx = ctx, .chosen = ctx->target};
    oo_defer(ctx, &pause->cleanup, resume, pause);
    ctx->target = runtime_target(ctx);
}
