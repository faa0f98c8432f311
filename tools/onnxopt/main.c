/* onnxopt: picks the command. */
#include <signal.h>
#include <string.h>

#include "commands.h"
#include "common.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"diff", command_diff},
    {"info", command_info},
    {"test", command_test},
};

int main(int argc, char **argv)
{
    /* A closed pipe or a file size limit then fails the write, and the command cleans up. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    for (int i = 0; argc > 1 && i < COUNT(commands); i++) {
        if (strcmp(argv[1], commands[i].name) != 0)
            continue;
        if (argc == 3 && (strcmp(argv[2], "--help") == 0 || strcmp(argv[2], "-h") == 0))
            return command_optimize(2, argv + 1, stdout, stderr);
        return commands[i].run(argc - 1, argv + 1);
    }
    return command_optimize(argc, argv, stdout, stderr);
}
