#include "runtime/check/stages.h"

#include <string.h>

#include "io/files/path.h"
#include "io/io.h"
#include "ir/infer/infer.h"

/* Trained adapters come from a file, or leave the model for one. */
static bool moves_adapters(const oo_step *step)
{
    const oo_run run = {.arguments = step->arguments.items,
                        .argument_count = step->arguments.count};
    const char *file = oo_option_text(&run, "file", NULL);
    return file && (strcmp(step->pass->name, "lora") == 0 ||
                    (strcmp(step->pass->name, "save-adapter") == 0 &&
                     oo_path_ends_with(file, ".onnx_adapter")));
}

oo_effect oo_effect_of(const oo_step *step)
{
    static const struct {
        const char *pass;
        oo_effect effect;
    } effects[] = {
        {"bind-weights", OO_CHANGES_RESULTS}, {"extract", OO_CHANGES_INTERFACE},
        {"joint", OO_CHANGES_INTERFACE},      {"loss", OO_CHANGES_INTERFACE},
        {"mode", OO_CHANGES_RESULTS},         {"mutate", OO_CHANGES_INTERFACE},
        {"optimizer", OO_CHANGES_INTERFACE},  {"partition", OO_CHANGES_INTERFACE},
        {"set-shapes", OO_CHANGES_INTERFACE}, {"strip-weights", OO_CHANGES_INTERFACE},
        {"append", OO_ADDS_TO_INTERFACE},     {"head", OO_ADDS_TO_INTERFACE},
    };
    if (step->pass && moves_adapters(step))
        return OO_CHANGES_RESULTS;
    for (int i = 0; step->pass && i < OO_COUNT(effects); i++)
        if (strcmp(step->pass->name, effects[i].pass) == 0)
            return effects[i].effect;
    oo_effect most = OO_KEEPS_ALL;
    for (int i = 0; !step->pass && i < step->repeated->steps.count; i++) {
        oo_effect inner = oo_effect_of(&step->repeated->steps.items[i]);
        most = inner > most ? inner : most;
    }
    return most;
}

bool oo_is_joint_step(const oo_bench *bench, int step)
{
    const oo_pipeline *pipeline = bench->pipeline;
    const oo_pass *pass = step < pipeline->steps.count ? pipeline->steps.items[step].pass : NULL;
    return pass && strcmp(pass->name, "joint") == 0;
}

void oo_advance(const oo_bench *bench, oo_model *model, int from, int to)
{
    if (from < to) {
        oo_pipeline part = {{bench->pipeline->steps.items + from, to - from, to - from}};
        oo_run_pipeline(bench->session, &part, model);
    }
    oo_infer_model(model);
}

oo_model *oo_load_stage(const oo_bench *bench, int stage)
{
    const oo_check *check = bench->check;
    oo_model *model = check->copy.data ? oo_load_memory(bench->ctx, check->copy.data,
                                                        check->copy.size, check->path, NULL)
                                       : oo_load_file(bench->ctx, check->path);
    oo_advance(bench, model, 0, stage);
    return model;
}

const char *oo_on_inputs(const oo_bench *bench, const oo_trial *trial, const char *why)
{
    return why && trial && trial->at_edge
               ? oo_format(bench->arena, "with %s: %s", trial->at_edge, why)
               : why;
}

void oo_give_up_trial(oo_bench *bench, oo_trial *trial, const char *why)
{
    trial->given_up = true;
    oo_arena *arena = bench->ctx->arena;
    OO_PUSH(arena, &bench->check->omissions, oo_format(arena, "with %s: %s", trial->at_edge, why));
}

void oo_fail_unrunnable(const oo_bench *bench, int stage, const char *why)
{
    bool given = bench->check->given.count;
    oo_raise(bench->ctx,
             (oo_diagnostic){
                 .status = OO_ERROR_PASS,
                 .message = oo_format(bench->arena, "cannot check: onnxruntime does not run %s%s",
                                      stage ? "the model between two passes" : "the input model",
                                      given ? " on the given inputs" : ""),
                 .why = why,
                 .hint = given ? NULL : "if it needs particular inputs, use --check-inputs FILE",
             });
}
