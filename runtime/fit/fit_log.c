#include "runtime/fit/fit_log.h"

#include "base/number.h"
#include "io/files/input_files.h"
#include "io/files/path.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    LONGEST_ROW = 512
};

static const char csv_header[] = "step,epoch,samples,loss,rate,skipped,validation_loss,seconds\n";
static const char json_start[] = "{\"step\":";

struct oo_fit_log {
    oo_ctx *ctx;
    const char *path;
    bool is_json, is_stream, is_cut;
    oo_buffer waiting; /* the rows from before the cut */
    int descriptor;
    oo_cleanup cleanup;
};

static void close_descriptor(void *log)
{
    close(((oo_fit_log *)log)->descriptor);
}

oo_fit_log *oo_open_fit_log(oo_arena *arena, const char *path)
{
    if (!path)
        return NULL;
    oo_ctx *ctx = oo_arena_ctx(arena);
    oo_fit_log *log = OO_NEW(arena, oo_fit_log);
    *log = (oo_fit_log){.ctx = ctx,
                        .path = path,
                        .is_json = oo_path_ends_with(path, ".jsonl"),
                        .is_stream = oo_path_is_stream(path),
                        .waiting.arena = arena};
    int named = oo_path_descriptor(path);
    int flags = O_CLOEXEC | (log->is_stream ? O_WRONLY : O_RDWR | O_CREAT | O_APPEND);
    log->descriptor = named >= 0 ? fcntl(named, F_DUPFD_CLOEXEC, 0)
                                 : open(path, flags, 0666 & oo_permitted_mode(ctx, NULL, true));
    if (log->descriptor < 0)
        oo_fail_errno(ctx, path, "write");
    oo_defer(ctx, &log->cleanup, close_descriptor, log);
    if (!log->is_stream && flock(log->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        oo_raise(ctx, (oo_diagnostic){.status = OO_ERROR_IO,
                                      .file = path,
                                      .message = "another run is writing this log",
                                      .hint = "wait for it to end, or choose another output name"});
    return log;
}

/* A reader that leaves early, as `head` does, is no reason to end the training. */
static void write_text(const oo_fit_log *log, const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        ssize_t written = write(log->descriptor, text, left);
        if (written < 0 && errno == EPIPE)
            return;
        if (written < 0 && errno != EINTR)
            oo_fail_errno(log->ctx, log->path, "write");
        text += written > 0 ? written : 0;
        left -= written > 0 ? (size_t)written : 0;
    }
}

static bool is_earlier_row(const oo_fit_log *log, const char *line, int64_t step)
{
    const char *start = log->is_json ? json_start : "";
    int64_t found = 0;
    return strchr(line, '\n') && strncmp(line, start, strlen(start)) == 0 &&
           oo_parse_int64(line + strlen(start), NULL, &found) && found < step;
}

static off_t size_of_earlier_rows(const oo_fit_log *log, int64_t step)
{
    FILE *stream = fopen(log->path, "re");
    if (!stream)
        oo_fail_errno(log->ctx, log->path, "read");
    char line[LONGEST_ROW];
    off_t size = 0;
    while (fgets(line, sizeof line, stream) &&
           (size || log->is_json ? is_earlier_row(log, line, step) : !strcmp(line, csv_header)))
        size += (off_t)strlen(line);
    (void)fclose(stream);
    return size;
}

/* The file may be left from a run on inputs that more people could read. */
static void limit_readers(const oo_fit_log *log)
{
    struct stat status;
    if (fstat(log->descriptor, &status) == 0)
        (void)fchmod(log->descriptor,
                     status.st_mode & oo_permitted_mode(log->ctx, &status.st_gid, true));
}

bool oo_fit_log_is_empty(const oo_fit_log *log)
{
    return !log || log->is_stream || lseek(log->descriptor, 0, SEEK_END) == 0;
}

void oo_cut_fit_log(oo_fit_log *log, int64_t step)
{
    if (!log || log->is_cut)
        return;
    off_t size = log->is_stream ? 0 : size_of_earlier_rows(log, step);
    if (!log->is_stream && ftruncate(log->descriptor, size) != 0)
        oo_fail_errno(log->ctx, log->path, "write");
    if (!log->is_stream)
        limit_readers(log);
    if (!size && !log->is_json)
        write_text(log, csv_header);
    write_text(log, oo_buffer_text(&log->waiting));
    log->is_cut = true;
}

typedef struct {
    oo_buffer text;
    bool is_json;
} row;

static oo_buffer *start_cell(row *r, const char *name)
{
    if (r->is_json)
        oo_appendf(&r->text, "%s\"%s\":", r->text.size ? "," : "{", name);
    else if (r->text.size)
        oo_append_text(&r->text, ",");
    return &r->text;
}

/* With the digits of a float, where that is what it was. */
static void add_number(row *r, const char *name, double value, bool is_present)
{
    oo_buffer *text = start_cell(r, name);
    if (r->is_json && (!is_present || !isfinite(value)))
        oo_append_text(text, "null");
    else if (is_present && isnan(value))
        oo_append_text(text, "nan");
    else if (is_present && (float)value == value)
        oo_append_float(text, (float)value);
    else if (is_present)
        oo_append_double(text, value);
}

void oo_log_step(oo_fit_log *log, const onnxopt_fit_status *status, bool has_validation)
{
    if (!log)
        return;
    oo_arena *arena = oo_arena_open(log->ctx);
    row r = {{.arena = arena}, log->is_json};
    oo_append_int64(start_cell(&r, "step"), status->step);
    oo_append_int64(start_cell(&r, "epoch"), status->epoch);
    oo_append_int64(start_cell(&r, "samples"), status->samples);
    add_number(&r, "loss", status->loss, status->step > 0);
    add_number(&r, "rate", status->rate, status->step > 0);
    oo_append_int64(start_cell(&r, "skipped"), status->skipped_steps);
    add_number(&r, "validation_loss", status->validation_loss, has_validation);
    add_number(&r, "seconds", round(status->seconds * 1000) / 1000, true);
    oo_append_text(&r.text, log->is_json ? "}\n" : "\n");
    if (log->is_cut)
        write_text(log, oo_buffer_text(&r.text));
    else
        oo_append_text(&log->waiting, oo_buffer_text(&r.text));
    oo_arena_close(arena);
}

void oo_sync_fit_log(oo_fit_log *log)
{
    if (log && !log->is_stream && fsync(log->descriptor) != 0 && errno != EINVAL)
        oo_fail_errno(log->ctx, log->path, "write");
}

void oo_close_fit_log(oo_fit_log *log)
{
    if (log)
        oo_cleanup_run(log->ctx, &log->cleanup);
}
