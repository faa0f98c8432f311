/* Comparing two texts line by line. */
#pragma once

#include "base/buffer.h"

typedef OO_VEC(const char *) oo_text_lines;

/* Without their line ends. */
oo_text_lines oo_split_lines(oo_arena *arena, const char *text);

/* Appends the hunks of a unified diff, and nothing if the lines are equal. */
void oo_append_line_diff(oo_buffer *out, oo_text_lines before, oo_text_lines after);
