#include "runtime/onnxruntime/runtime_target.h"

#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/infer/infer.h"
#include "passes/manager/pipeline.h"
#include "passes/manager/rule_groups.h"
#include "passes/training/batch_statistics.h"
#include "passes/training/normalization_layer.h"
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
    pause->ctx->on_warning = pause->on_warning;
}

void oo_pause_target(oo_ctx *ctx, oo_target_pause *pause)
{
    *pause = (oo_target_pause){.ctx = ctx, .chosen = ctx->target, .on_warning = ctx->on_warning};
    oo_defer(ctx, &pause->cleanup, resume, pause);
    ctx->target = runtime_target(ctx);
    ctx->on_warning = NULL;
}

/* Callers find inputs and outputs by the original's names. */
static oo_model *named_copy(oo_model *model)
{
    oo_assign_names(model);
    oo_model *copy = oo_clone_model(model);
    oo_infer_model(copy);
    return copy;
}

static void collect_statistics(oo_graph *graph, void *found)
{
    OO_FOR_EACH_NODE (node, graph)
        for (int i = OO_BN_NEW_MEAN; node->op == OO_OP_BatchNormalization && i < node->output_count;
             i++)
            if (node->outputs[i])
                OO_PUSH(oo_graph_ctx(graph)->arena, (oo_values *)found, node->outputs[i]);
}

static oo_values new_statistics(oo_model *model)
{
    oo_values found = {0};
    oo_visit_graphs(model->graph, collect_statistics, &found);
    return found;
}

oo_model *oo_with_protected_statistics(oo_model *model)
{
    if (!new_statistics(model).count)
        return model;
    oo_ctx *ctx = model->ctx;
    oo_model *copy = named_copy(model);
    oo_target_pause pause;
    oo_pause_target(ctx, &pause);
    oo_values statistics = new_statistics(copy);
    for (int i = 0; i < statistics.count; i++)
        oo_protect_statistic(ctx->arena, statistics.items[i]);
    oo_cleanup_run(ctx, &pause.cleanup);
    return copy;
}

oo_model *oo_lowered_for_runtime(oo_model *model)
{
    oo_ctx *ctx = model->ctx;
    oo_model *copy = named_copy(model);
    oo_target_pause pause;
    oo_pause_target(ctx, &pause);
    oo_session *session = oo_session_new(ctx);
    oo_target *target = oo_read_target(oo_session_rules(session), "onnxruntime");
    target->is_chosen = true;
    ctx->target = target;
    oo_run_pipeline(session, oo_parse_pipeline(session, "legalize(partial=true)"), copy);
    oo_cleanup_run(ctx, &pause.cleanup);
    return copy;
}
