/* onnxopt test: runs golden files, in this process. */
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "display.h"
#include "interrupts.h"
#include "string_list.h"

typedef struct {
    int argc;
    char **argv;
    bool bless, check;
    string_list paths;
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
static int execute(console *c, const onnxopt_golden *test, bool check, const char **printed)
{
    string_list words = {0};
    append_string(c, &words, test->command[0]);
    append_string(c, &words, "--quiet");
    append_string(c, &words, "--verify-each");
    if (check)
        append_string(c, &words, "--check");
    for (size_t i = 1; i < test->word_count; i++)
        append_string(c, &words, test->command[i]);

    capture *output = allocate(c, 1, sizeof *output);
    output->home = -1;
    own(c, output, close_capture);
    output->stream = open_memstream(&output->text, &output->size);
    if (!output->stream)
        fail_memory(c);
    output->home = open(".", O_RDONLY | O_DIRECTORY);
    if (output->home < 0 || chdir(test->folder) != 0)
        fail_errno(c, test->path, "enter its folder");
    int status =
        command_optimize(words.count, (char **)words.items, output->stream, output->stream);
    if (fchdir(output->home) != 0)
        fail_errno(c, test->path, "leave its folder");
    if (fflush(output->stream) != 0)
        fail_memory(c);
    *printed = output->text;
    return status;
}

static void print_failure(console *c, const onnxopt_golden *test, const char *reason,
                          const char *details)
{
    fprintf(c->out, "FAIL %s: %s\n", printable(c, test->path), reason);
    print_lines(c->out, details);
    fputc('\n', c->out);
    c->status = EXIT_FAILED;
}

static void run_case(console *c, void *argument)
{
    const test_case *chosen = argument;
    const onnxopt_golden *test = need(c, onnxopt_read_golden(c->context, chosen->path));
    const char *printed;
    bool failed = execute(c, test, chosen->check && test->checkable, &printed) != EXIT_DONE;
    if (failed != test->must_fail) {
        print_failure(c, test,
                      failed ? "the command failed (to expect that, write \"RUN: not onnxopt\")"
                             : "the command succeeded, but its RUN line says \"not\"",
                      printed);
        return;
    }

    const char *diff = need(c, onnxopt_golden_diff(test, printed));
    if (test->has_expectation && !*diff)
        return;
    if (chosen->bless) {
        hold_interrupts();
        need_success(c, onnxopt_bless_golden(test, printed));
        fprintf(c->out, "blessed %s\n", printable(c, test->path));
    } else {
        print_failure(c, test,
                      test->has_expectation ? "the output differs; --bless accepts it"
                                            : "there is no EXPECT block; --bless writes one",
                      format_text(c, "--- expected\n+++ actual\n%s", diff));
    }
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* `inputs` holds what goldens read. */
static int is_listed(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && strcmp(entry->d_name, "inputs") != 0;
}

static void collect_folder(console *c, const char *path, string_list *paths)
{
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_listed, by_name);
    if (count < 0)
        fail_errno(c, path, "open it");
    if (!entries)
        return;
    own(c, entries, free);
    for (int i = 0; i < count; i++)
        own(c, entries[i], free);
    const char *separator = path[strlen(path) - 1] == '/' ? "" : "/";
    for (int i = 0; i < count; i++) {
        const char *inner = format_text(c, "%s%s%s", path, separator, entries[i]->d_name);
        struct stat status;
        if (lstat(inner, &status) == 0 && S_ISDIR(status.st_mode))
            collect_folder(c, inner, paths);
        else if (fnmatch("*.onnxtxt", inner, 0) == 0)
            append_string(c, paths, inner);
    }
}

static void read_arguments(console *c, test_run *run)
{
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
            fail_usage(c, "test has no option %s", quoted(c, word));
        if (stat(word, &status) != 0)
            fail_errno(c, word, "open it");
        if (S_ISDIR(status.st_mode))
            collect_folder(c, word, &run->paths);
        else
            append_string(c, &run->paths, word);
        any_path = true;
    }
    if (!any_path)
        fail_usage(c, "test needs a golden file or a folder of them");
    if (run->paths.count == 0)
        fail(c, (onnxopt_diagnostic){.status = ONNXOPT_ERROR_IO,
                                     .message = "there is no .onnxtxt file to run"});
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
