/* onnxopt test: runs golden files, in this process. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/strings.h"
#include "inspect/golden.h"
#include "io/files/path.h"
#include "tools/onnxopt/commands.h"
#include "tools/onnxopt/console.h"
#include "tools/onnxopt/display.h"

typedef struct {
    int argc;
    char **argv;
    bool bless, check;
    text_lines paths;
} test_run;

typedef struct {
    const char *path;
    bool bless, check;
} test_case;

/* What a command printed, on both streams. */
typedef struct {
    FILE *stream;
    char *text;
    size_t size;
    int home; /* the folder to come back to */
} capture;

static void close_capture(void *argument)
{
    capture *output = argument;
    if (output->stream)
        fclose(output->stream);
    free(output->text);
    if (output->home >= 0)
        close(output->home);
}

/* It runs in the golden's folder, so that messages are the same from wherever tests are run. */
static int execute(oo_ctx *ctx, const golden *test, bool check, const char **printed)
{
    int added = check ? 3 : 2;
    int count = test->command.count + added;
    char **words = OO_NEW_ARRAY(ctx->arena, char *, count + 1);
    words[0] = test->command.items[0];
    words[1] = "--quiet";
    words[2] = "--verify-each";
    if (check)
        words[3] = "--check";
    memcpy(words + 1 + added, test->command.items + 1,
           (size_t)(test->command.count - 1) * sizeof *words);

    capture output = {.home = open(".", O_RDONLY | O_DIRECTORY)};
    oo_cleanup cleanup;
    oo_defer(ctx, &cleanup, close_capture, &output);
    output.stream = open_memstream(&output.text, &output.size);
    if (!output.stream)
        oo_fail_memory(ctx);
    if (output.home < 0 || chdir(test->folder) != 0)
        oo_fail_errno(ctx, test->path, "enter its folder");
    int status = command_optimize(count, words, output.stream, output.stream);
    if (fchdir(output.home) != 0)
        oo_fail_errno(ctx, test->path, "leave its folder");
    if (fflush(output.stream) != 0)
        oo_fail_memory(ctx);
    *printed = oo_memdup(ctx->arena, output.text, output.size);
    oo_cleanup_run(ctx, &cleanup);
    return status;
}

static void print_failure(console *c, const golden *test, const char *reason, const char *details)
{
    oo_arena *arena = c->ctx->arena;
    fprintf(c->out, "FAIL %s: %s\n", oo_safe_text(arena, test->path), reason);
    text_lines lines = split_lines(arena, details);
    for (int i = 0; i < lines.count; i++)
        fprintf(c->out, "%s\n", oo_safe_text(arena, lines.items[i]));
    fputc('\n', c->out);
    c->status = EXIT_FAILED;
}

static void run_case(console *c, void *argument)
{
    const test_case *chosen = argument;
    oo_arena *arena = c->ctx->arena;
    c->ctx->file = chosen->path;
    golden test = read_golden(arena, chosen->path);
    const char *printed;
    bool failed = execute(c->ctx, &test, chosen->check && test.checkable, &printed) != EXIT_DONE;
    if (failed != test.must_fail) {
        print_failure(c, &test,
                      failed ? "the command failed (to expect that, write \"RUN: not onnxopt\")"
                             : "the command succeeded, but its RUN line says \"not\"",
                      printed);
        return;
    }

    text_lines actual = trimmed_lines(arena, printed);
    oo_buffer diff = {.arena = arena};
    append_line_diff(&diff, test.expected, actual);
    if (test.has_expectation && diff.size == 0)
        return;
    if (chosen->bless) {
        hold_interrupts();
        bless_golden(arena, &test, actual);
        fprintf(c->out, "blessed %s\n", oo_safe_text(arena, test.path));
    } else {
        print_failure(c, &test,
                      test.has_expectation ? "the output differs; --bless accepts it"
                                           : "there is no EXPECT block; --bless writes one",
                      oo_format(arena, "--- expected\n+++ actual\n%s", oo_buffer_text(&diff)));
    }
}

static void close_folder(void *folder)
{
    closedir(folder);
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Sorted, and without hidden entries and `inputs`, which holds what goldens read. */
static text_lines list_folder(oo_ctx *ctx, const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        oo_fail_errno(ctx, path, "open it");
    oo_cleanup cleanup;
    oo_defer(ctx, &cleanup, close_folder, folder);
    const char *separator = path[strlen(path) - 1] == '/' ? "" : "/";
    text_lines entries = {0};
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        if (entry->d_name[0] == '.' || strcmp(entry->d_name, "inputs") == 0)
            continue;
        const char *inner = oo_format(ctx->arena, "%s%s%s", path, separator, entry->d_name);
        OO_PUSH(ctx->arena, &entries, inner);
    }
    oo_cleanup_run(ctx, &cleanup);
    if (entries.count > 0)
        qsort(entries.items, (size_t)entries.count, sizeof *entries.items, by_text);
    return entries;
}

static void collect_folder(oo_ctx *ctx, const char *path, text_lines *paths)
{
    text_lines entries = list_folder(ctx, path);
    for (int i = 0; i < entries.count; i++) {
        struct stat status;
        if (lstat(entries.items[i], &status) == 0 && S_ISDIR(status.st_mode))
            collect_folder(ctx, entries.items[i], paths);
        else if (oo_glob_matches("*.onnxtxt", entries.items[i]))
            OO_PUSH(ctx->arena, paths, entries.items[i]);
    }
}

static void read_arguments(console *c, test_run *run)
{
    oo_ctx *ctx = c->ctx;
    bool any_path = false;
    for (int i = 1; i < run->argc; i++) {
        const char *word = run->argv[i];
        struct stat status;
        if (strcmp(word, "--bless") == 0) {
            run->bless = true;
            continue;
        }
        if (strcmp(word, "--check") == 0) {
            run->check = true;
            continue;
        }
        if (word[0] == '-')
            fail_usage(c, "test has no option %s", oo_quoted(ctx->arena, word));
        if (stat(word, &status) != 0)
            oo_fail_errno(ctx, word, "open it");
        if (S_ISDIR(status.st_mode))
            collect_folder(ctx, word, &run->paths);
        else
            OO_PUSH(ctx->arena, &run->paths, word);
        any_path = true;
    }
    if (!any_path)
        fail_usage(c, "test needs a golden file or a folder of them");
    if (run->paths.count == 0)
        oo_fail(ctx, OO_ERROR_IO, "there is no .onnxtxt file to run");
}

static void run_tests(console *c, void *argument)
{
    test_run *run = argument;
    read_arguments(c, run);
    int failed = 0;
    for (int i = 0; i < run->paths.count; i++) {
        console inner = {.out = c->out, .err = c->out, .quiet = true};
        if (console_run(&inner, run_case,
                        &(test_case){run->paths.items[i], run->bless, run->check})) {
            c->status = EXIT_FAILED;
            failed++;
        }
    }
    fprintf(c->out, "%d passed, %d failed\n", run->paths.count - failed, failed);
}

int command_test(int argc, char **argv)
{
    console c = {.out = stdout, .err = stderr};
    return console_run(&c, run_tests, &(test_run){.argc = argc, .argv = argv});
}
