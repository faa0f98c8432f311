/* onnxopt: picks the command. */
#include <signal.h>
#include <stdbool.h>
#include <string.h>

#include "commands.h"
#include "common.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    bool has_own_help;
} commands[] = {
    {"diff", command_diff, false},
    {"info", command_info, false},
    {"test", command_test, false},
    {"train", command_train, true},
};

int main(int argc, char **argv)
{
    /* A closed pipe or a file size limit then fails the write, and the command cleans up. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    for (int i = 0; argc > 1 && i < COUNT(commands); i++) {
        if (strcmp(argv[1], commands[i].name) != 0)
            continue;
        bool wants_help = argc == 3 && (!strcmp(argv[2], "--help") || !strcmp(argv[2], "-h"));
        if (wants_help && !commands[i].has_own_help)
            return command_optimize(2, argv + 1, stdout, stderr);
        return commands[i].run(argc - 1, argv + 1);
    }
    return command_optimize(argc, argv, stdout, stderr);
}
