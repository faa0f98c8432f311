/* A golden file: a model in ONNX text, a RUN line, and below EXPECT what that command prints. */
#pragma once

#include "inspect/line_diff.h"

typedef struct {
    const char *path, *folder;
    oo_text_lines head; /* everything above the EXPECT line */
    oo_text_lines expected;
    bool has_expectation;
    bool must_fail;        /* the RUN line starts with `not` */
    bool checkable;        /* no comment says why --check does not suit it */
    oo_text_lines command; /* with its files relative to `folder` */
} oo_golden;

/* Fails on a file that cannot be read or has no usable RUN line. */
oo_golden oo_read_golden(oo_arena *arena, const char *path);
/* The hunks of a unified diff from the expected lines to these. */
const char *oo_golden_diff(oo_arena *arena, const oo_golden *test, const char *printed);
/* Replaces the file by one that expects these lines. */
void oo_bless_golden(oo_arena *arena, const oo_golden *test, const char *printed);
