/* What every command shares: a context, its two streams, and how failures reach the user. */
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "io/io.h"

enum {
    EXIT_DONE,
    EXIT_FAILED,
    EXIT_USAGE
};

/* Start one as `console c = {.out = stdout, .err = stderr}`. */
typedef struct {
    FILE *out, *err;
    bool quiet; /* no progress */
    bool json;  /* warnings are kept for the summary, and an error is a JSON document */
    int status; /* the exit status, unless the command fails */

    oo_ctx *ctx;
    OO_VEC(const char *) warnings; /* those kept */
    const char *stage;
    double fraction, started, progress_shown;
    bool progress_visible, reader_gone;
} console;

/* Runs `body` in a new context, prints its error if it fails, and returns the exit status. */
int console_run(console *c, void (*body)(console *c, void *argument), void *argument);

/* Fails with exit status 2. */
_Noreturn void fail_usage(console *c, const char *format, ...) OO_PRINTF(2, 3);

/* Writes to `c->out`. A reader that has gone, as `head` does, ends the command quietly. */
oo_sink console_sink(console *c);
void flush_output(console *c);
/* Takes the progress line off the terminal, before something else is printed. */
void clear_progress(console *c);
/* Adds the kept warnings, as "warnings", and prints the document to `c->err` and closes it. */
void print_json_report(console *c, oo_json *json);

/* Between these, a signal to stop unwinds the command, so that it removes its temporary files.
 * console_run then ends the process by that signal. */
void hold_interrupts(void);
void release_interrupts(void);
