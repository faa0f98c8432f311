/* What info and diff share: their command lines, and files that hold a model or only weights. */
#pragma once

#include "console.h"

typedef struct {
    const char *path;
    onnxopt_contents *contents;
} subject;

typedef struct {
    subject subjects[2];
    double rtol, atol; /* where there are two */
} inspection;

/* Reads the command line, loads `subject_count` files and calls `show`. Returns the exit status. */
int run_inspection(int argc, char **argv, int subject_count,
                   void (*show)(console *c, const inspection *job));
