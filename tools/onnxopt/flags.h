/* Reading a command's options into a struct, by a table of them. */
#pragma once

#include "string_list.h"

typedef enum {
    SWITCH,   /* a bool */
    SINGLE,   /* a string */
    REPEATED, /* a string_list */
} flag_kind;

typedef struct {
    const char *name;
    char letter;
    flag_kind kind;
    size_t field;
    const char *operand, *summary;
} flag;

typedef struct {
    const flag *items;
    int count;
} flag_table;

/* Returns the words that are no options. Fails on wrong usage. */
string_list parse_flags(console *c, flag_table flags, void *chosen, int argc, char **argv);
/* One line for each, for --help. */
void print_flags(FILE *stream, flag_table flags);
