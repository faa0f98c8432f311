/* A golden file: a model in ONNX text, a RUN line, and below EXPECT what that command prints. */
#pragma once

#include "inspect/line_diff.h"

typedef struct {
    const char *path, *folder;
    text_lines head; /* everything above the EXPECT line */
    text_lines expected;
    bool has_expectation;
    bool must_fail;         /* the RUN line starts with `not` */
    bool checkable;         /* no comment says why --check does not suit it */
    OO_VEC(char *) command; /* with its files relative to `folder` */
} golden;

/* Fails on a file that cannot be read or has no usable RUN line. */
golden read_golden(oo_arena *arena, const char *path);
/* Replaces the file by one that expects these lines. */
void bless_golden(oo_arena *arena, const golden *test, text_lines actual);
/* Lines as they are compared: editors strip the space at their ends. */
text_lines trimmed_lines(oo_arena *arena, const char *text);
