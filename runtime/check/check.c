/* The pipeline is cut at each pass that is meant to change the interface or the results, and the
 * two ends of each piece are compared. */
#include "runtime/check/check.h"

#include <string.h>
#include <sys/stat.h>

#include "base/strings.h"
#include "io/files/transaction.h"
#include "io/io.h"
#include "io/weights/npz.h"
#include "runtime/check/finite_differences.h"
#include "runtime/check/stages.h"

oo_check *oo_check_begin(oo_model *model, const char *path, const char *inputs,
                         oo_tolerance tolerance)
{
    oo_ctx *ctx = model->ctx;
    bool has_file = path && strcmp(path, "-") != 0;
    oo_check *check = OO_NEW(ctx->arena, oo_check);
    *check = (oo_check){.tolerance = tolerance,
                        .path = has_file ? path : ctx->file,
                        .findings.index.arena = ctx->arena};
    check->runtime = oo_runtime_open(ctx, "--check", OO_ORT_CHECKING_VERSION);
    if (inputs)
        check->given = oo_is_safetensors(ctx, inputs) ? oo_read_safetensors(ctx, inputs)
                                                      : oo_read_npz(ctx, inputs);
    if (inputs && !check->given.count)
        oo_raise(ctx, (oo_diagnostic){.status = OO_ERROR_MODEL,
                                      .file = inputs,
                                      .message = "it holds no arrays"});
    struct stat status;
    if (!has_file || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        check->copy = oo_save_memory(ctx->arena, model);
    return check;
}

static void check_given_names(const oo_bench *bench, const oo_model *input, const oo_model *result)
{
    OO_VEC(const char *) names = {0};
    oo_map known = {.arena = bench->arena};
    const oo_graph *graphs[] = {input->graph, result->graph};
    for (int g = 0; g < OO_COUNT(graphs); g++) {
        for (int i = 0; i < graphs[g]->inputs.count; i++) {
            oo_value *value = graphs[g]->inputs.items[i];
            void **slot = value->name ? oo_map_name_slot(&known, value->name) : NULL;
            if (slot && !*slot) {
                *slot = value;
                OO_PUSH(bench->arena, &names, value->name);
            }
        }
    }
    for (int i = 0; i < bench->check->given.count; i++) {
        const char *name = bench->check->given.items[i].name;
        if (oo_map_get_name(&known, name))
            continue;
        const char *nearest = oo_nearest(bench->arena, name, names.items, names.count);
        oo_raise(
            bench->ctx,
            (oo_diagnostic){
                .status = OO_ERROR_PASS,
                .message = oo_format(bench->arena, "--check-inputs gives %s, which is no input",
                                     oo_quoted(bench->arena, name)),
                .hint = nearest ? oo_format(bench->arena, "did you mean %s?", nearest) : NULL,
            });
    }
}

static int end_of_piece(const oo_pipeline *pipeline, int from)
{
    int to = from;
    while (to < pipeline->steps.count && oo_effect_of(&pipeline->steps.items[to]) == OO_KEEPS_ALL)
        to++;
    return to == from && to < pipeline->steps.count ? to + 1 : to;
}

static void check_pieces(oo_bench *bench, oo_model *result)
{
    const oo_pipeline *pipeline = bench->pipeline;
    const oo_model *input = oo_load_stage(bench, 0);
    check_given_names(bench, input, result);
    int from = 0;
    do {
        int to = end_of_piece(pipeline, from);
        oo_check_results(bench, from, to,
                         to == pipeline->steps.count ? result : oo_load_stage(bench, to));
        bench->check->trial_count = bench->trials.count;
        if (from == 0 && oo_is_joint(input))
            oo_check_gradients(bench, 0);
        if (oo_is_joint_step(bench, from))
            oo_check_gradients(bench, to);
        from = to;
    } while (from < pipeline->steps.count);
}

static void note_stand_ins(oo_ctx *ctx, oo_check *check)
{
    const oo_missing_operators *missing = oo_runtime_missing(check->runtime);
    for (int i = 0; i < missing->count; i++)
        OO_PUSH(ctx->arena, &check->omissions,
                oo_format(ctx->arena, "against a kernel: %s, which ran as its decomposition",
                          oo_operator_label(ctx->arena, missing->items[i])));
    if (oo_runtime_lowered_nodes(check->runtime))
        OO_PUSH(ctx->arena, &check->omissions,
                "against a kernel: the nodes that onnxruntime lacks in their types, which were "
                "lowered for it");
    if (oo_runtime_forbade_rounding(check->runtime))
        OO_PUSH(ctx->arena, &check->omissions,
                "with the rounding that accuracy_level allows: the kernels ran without it");
}

/* The passes run again, and must not warn, count, report or write twice. */
typedef struct {
    oo_session *session;
    oo_session before;
    void (*on_warning)(void *user, const oo_diagnostic *warning);
} silence;

static void end_silence(void *argument)
{
    silence *quiet = argument;
    oo_session *session = quiet->session;
    quiet->before.rules = session->rules;
    quiet->before.loaded_rule_groups = session->loaded_rule_groups;
    *session = quiet->before;
    session->ctx->on_warning = quiet->on_warning;
    oo_transaction_set_replay(session->ctx->transaction, false);
}

void oo_check_finish(oo_check *check, oo_session *session, const oo_pipeline *pipeline,
                     oo_model *result)
{
    oo_ctx *ctx = session->ctx;
    silence quiet = {session, *session, ctx->on_warning};
    oo_cleanup cleanup;
    oo_defer(ctx, &cleanup, end_silence, &quiet);
    ctx->on_warning = NULL;
    oo_transaction_set_replay(ctx->transaction, true);
    *session = (oo_session){.ctx = ctx,
                            .passes = quiet.before.passes,
                            .rules = quiet.before.rules,
                            .loaded_rule_groups = quiet.before.loaded_rule_groups,
                            .tally.rule_count_index.arena = ctx->arena};

    oo_bench bench = {
        .ctx = ctx, .session = session, .pipeline = pipeline, .check = check, .result = result};
    bench.arena = oo_arena_open(ctx);
    check_pieces(&bench, result);
    note_stand_ins(ctx, check);
    oo_arena_close(bench.arena);
    oo_cleanup_run(ctx, &cleanup);
}

void oo_describe_check(oo_json *json, const oo_check *check)
{
    oo_json_value *list = oo_json_add_array(json, json->root, "check");
    for (int i = 0; i < check->findings.list.count; i++) {
        const oo_check_finding *finding = check->findings.list.items[i];
        oo_json_value *entry = oo_json_add_object(json, list, NULL);
        oo_json_add_string(json, entry, "output", finding->output);
        oo_json_add_string(json, entry, "against", finding->against);
        oo_json_add_bool(json, entry, "compared", finding->error >= 0);
        oo_json_add_string(json, entry, "text", finding->text);
        if (finding->difference)
            oo_difference_to_json(json, entry, finding->difference);
        else
            oo_json_add_bool(json, entry, "passes", finding->passes);
    }
    if (!check->omissions.count)
        return;
    oo_json_value *omissions = oo_json_add_array(json, json->root, "not_checked");
    for (int i = 0; i < check->omissions.count; i++)
        oo_json_add_string(json, omissions, NULL, check->omissions.items[i]);
}
