#include "train_progress.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "display.h"

enum {
    BAR_WIDTH = 20,
    USUAL_WIDTH = 80,
    LINE_SIZE = 200,
};

static const double BAR_INTERVAL = 0.1, LINE_INTERVAL = 10;

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

/* 0:07, 12:34, 5:06:07 */
static short_text time_text(double seconds)
{
    int whole = (int)fmin(round(seconds), 1e9);
    short_text result;
    if (whole < 3600)
        (void)snprintf(result.text, sizeof result.text, "%d:%02d", whole / 60, whole % 60);
    else
        (void)snprintf(result.text, sizeof result.text, "%d:%02d:%02d", whole / 3600,
                       whole / 60 % 60, whole % 60);
    return result;
}

/* The first step is slow, so it counts only until there is another. */
static double seconds_left(const training_display *d, const onnxopt_fit_status *status)
{
    int64_t timed = status->step - d->timed_step;
    double pace = d->timed_step && timed ? (status->seconds - d->timed_seconds) / (double)timed
                                         : status->seconds / fmax(1, (double)status->step);
    return pace * (double)(status->total_steps - status->step);
}

static void describe(const training_display *d, const onnxopt_fit_status *status, char *line)
{
    int size = snprintf(line, LINE_SIZE, "epoch %" PRId64 "/%" PRId64 "  step %" PRId64 "/%" PRId64,
                        status->epoch, status->total_epochs, status->step, status->total_steps);
    if (status->event == ONNXOPT_FIT_VALIDATING)
        (void)snprintf(line + size, LINE_SIZE - size, "  validating %" PRId64 "/%" PRId64,
                       status->validated_samples, status->validation_samples);
    else
        (void)snprintf(line + size, LINE_SIZE - size, "  loss %.4g  %s left", d->loss,
                       time_text(seconds_left(d, status)).text);
}

/* A line that wraps could not be taken back, so the bar shrinks and then the text is cut. */
static void draw_bar(console *c, const onnxopt_fit_status *status, const char *line)
{
    struct winsize window;
    bool is_known = ioctl(fileno(c->err), TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
    int columns = (is_known ? window.ws_col : USUAL_WIDTH) - 1;
    int room = columns - (int)strlen(line) - (int)strlen("[] ");
    int width = room < BAR_WIDTH ? room : BAR_WIDTH;
    char bar[BAR_WIDTH + 1] = "";
    for (int i = 0; i < width; i++)
        bar[i] = (double)(i + 1) / width <= (double)status->step / (double)status->total_steps
                     ? '#'
                     : '-';
    if (width > 0)
        fprintf(c->err, "\r[%s] %s\033[K", bar, line);
    else
        fprintf(c->err, "\r%.*s\033[K", columns, line);
    c->progress_visible = true;
}

static void show_position(training_display *d, const onnxopt_fit_status *status)
{
    double now = seconds_now();
    bool is_first = status->event == ONNXOPT_FIT_STEP && status->step == d->timed_step;
    if (!is_first && now - d->shown < (d->is_terminal ? BAR_INTERVAL : LINE_INTERVAL))
        return;
    d->shown = now;
    d->loss = d->loss_count ? d->loss_sum / (double)d->loss_count : status->loss;
    d->loss_sum = 0;
    d->loss_count = 0;
    char line[LINE_SIZE];
    describe(d, status, line);
    if (d->is_terminal)
        draw_bar(d->c, status, line);
    else
        fprintf(d->c->err, "%s\n", line);
}

static void show_start(training_display *d, const onnxopt_fit_status *status)
{
    FILE *stream = d->c->err;
    clear_progress(d->c);
    d->is_terminal = isatty(fileno(stream));
    d->shown = seconds_now();
    fprintf(stream,
            "training on %" PRId64 " sample%s in batches of %" PRId64 ": %" PRId64
            " epoch%s, %" PRId64 " step%s\n",
            status->training_samples, plural(status->training_samples), status->batch,
            status->total_epochs, plural(status->total_epochs), status->total_steps,
            plural(status->total_steps));
    if (!status->step)
        return;
    fprintf(stream, "continuing after step %" PRId64 ", from ", status->step);
    print_lines(stream, d->chosen->checkpoint);
}

void show_training(training_display *d, const onnxopt_fit_status *status)
{
    if (d->c->quiet)
        return;
    if (status->event == ONNXOPT_FIT_START) {
        show_start(d, status);
        return;
    }
    if (status->event == ONNXOPT_FIT_VALIDATION) {
        clear_progress(d->c);
        fprintf(d->c->err, "epoch %" PRId64 "/%" PRId64 "  step %" PRId64 "/%" PRId64,
                status->epoch, status->total_epochs, status->step, status->total_steps);
        if (status->step)
            fprintf(d->c->err, "  epoch's loss %.4g", status->epoch_loss);
        fprintf(d->c->err, "  validation loss %.4g\n", status->validation_loss);
        d->shown = d->is_terminal ? 0 : seconds_now();
        return;
    }
    if (status->event == ONNXOPT_FIT_STEP && !d->timed_step) {
        d->timed_step = status->step;
        d->timed_seconds = status->seconds;
    }
    if (status->event == ONNXOPT_FIT_STEP && isfinite(status->loss)) {
        d->loss_sum += status->loss;
        d->loss_count++;
    }
    show_position(d, status);
}

static void show_file(console *c, const char *label, const char *path)
{
    if (path)
        fprintf(c->err, "  %-16s %s\n", label, printable(c, path));
}

void show_training_result(const training_display *d, const onnxopt_fit_status *result)
{
    console *c = d->c;
    const train_options *chosen = d->chosen;
    clear_progress(c);
    if (c->quiet)
        return;
    if (result->event == ONNXOPT_FIT_STOPPED) {
        fprintf(c->err, "stopped after step %" PRId64 " of %" PRId64, result->step,
                result->total_steps);
        if (!result->checkpoint_step)
            fputs(", without a checkpoint\n", c->err);
        else
            fprintf(c->err, "; the same command%s continues from %s\n",
                    chosen->restart ? " without --restart" : "", printable(c, chosen->checkpoint));
        return;
    }
    fprintf(c->err, "trained for %" PRId64 " step%s in %s\n", result->step, plural(result->step),
            time_text(result->seconds).text);
    fprintf(c->err, "  %-16s %.4g in the last epoch\n", "loss", result->epoch_loss);
    if (result->validation_samples)
        fprintf(c->err, "  %-16s %.4g -> %.4g, on %" PRId64 " sample%s\n", "validation loss",
                result->first_validation_loss, result->validation_loss, result->validation_samples,
                plural(result->validation_samples));
    fprintf(c->err, "  %-16s %" PRId64 "\n", "skipped steps", result->skipped_steps);
    show_file(c, "model", chosen->output);
    show_file(c, "adapter", chosen->adapter);
    show_file(c, "log", chosen->log);
    show_file(c, "checkpoint", chosen->checkpoint);
}
