/* The command line of `onnxopt train`. */
#pragma once

#include "string_list.h"

/* As they were typed, and NULL where they were not, except that the pipeline and the paths of the
 * log and the checkpoint have their defaults. */
typedef struct {
    const char *pipeline, *input, *output, *data, *target;
    string_list feeds, providers, session_options, rule_files, plugins;
    const char *batch, *epochs, *steps, *seed, *threads;
    const char *validation, *validation_data, *validate_every;
    const char *warmup, *schedule;
    const char *log, *checkpoint, *checkpoint_every, *export_pipeline, *adapter;
    bool no_shuffle, no_log, no_checkpoint, resume, restart, quiet, help;
} train_options;

/* These fail on wrong usage. */
train_options parse_train_options(console *c, int argc, char **argv);
void configure_trainer(console *c, const train_options *chosen, onnxopt_trainer *trainer);
void configure_fit(console *c, const train_options *chosen, onnxopt_fit *fit);

void print_train_help(FILE *stream);
