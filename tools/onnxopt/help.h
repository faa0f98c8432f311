/* --help, --list-passes and --list-operators. */
#pragma once

#include "console.h"

/* `topic` is the name of a pass, or NULL for the program's usage. */
void print_help(console *c, const char *topic);
void print_passes(console *c);
void print_targets(console *c);
void print_operators(console *c);
