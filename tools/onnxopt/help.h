/* --help and --list-passes. */
#pragma once

#include <stdio.h>

#include "passes/manager/session.h"

/* `topic` is the name of a pass, or NULL for the program's usage. */
void print_help(FILE *stream, oo_session *session, const char *topic);
void print_passes(FILE *stream, const oo_session *session);
void print_operators(FILE *stream, oo_session *session);
