#include "console.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "display.h"
#include "interrupts.h"

static const double PROGRESS_DELAY = 0.5, PROGRESS_INTERVAL = 0.1;

void clear_progress(console *c)
{
    if (c->progress_visible)
        fputs("\r\033[K", c->err);
    c->progress_visible = false;
}

static void show_progress(console *c)
{
    double now = seconds_now();
    if (c->quiet || now - c->started < PROGRESS_DELAY ||
        now - c->progress_shown < PROGRESS_INTERVAL)
        return;
    c->progress_shown = now;
    if (!isatty(fileno(c->err)))
        return;
    clear_progress(c);
    print_safely(c->err, c->stage);
    if (c->fraction > 0)
        fprintf(c->err, " %.0f%%", c->fraction * 100);
    fprintf(c->err, " (%.1f s)", now - c->started);
    c->progress_visible = true;
}

static bool on_progress(void *user, const char *stage, double fraction)
{
    console *c = user;
    c->has_stopped = is_interrupted();
    if (c->has_stopped)
        return false;
    if (onnxopt_has_temporary_files(c->context))
        hold_interrupts();
    /* Zero within a stage only says that it goes on. */
    if (fraction > 0 || !c->stage || strcmp(stage, c->stage) != 0)
        c->fraction = fraction;
    c->stage = stage;
    show_progress(c);
    return true;
}

void warn(void *user, const onnxopt_diagnostic *warning)
{
    console *c = user;
    if (c->json) {
        const char *text = onnxopt_escape(c->context, warning->message, ONNXOPT_ESCAPE_JSON);
        FILE *kept = c->warnings.stream;
        if (!text || fprintf(kept, "%s%s", c->warnings.size ? "," : "", text) < 0 ||
            fflush(kept) != 0)
            c->warnings.incomplete = true;
        return;
    }
    clear_progress(c);
    print_diagnostic(c->err, warning);
}

/* Failing. */

void fail(console *c, onnxopt_diagnostic error)
{
    c->error = error;
    longjmp(c->on_failure, 1);
}

void fail_memory(console *c)
{
    fail(c, (onnxopt_diagnostic){.status = ONNXOPT_ERROR_MEMORY, .message = "out of memory"});
}

/* NULL when out of memory. */
static char *formatted(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

static char *formatted(const char *format, va_list arguments)
{
    char *text = NULL;
    return vasprintf(&text, format, arguments) < 0 ? NULL : text;
}

void fail_usage(console *c, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = formatted(format, arguments);
    va_end(arguments);
    fail(c, (onnxopt_diagnostic){.status = ONNXOPT_ERROR_USAGE,
                                 .file = "onnxopt",
                                 .message = own(c, message, free),
                                 .hint = c->help_command ? c->help_command : "onnxopt --help"});
}

void fail_errno(console *c, const char *path, const char *action)
{
    const char *message = format_text(c, "cannot %s: %s", action, strerror(errno));
    fail(c, (onnxopt_diagnostic){.status = ONNXOPT_ERROR_IO, .file = path, .message = message});
}

void *need(console *c, const void *result)
{
    if (!result)
        fail(c, *onnxopt_error(c->context));
    return (void *)result;
}

void need_success(console *c, onnxopt_status status)
{
    if (status != ONNXOPT_OK)
        fail(c, *onnxopt_error(c->context));
}

/* Memory. */

struct resource {
    void *thing;
    void (*release)(void *);
    struct resource *older;
};

void *own(console *c, void *thing, void (*release)(void *))
{
    if (!thing)
        fail_memory(c);
    struct resource *entry = malloc(sizeof *entry);
    if (!entry) {
        release(thing);
        fail_memory(c);
    }
    *entry = (struct resource){thing, release, c->resources};
    c->resources = entry;
    return thing;
}

static void release_resources(console *c)
{
    while (c->resources) {
        struct resource *entry = c->resources;
        c->resources = entry->older;
        entry->release(entry->thing);
        free(entry);
    }
}

void *allocate(console *c, size_t count, size_t size)
{
    return own(c, calloc(count ? count : 1, size), free);
}

char *format_text(console *c, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = formatted(format, arguments);
    va_end(arguments);
    return own(c, text, free);
}

const char *printable(console *c, const char *text)
{
    return need(c, onnxopt_escape(c->context, text, ONNXOPT_ESCAPE_PRINTABLE));
}

const char *quoted(console *c, const char *text)
{
    return need(c, onnxopt_escape(c->context, text, ONNXOPT_ESCAPE_QUOTED));
}

const char *json_string(console *c, const char *text)
{
    return text ? need(c, onnxopt_escape(c->context, text, ONNXOPT_ESCAPE_JSON)) : "null";
}

/* Output. */

bool write_output(void *user, const void *data, size_t size)
{
    console *c = user;
    clear_progress(c);
    if (!c->output_error && fwrite(data, 1, size, c->out) != size)
        c->output_error = errno;
    return !c->output_error || c->output_error == EPIPE;
}

bool flush_output(console *c)
{
    if (!c->output_error && (fflush(c->out) != 0 || ferror(c->out)))
        c->output_error = errno ? errno : EIO;
    if (!c->output_error || c->output_error == EPIPE)
        return !c->output_error;
    errno = c->output_error;
    fail_errno(c, "onnxopt", "write to standard output");
}

const char *members_of(console *c, const char *object)
{
    return own(c, strndup(object + 1, strlen(object) - 2), free);
}

void print_json(console *c, FILE *stream, const char *members)
{
    if (c->warnings.incomplete)
        fail_memory(c);
    fprintf(stream, "{%s,\"warnings\":[%s]}\n", members, c->warnings.size ? c->warnings.text : "");
}

static void print_json_error(console *c, void *argument)
{
    const onnxopt_diagnostic *error = argument;
    const char *position =
        error->line > 0 ? format_text(c, "\"line\":%d,\"column\":%d,", error->line, error->column)
                        : "";
    print_json(
        c, c->err,
        format_text(c, "\"error\":{\"message\":%s,\"file\":%s,%s\"in\":%s,\"why\":%s,\"try\":%s}",
                    json_string(c, error->message), json_string(c, error->file), position,
                    json_string(c, error->place), json_string(c, error->why),
                    json_string(c, error->hint)));
}

/* Running a command. */

static bool succeeds(console *c, void (*body)(console *c, void *argument), void *argument)
{
    if (setjmp(c->on_failure))
        return false;
    body(c, argument);
    return true;
}

static void close_stream(void *stream)
{
    fclose(stream);
}

typedef struct {
    void (*body)(console *c, void *argument);
    void *argument;
} command;

static void run_command(console *c, void *argument)
{
    const command *job = argument;
    c->context = need(c, onnxopt_context_new());
    c->warnings.stream = own(c, open_memstream(&c->warnings.text, &c->warnings.size), close_stream);
    onnxopt_on_warning(c->context, warn, c);
    onnxopt_on_progress(c->context, on_progress, c);
    c->started = seconds_now();
    job->body(c, job->argument);
    flush_output(c);
}

int console_run(console *c, void (*body)(console *c, void *argument), void *argument)
{
    bool done = succeeds(c, run_command, &(command){body, argument});
    onnxopt_discard_outputs(c->context);
    clear_progress(c);
    if (!done && !c->has_stopped) {
        onnxopt_diagnostic error = c->error;
        c->status = error.status == ONNXOPT_ERROR_USAGE ? EXIT_USAGE : EXIT_FAILED;
        if (!c->json || !succeeds(c, print_json_error, &error))
            print_diagnostic(c->err, &error);
    }
    release_resources(c);
    free(c->warnings.text);
    onnxopt_context_free(c->context);
    release_interrupts();
    return c->status;
}
