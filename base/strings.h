/* Names as people type and read them: globs, near misses and quoting. */
#pragma once

#include "base/arena.h"

/* Only `*` and `?` are special. */
bool oo_glob_matches(const char *pattern, const char *text);

/* Up to three candidates, quoted and joined by commas, nearest first; NULL if there are none. */
const char *oo_nearest(oo_arena *arena, const char *word, const char *const *candidates, int count);

/* The size and code of the UTF-8 character that `text` starts with; zero if it is malformed. It
 * reads at most `left` bytes, of which there is at least one, and never past a NUL. */
int oo_utf8_size(const char *text, size_t left, uint32_t *code);
/* Likewise, but zero also for a character that could drive a terminal. */
int oo_printable_prefix(const char *text, size_t left);
int oo_printable_size(const char *text);
/* Each byte that is not part of a printable character becomes \xNN. */
const char *oo_safe_text(oo_arena *arena, const char *text);
/* In double quotes, with quotes and backslashes escaped, as a pipeline reads it. */
const char *oo_pipeline_word(oo_arena *arena, const char *name);
/* The same as safe text, for messages. */
const char *oo_quoted(oo_arena *arena, const char *name);

/* NULL equals the empty string. */
bool oo_same_text(const char *a, const char *b);
/* What follows the last dot, or the whole name. */
const char *oo_last_word(const char *name);
