/* What info and diff share: their command lines, and files that hold a model or only weights. */
#pragma once

#include "inspect/describe.h"
#include "ir/types/tensor_difference.h"
#include "tools/onnxopt/console.h"

typedef struct {
    const char *path;
    oo_model *model; /* NULL for a safetensors file */
    oo_weights weights;
} subject;

typedef struct {
    subject subjects[2];
    oo_tolerance tolerance; /* where there are two */
    bool json;
} inspection;

/* Reads the command line, loads `subject_count` files and calls `show`. Returns the exit status. */
int run_inspection(int argc, char **argv, int subject_count,
                   void (*show)(console *c, const inspection *job));

/* Prints to standard output and closes the document. */
void print_json_result(console *c, oo_json *json);
