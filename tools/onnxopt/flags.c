#include "flags.h"

#include <string.h>

enum {
    LEAST_WIDTH = 21
};

void print_flags(FILE *stream, flag_table flags)
{
    int width = LEAST_WIDTH;
    for (const flag *f = flags.items; f < flags.items + flags.count; f++) {
        int needed = (int)(strlen(f->name) + strlen(f->operand)) + 2;
        width = needed > width ? needed : width;
    }
    for (const flag *f = flags.items; f < flags.items + flags.count; f++) {
        if (f->letter)
            fprintf(stream, "  -%c, ", f->letter);
        else
            fputs("      ", stream);
        fprintf(stream, "%s %-*s%s\n", f->name, width - (int)strlen(f->name), f->operand,
                f->summary);
    }
}

/* Sets `*value` to what the word itself carries, as --output=OUT and -oOUT do; or to NULL. */
static const flag *find_flag(console *c, flag_table flags, const char *word, const char **value)
{
    size_t size = strcspn(word, "=");
    string_list names = {0};
    for (const flag *f = flags.items; f < flags.items + flags.count; f++) {
        append_string(c, &names, f->name);
        if (strlen(f->name) == size && strncmp(word, f->name, size) == 0) {
            *value = word[size] ? word + size + 1 : NULL;
            return f;
        }
        if (word[1] == f->letter && (!word[2] || f->kind != SWITCH)) {
            *value = word[2] ? word + 2 : NULL;
            return f;
        }
    }
    const char *name = format_text(c, "%.*s", (int)size, word);
    if (word[1] == '-') {
        const char *nearest = need(c, onnxopt_nearest(c->context, name, names.items, names.count));
        fail_usage(c, "unknown option %s; did you mean %s?", quoted(c, name), nearest);
    }
    fail_usage(c, "unknown option %s", quoted(c, name));
}

static void set_flag(console *c, void *chosen, const flag *f, const char *value)
{
    void *field = (char *)chosen + f->field;
    if (f->kind == SWITCH) {
        if (value)
            fail_usage(c, "%s takes no value", f->name);
        *(bool *)field = true;
    } else if (!value || !*value) {
        fail_usage(c, "%s needs a value: %s", f->name, f->operand);
    } else if (f->kind == REPEATED) {
        append_string(c, (string_list *)field, value);
    } else if (*(const char **)field) {
        fail_usage(c, "%s is given twice", f->name);
    } else {
        *(const char **)field = value;
    }
}

string_list parse_flags(console *c, flag_table flags, void *chosen, int argc, char **argv)
{
    string_list files = {0};
    bool only_files = false;
    for (int i = 1; i < argc; i++) {
        const char *word = argv[i], *value;
        if (only_files || word[0] != '-' || !word[1]) {
            append_string(c, &files, word);
        } else if (strcmp(word, "--") == 0) {
            only_files = true;
        } else {
            const flag *f = find_flag(c, flags, word, &value);
            if (!value && f->kind != SWITCH && i + 1 < argc)
                value = argv[++i];
            set_flag(c, chosen, f, value);
        }
    }
    return files;
}
