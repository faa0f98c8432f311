/* Text for people. Names come from models, so none of it may drive the terminal. */
#pragma once

#include <stdio.h>

#include "base/strings.h"

/* Control characters, line breaks among them, and bytes that are not UTF-8 become \xNN. */
void print_safely(FILE *stream, const char *text);

/* FILE:LINE:COLUMN: error: MESSAGE, and the lines that explain it. Allocates nothing. */
void print_diagnostic(FILE *stream, const oo_diagnostic *diagnostic);

/* 912 B, 1.5 KiB, 417.7 MiB */
const char *size_text(oo_arena *arena, uint64_t bytes);
