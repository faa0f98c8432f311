/* What every command shares: a context, its two streams, and how failures reach the user.
 *
 * Whatever fails here jumps back to console_run, so a handler that the library calls must use only
 * what says that it cannot fail. */
#pragma once

#include <onnxopt.h>
#include <setjmp.h>
#include <stdio.h>

#include "common.h"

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
    const char *help_command; /* to try after wrong usage, if not the program's --help */

    onnxopt_context *context;
    jmp_buf on_failure;
    onnxopt_diagnostic error;
    struct resource *resources;
    struct {
        FILE *stream; /* strings of JSON, joined by commas */
        char *text;
        size_t size;
        bool incomplete;
    } warnings; /* those kept */
    const char *stage;
    double fraction, started, progress_shown;
    bool progress_visible;
    bool has_stopped; /* the work, for a signal, so its failure is no news */
    int output_error; /* the errno of a write to `out` */
} console;

/* Runs `body` in a new context, prints its error if it fails, and returns the exit status. */
int console_run(console *c, void (*body)(console *c, void *argument), void *argument);

_Noreturn void fail(console *c, onnxopt_diagnostic error);
_Noreturn void fail_memory(console *c);
/* With exit status 2. */
_Noreturn void fail_usage(console *c, const char *format, ...) PRINTF_LIKE(2, 3);
/* With "cannot ACTION: " and what errno says. */
_Noreturn void fail_errno(console *c, const char *path, const char *action);
/* These fail with the library's error if a call gave no result, or did not succeed. */
void *need(console *c, const void *result) __attribute__((returns_nonnull));
void need_success(console *c, onnxopt_status status);

/* Returns `thing`, and releases it when the command ends. NULL fails, as out of memory. */
void *own(console *c, void *thing, void (*release)(void *)) __attribute__((returns_nonnull));
/* These last until the command ends. */
void *allocate(console *c, size_t count, size_t size) __attribute__((returns_nonnull));
char *format_text(console *c, const char *format, ...) PRINTF_LIKE(2, 3);
const char *printable(console *c, const char *text);
const char *quoted(console *c, const char *text);
/* NULL gives null. */
const char *json_string(console *c, const char *text);

/* An onnxopt_writer for the `out` of the console `user`. A reader may leave early, as `head` does,
 * and that is no error.
 */
bool write_output(void *user, const void *data, size_t size);
/* False if the reader has left; fails if any other write did. */
bool flush_output(console *c);

/* These two cannot fail. The first takes the progress line off the terminal, and the second is the
 * warning handler of the console `user`. */
void clear_progress(console *c);
void warn(void *user, const onnxopt_diagnostic *warning);

/* What stands between the braces of a JSON object. */
const char *members_of(console *c, const char *object);
/* Prints an object of these members and the kept warnings. */
void print_json(console *c, FILE *stream, const char *members);
