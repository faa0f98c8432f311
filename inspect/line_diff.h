/* Comparing two texts line by line. */
#pragma once

#include "base/buffer.h"

typedef OO_VEC(const char *) text_lines;

/* Without their line ends. */
text_lines split_lines(oo_arena *arena, const char *text);

/* Appends the hunks of a unified diff, and nothing if the lines are equal. */
void append_line_diff(oo_buffer *out, text_lines before, text_lines after);
