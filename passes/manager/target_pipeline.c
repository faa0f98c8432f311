/* The step that a chosen target adds to every pipeline. */
#include "ir/target/target.h"
#include "passes/manager/pipeline.h"

extern const oo_pass oo_pass_legalize, oo_pass_outline;

/* An `outline` that goes by the target hands only part of the model to it. */
static bool shares_model(const oo_step *outline)
{
    oo_run run = {.arguments = outline->arguments.items,
                  .argument_count = outline->arguments.count};
    return !oo_argument_at(&run, "ops", 0);
}

const oo_pipeline *oo_pipeline_for_target(oo_session *session, const oo_pipeline *pipeline)
{
    oo_arena *arena = session->ctx->arena;
    const oo_step *steps = pipeline->steps.items;
    int end = pipeline->steps.count;
    bool is_partial = false;
    for (; end && steps[end - 1].pass == &oo_pass_outline; end--)
        is_partial |= shares_model(&steps[end - 1]);
    if (!session->ctx->target->is_chosen || (end && steps[end - 1].pass == &oo_pass_legalize))
        return pipeline;
    oo_step legalize = {.pass = &oo_pass_legalize};
    if (is_partial)
        OO_PUSH(arena, &legalize.arguments,
                (oo_argument){.key = "partial", .text = "true", .integer = 1, .item_count = -1});
    oo_pipeline *whole = OO_NEW(arena, oo_pipeline);
    for (int i = 0; i <= pipeline->steps.count; i++)
        OO_PUSH(arena, &whole->steps, i == end ? legalize : steps[i - (i > end)]);
    return whole;
}
