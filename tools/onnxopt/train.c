/* onnxopt train: trains a model on a data file, and writes the inference model. */
#include "commands.h"
#include "interrupts.h"
#include "report.h"
#include "train_progress.h"

typedef struct {
    int argc;
    char **argv;
} arguments;

static bool on_event(void *display, const onnxopt_fit_status *status)
{
    show_training(display, status);
    return !is_interrupted();
}

static onnxopt_trainer *make_trainer(console *c, const train_options *chosen,
                                     onnxopt_pipeline **pipeline)
{
    for (int i = 0; i < chosen->plugins.count; i++)
        need_success(c, onnxopt_load_plugin(c->context, chosen->plugins.items[i]));
    for (int i = 0; i < chosen->rule_files.count; i++)
        need_success(c, onnxopt_add_rule_file(c->context, chosen->rule_files.items[i]));
    *pipeline = need(c, onnxopt_pipeline_new(c->context, chosen->pipeline));
    if (chosen->export_pipeline)
        need(c, onnxopt_pipeline_new(c->context, chosen->export_pipeline));
    onnxopt_model *model = need(c, onnxopt_load(c->context, chosen->input));
    hold_first_interrupt();
    return need(c, onnxopt_trainer_new(model, *pipeline));
}

static void train(console *c, void *argument)
{
    const arguments *words = argument;
    c->help_command = "onnxopt train --help";
    train_options chosen = parse_train_options(c, words->argc, words->argv);
    if (chosen.help) {
        print_train_help(c->out);
        return;
    }
    c->quiet = chosen.quiet;
    onnxopt_pipeline *pipeline = NULL;
    onnxopt_trainer *trainer = make_trainer(c, &chosen, &pipeline);
    configure_trainer(c, &chosen, trainer);
    onnxopt_fit *fit = need(c, onnxopt_fit_new(trainer, chosen.data));
    configure_fit(c, &chosen, fit);
    options summarized = {.input = chosen.input, .output = "training step", .quiet = chosen.quiet};
    print_report(c, &(report){.chosen = &summarized, .pipeline = pipeline});

    training_display display = {.c = c, .chosen = &chosen};
    onnxopt_fit_on_event(fit, on_event, &display);
    const onnxopt_fit_status *result = need(c, onnxopt_fit_run(fit));
    show_training_result(&display, result);
}

int command_train(int argc, char **argv)
{
    console c = {.out = stdout, .err = stderr};
    return console_run(&c, train, &(arguments){argc, argv});
}
