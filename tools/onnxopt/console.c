#include "tools/onnxopt/console.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "io/files/transaction.h"
#include "tools/onnxopt/display.h"

static const double PROGRESS_DELAY = 0.5, PROGRESS_INTERVAL = 0.1;

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
static volatile sig_atomic_t held_signal;

static void hold_signal(int number)
{
    held_signal = number;
}

/* A signal that our parent ignores, as nohup does, stays ignored. */
static void swap_handlers(void (*from)(int), void (*to)(int))
{
    for (int i = 0; i < OO_COUNT(stop_signals); i++) {
        struct sigaction action;
        if (sigaction(stop_signals[i], NULL, &action) == 0 && action.sa_handler == from) {
            action = (struct sigaction){.sa_handler = to};
            sigaction(stop_signals[i], &action, NULL);
        }
    }
}

void hold_interrupts(void)
{
    swap_handlers(SIG_DFL, hold_signal);
}

void release_interrupts(void)
{
    swap_handlers(hold_signal, SIG_DFL);
    if (held_signal)
        raise(held_signal);
}

void clear_progress(console *c)
{
    if (c->progress_visible)
        fputs("\r\033[K", c->err);
    c->progress_visible = false;
}

static void on_progress(void *user, const char *stage, double fraction)
{
    console *c = user;
    if (held_signal)
        oo_fail(c->ctx, OO_ERROR_IO, "interrupted");
    if (oo_has_temporary_files(c->ctx))
        hold_interrupts();
    /* Zero within a stage only says that it goes on. */
    if (fraction > 0 || !c->stage || strcmp(stage, c->stage) != 0)
        c->fraction = fraction;
    c->stage = stage;
    double now = oo_seconds();
    if (c->quiet || now - c->started < PROGRESS_DELAY ||
        now - c->progress_shown < PROGRESS_INTERVAL)
        return;
    c->progress_shown = now;
    if (!isatty(fileno(c->err)))
        return;
    clear_progress(c);
    print_safely(c->err, stage);
    if (c->fraction > 0)
        fprintf(c->err, " %.0f%%", c->fraction * 100);
    fprintf(c->err, " (%.1f s)", now - c->started);
    c->progress_visible = true;
}

static void on_warning(void *user, const oo_diagnostic *warning)
{
    console *c = user;
    if (c->json) {
        const char *message = oo_strdup(c->ctx->arena, warning->message);
        OO_PUSH(c->ctx->arena, &c->warnings, message);
        return;
    }
    clear_progress(c);
    print_diagnostic(c->err, warning);
}

void fail_usage(console *c, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = oo_vformat(c->ctx->arena, format, arguments);
    va_end(arguments);
    oo_raise(c->ctx, (oo_diagnostic){.status = OO_ERROR_USAGE,
                                     .file = "onnxopt",
                                     .message = message,
                                     .hint = "onnxopt --help"});
}

_Noreturn static void fail_output(console *c)
{
    c->reader_gone = errno == EPIPE;
    const char *cause = strerror(errno);
    const char *message = oo_format(c->ctx->arena, "cannot write to standard output: %s", cause);
    oo_raise(c->ctx, (oo_diagnostic){.status = OO_ERROR_IO, .file = "onnxopt", .message = message});
}

static void write_output(void *user, const void *data, size_t size)
{
    console *c = user;
    clear_progress(c);
    if (size > 0 && fwrite(data, 1, size, c->out) != size)
        fail_output(c);
}

oo_sink console_sink(console *c)
{
    return (oo_sink){write_output, c};
}

void flush_output(console *c)
{
    if (fflush(c->out) != 0 || ferror(c->out))
        fail_output(c);
}

void print_json_report(console *c, oo_json *json)
{
    cJSON *warnings = oo_json_add_array(json, json->root, "warnings");
    for (int i = 0; i < c->warnings.count; i++)
        oo_json_add_string(json, warnings, NULL, c->warnings.items[i]);
    fprintf(c->err, "%s\n", oo_json_text(c->ctx->arena, json, false));
    oo_json_close(json);
}

static void print_json_error(void *argument)
{
    console *c = argument;
    const oo_diagnostic *error = &c->ctx->error;
    oo_json json;
    cJSON *root = oo_json_open(&json, c->ctx);
    cJSON *entry = oo_json_add_object(&json, root, "error");
    oo_json_add_string(&json, entry, "message", error->message);
    oo_json_add_string(&json, entry, "file", error->file);
    if (error->line > 0) {
        oo_json_add_int(&json, entry, "line", error->line);
        oo_json_add_int(&json, entry, "column", error->column);
    }
    oo_json_add_string(&json, entry, "in", error->place);
    oo_json_add_string(&json, entry, "why", error->why);
    oo_json_add_string(&json, entry, "try", error->hint);
    print_json_report(c, &json);
}

typedef struct {
    console *c;
    void (*body)(console *c, void *argument);
    void *argument;
} command;

static void run_command(void *argument)
{
    command *job = argument;
    job->body(job->c, job->argument);
    flush_output(job->c);
}

int console_run(console *c, void (*body)(console *c, void *argument), void *argument)
{
    c->ctx = oo_ctx_new(NULL);
    if (!c->ctx) {
        fputs("onnxopt: error: out of memory\n", c->err);
        return EXIT_FAILED;
    }
    c->ctx->on_warning = on_warning;
    c->ctx->on_progress = on_progress;
    c->ctx->user = c;
    c->started = oo_seconds();

    oo_status status = oo_protect(c->ctx, run_command, &(command){c, body, argument});
    clear_progress(c);
    release_interrupts();
    if (status != OO_OK && !c->reader_gone) {
        c->status = status == OO_ERROR_USAGE ? EXIT_USAGE : EXIT_FAILED;
        if (!c->json || oo_protect(c->ctx, print_json_error, c) != OO_OK)
            print_diagnostic(c->err, &c->ctx->error);
    }
    oo_ctx_free(c->ctx);
    c->ctx = NULL;
    return c->status;
}
