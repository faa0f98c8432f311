/* onnxopt train: trains a model on a data file, and writes the inference model. */
#include "commands.h"
#include "interrupts.h"
#include "train_progress.h"

#include <string.h>

enum {
    LONGEST_NOTE = 160
};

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
    if (chosen->target)
        need_success(c, onnxopt_set_target(c->context, chosen->target));
    for (int i = 0; i < chosen->rule_files.count; i++)
        need_success(c, onnxopt_add_rule_file(c->context, chosen->rule_files.items[i]));
    *pipeline = need(c, onnxopt_pipeline_new(c->context, chosen->pipeline));
    if (chosen->export_pipeline)
        need(c, onnxopt_pipeline_new(c->context, chosen->export_pipeline));
    onnxopt_model *model = need(c, onnxopt_load(c->context, chosen->input));
    hold_first_interrupt();
    return need(c, onnxopt_trainer_new(model, *pipeline));
}

/* A long list of names is cut short, so that it does not push the rest off the screen. */
static void print_notes(console *c, const char *input, const onnxopt_report *run)
{
    clear_progress(c);
    fprintf(c->err, "%s -> training step\n", printable(c, input));
    for (size_t i = 0; i < run->note_count; i++) {
        const char *note = printable(c, run->notes[i]);
        const char *cut =
            strlen(note) > LONGEST_NOTE ? strstr(note + LONGEST_NOTE / 2, "\", \"") : NULL;
        fprintf(c->err, "  %s\n",
                cut ? format_text(c, "%.*s\", ...", (int)(cut - note), note) : note);
    }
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
    if (!chosen.quiet)
        print_notes(c, chosen.input, need(c, onnxopt_pipeline_report(pipeline)));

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
