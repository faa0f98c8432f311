/* A context and an empty current folder for each test of the public API. */
#pragma once

#include "include/onnxopt.h"
#include "tests/unit/support.h"

extern onnxopt_context *api;

/* As SUITE_OF. The folder must be empty again when a test ends. */
#define API_SUITE_OF(name, ...) api_suite_of((name), (const TTest *const[]){__VA_ARGS__, NULL})
Suite *api_suite_of(const char *name, const TTest *const *tests);

/* `text` must last. */
onnxopt_model *model_of(const char *text);
/* What onnxopt_write gives, and then a NUL. */
oo_bytes written(onnxopt_model *model, onnxopt_format format);
void write_file(const char *path, const char *text);
/* The latest failure has that status, and `words` in its message. */
void expect_error(onnxopt_status status, const char *words);
