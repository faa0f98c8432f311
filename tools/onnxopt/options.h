/* The command line of a pipeline run. */
#pragma once

#include "string_list.h"

typedef struct {
    const char *pipeline, *input, *target;
    const char *output; /* NULL for text on standard output */
    string_list rule_files, plugins, print_after;
    const char *explained_rule;
    bool dry_run, quiet, json, stats, verify_each, time_passes;
    bool check;
    const char *check_inputs, *rtol, *atol;
    double relative_tolerance, absolute_tolerance; /* negative where not given */
    bool help, list_passes, list_operators, list_targets, version;
    const char *help_topic;
} options;

/* Fails on wrong usage. */
options parse_options(console *c, int argc, char **argv);
/* The value of the option `name`, which is a number that is not negative. */
double parse_number(console *c, const char *name, const char *text);
/* One line for each option, for --help. */
void print_options(FILE *stream);
