/* The program's commands. `argv[0]` is the command's name, and the result is the exit status. */
#pragma once

#include <stdio.h>

/* Runs a pipeline: what the program does when no command is named. */
int command_optimize(int argc, char **argv, FILE *out, FILE *err);
int command_diff(int argc, char **argv);
int command_info(int argc, char **argv);
int command_test(int argc, char **argv);
int command_train(int argc, char **argv);
