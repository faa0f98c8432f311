#include "runtime/train/own_passes.h"

#include "ir/graph/edit.h"
#include "ir/infer/infer.h"

typedef struct {
    oo_ctx *ctx;
    void (*on_warning)(void *user, const oo_diagnostic *warning);
} silence;

static void end_silence(void *argument)
{
    const silence *quiet = argument;
    quiet->ctx->on_warning = quiet->on_warning;
}

void oo_run_own(oo_session *session, oo_model *model, const oo_pass *pass,
                const oo_argument *arguments, int count)
{
    oo_ctx *ctx = model->ctx;
    silence quiet = {ctx, ctx->on_warning};
    oo_cleanup cleanup;
    oo_defer(ctx, &cleanup, end_silence, &quiet);
    ctx->on_warning = NULL;
    oo_run_part(&(oo_run){.ctx = ctx, .model = model, .session = session}, pass, arguments, count);
    oo_infer_model(model);
    oo_reconcile_declarations(model);
    oo_cleanup_run(ctx, &cleanup);
}

void oo_cut_to(oo_session *session, oo_model *model, oo_names outputs, const oo_map *kept)
{
    oo_arena *scratch = oo_arena_open(model->ctx);
    oo_argument *arguments = OO_NEW_ARRAY(scratch, oo_argument, outputs.count);
    for (int i = 0; i < outputs.count; i++)
        arguments[i] = (oo_argument){
            .key = "output", .text = outputs.items[i], .quoted = true, .item_count = -1};
    oo_values pinned = {0};
    for (int i = 0; kept && i < model->graph->inputs.count; i++) {
        oo_value *input = model->graph->inputs.items[i];
        if (!input->pinned && oo_map_get_name(kept, input->name)) {
            input->pinned = true;
            OO_PUSH(scratch, &pinned, input);
        }
    }
    oo_run_own(session, model, oo_require_pass(session, "extract"), arguments, outputs.count);
    for (int i = 0; i < pinned.count; i++)
        pinned.items[i]->pinned = false;
    oo_arena_close(scratch);
}

void oo_cut_for_inference(oo_session *session, oo_model *model, oo_names outputs,
                          const oo_map *kept)
{
    /* `mode` knows the update of running statistics by its outputs, so those go last. */
    oo_arena *scratch = oo_arena_open(model->ctx);
    oo_names forward = {0};
    for (int i = 0; i < outputs.count; i++)
        OO_PUSH(scratch, &forward, outputs.items[i]);
    for (int i = 0; i < model->graph->outputs.count; i++) {
        const oo_output *output = model->graph->outputs.items[i];
        if (output->info.role == OO_ROLE_BUFFER_MUTATION)
            OO_PUSH(scratch, &forward, output->use.value->name);
    }
    oo_cut_to(session, model, forward, kept);
    oo_run_own(session, model, oo_require_pass(session, "mode"),
               &(oo_argument){.key = "train", .text = "false", .item_count = -1}, 1);
    oo_cut_to(session, model, outputs, kept);
    oo_arena_close(scratch);
}
