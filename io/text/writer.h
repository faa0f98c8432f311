/* Writes each line in two versions at once: a plain one in the standard syntax, and an exact one in
 * ours. Where they differ, the exact one goes into an annotation at the end of the line. */
#pragma once

#include "io/io.h"

typedef enum {
    OO_NEITHER = 0,
    OO_PLAIN = 1,
    OO_EXACT = 2,
    OO_BOTH = OO_PLAIN | OO_EXACT,
} oo_version;

enum {
    OO_LINE_WIDTH = 100
};

typedef struct {
    oo_ctx *ctx;
    oo_arena *arena;
    oo_sink sink;
    bool abbreviate;
    bool is_incomplete; /* something was abbreviated */
    int indent;
    int hidden; /* while positive, nothing goes to the plain version */

    oo_buffer plain, exact, number, output;
    int line_indent;
    bool diverged;     /* the exact version is not just the plain one with more at its end */
    oo_version trying; /* during an attempt, the versions that all of it must go to */
    bool broke;
    int64_t abbreviated; /* elements left out of this line */
    char *chunk;         /* for reading payloads */
} oo_writer;

oo_writer oo_writer_start(oo_arena *arena, oo_sink sink, bool abbreviate);
void oo_writer_finish(oo_writer *w);

void oo_put_in(oo_writer *w, oo_version version, const char *text);
void oo_put(oo_writer *w, const char *text);
void oo_put_int(oo_writer *w, int64_t value);
void oo_put_uint(oo_writer *w, uint64_t value);
/* A float or a double, given by its bits. */
void oo_put_real(oo_writer *w, oo_dtype dtype, uint64_t bits);
void oo_put_bytes(oo_writer *w, oo_bytes bytes);
/* In quotes. NULL is the empty string, here and below. */
void oo_put_string(oo_writer *w, const char *text);
/* In quotes if it needs them. */
void oo_put_name(oo_writer *w, const char *name);
/* The same, where words may be joined by dots. */
void oo_put_dotted_name(oo_writer *w, const char *name);
/* For places where the standard syntax allows no quotes: there, a word that resembles `name`. */
void oo_put_stand_in(oo_writer *w, const char *name);

/* Does nothing on an empty line. */
void oo_end_line(oo_writer *w);
/* The comma before item `index` of `count`; a long list goes on to a new line when one is full. */
void oo_put_separator(oo_writer *w, int64_t index, int64_t count);

/* What is written between these two is taken back, and the second returns false, unless the line
 * is still short and needs no annotation. */
typedef struct {
    size_t plain, exact;
    bool diverged;
} oo_attempt;
oo_attempt oo_begin_attempt(oo_writer *w);
bool oo_end_attempt(oo_writer *w, oo_attempt attempt);
