/* Text for people. Names come from models, so none of it may drive the terminal. */
#pragma once

#include <onnxopt.h>
#include <stdio.h>

/* Control characters, line breaks among them, and bytes that are not UTF-8 become \xNN. */
void print_safely(FILE *stream, const char *text);
/* Likewise each line, without its line end, and then a line break. */
void print_lines(FILE *stream, const char *text);

/* FILE:LINE:COLUMN: error: MESSAGE, and the lines that explain it. Allocates nothing. */
void print_diagnostic(FILE *stream, const onnxopt_diagnostic *diagnostic);

typedef struct {
    char text[16];
} short_text;

/* 912 B, 1.5 KiB, 417.7 MiB */
short_text size_text(uint64_t bytes);
