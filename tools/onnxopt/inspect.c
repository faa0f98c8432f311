#include "inspect.h"

#include "options.h"

#include <string.h>

typedef struct {
    int argc;
    char **argv;
    int subject_count;
    void (*show)(console *c, const inspection *job);
} request;

/* Takes `--name X` or `--name=X` at `*at`, if that is there. */
static bool take_tolerance(console *c, const request *call, int *at, const char *name,
                           double *value)
{
    const char *word = call->argv[*at];
    size_t size = strlen(name);
    if (call->subject_count < 2 || strncmp(word, name, size) != 0 ||
        (word[size] && word[size] != '='))
        return false;
    const char *text = word[size] ? word + size + 1 : "";
    if (!word[size] && *at + 1 < call->argc)
        text = call->argv[++*at];
    *value = parse_number(c, name, text);
    return true;
}

static inspection parse_command_line(console *c, const request *call)
{
    inspection job = {0};
    int files = 0;
    bool only_files = false;
    for (int i = 1; i < call->argc; i++) {
        const char *word = call->argv[i];
        if (only_files || word[0] != '-' || !word[1]) {
            if (files < call->subject_count)
                job.subjects[files].path = word;
            files++;
        } else if (strcmp(word, "--") == 0) {
            only_files = true;
        } else if (strcmp(word, "--json") == 0) {
            c->json = true;
        } else if (!take_tolerance(c, call, &i, "--rtol", &job.rtol) &&
                   !take_tolerance(c, call, &i, "--atol", &job.atol)) {
            fail_usage(c, "%s has no option %s", call->argv[0], quoted(c, word));
        }
    }
    if (files != call->subject_count)
        fail_usage(c, "%s takes %s", call->argv[0],
                   call->subject_count == 1 ? "one file" : "two files");
    return job;
}

static void inspect(console *c, void *argument)
{
    const request *call = argument;
    inspection job = parse_command_line(c, call);
    for (int i = 0; i < call->subject_count; i++)
        job.subjects[i].contents = need(c, onnxopt_load_contents(c->context, job.subjects[i].path));
    call->show(c, &job);
}

int run_inspection(int argc, char **argv, int subject_count,
                   void (*show)(console *c, const inspection *job))
{
    console c = {.out = stdout, .err = stderr};
    return console_run(&c, inspect, &(request){argc, argv, subject_count, show});
}
