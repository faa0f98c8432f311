#include "inspect/golden.h"

#include <string.h>

#include "io/detect.h"
#include "io/files/file_source.h"
#include "io/files/transaction.h"

static const char RUN[] = "# RUN:", EXPECT[] = "# EXPECT:", EXACT_FORM[] = "#@=";

_Noreturn static void fail_line(oo_arena *arena, const oo_golden *test, int index,
                                const char *message)
{
    oo_raise(oo_arena_ctx(arena), (oo_diagnostic){.status = OO_ERROR_MODEL,
                                                  .file = test->path,
                                                  .line = index + 1,
                                                  .column = 1,
                                                  .message = message});
}

/* Lines as they are compared: editors strip the space at their ends. */
static oo_text_lines trimmed_lines(oo_arena *arena, const char *text)
{
    oo_text_lines lines = oo_split_lines(arena, text);
    for (int i = 0; i < lines.count; i++) {
        size_t size = strlen(lines.items[i]);
        while (size > 0 && strchr(" \t", lines.items[i][size - 1]))
            size--;
        lines.items[i] = oo_memdup(arena, lines.items[i], size);
    }
    return lines;
}

/* Reads one word as a shell would, with %s for the file's name and %S for its folder. */
static char *read_word(oo_arena *arena, const oo_golden *test, int index, const char **cursor)
{
    const char *slash = strrchr(test->path, '/'), *at = *cursor;
    oo_buffer word = {.arena = arena};
    char quote = 0;
    for (; *at && (quote || !strchr(" \t", *at)); at++) {
        if (*at == quote)
            quote = 0;
        else if (!quote && strchr("'\"", *at))
            quote = *at;
        else if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\", at[1]))))
            oo_append(&word, ++at, 1);
        else if (*at == '%' && at[1] && strchr("sS", at[1]))
            oo_append_text(&word, *++at == 'S' ? "." : slash ? slash + 1 : test->path);
        else if (!quote && strchr("|<>;&", *at))
            fail_line(arena, test, index, "a RUN line is one command, and no shell runs it");
        else
            oo_append(&word, at, 1);
    }
    if (quote)
        fail_line(arena, test, index, "a quotation in the RUN line is never closed");
    *cursor = at;
    return oo_strdup(arena, oo_buffer_text(&word));
}

static void read_command(oo_arena *arena, oo_golden *test, int index, const char *text)
{
    if (test->command.count > 0)
        fail_line(arena, test, index, "a golden file has only one RUN line");
    while (*(text += strspn(text, " \t"))) {
        char *word = read_word(arena, test, index, &text);
        if (test->command.count == 0 && strcmp(word, "not") == 0)
            test->must_fail = true;
        else
            OO_PUSH(arena, &test->command, word);
    }
    if (test->command.count == 0 || strcmp(test->command.items[0], "onnxopt") != 0)
        fail_line(arena, test, index, "a RUN line starts with \"onnxopt\" or \"not onnxopt\"");
}

static const char *read_text(oo_arena *arena, const char *path)
{
    oo_ctx *ctx = oo_arena_ctx(arena);
    uint64_t size;
    const oo_source *source = oo_open_input(ctx, path, OO_FILE_MODEL, &size);
    char *text = oo_alloc_array(arena, size + 1, 1);
    source->read(ctx, source, 0, size, text);
    oo_refuse_utf16(ctx, path, "a golden file", (oo_bytes){text, size});
    return text;
}

static void read_expectation(oo_arena *arena, oo_golden *test, oo_text_lines lines, int first)
{
    for (int i = first; i < lines.count; i++) {
        const char *line = lines.items[i];
        if (line[0] == '#')
            OO_PUSH(arena, &test->expected, line + (line[1] == ' ' ? 2 : 1));
        else if (line[0])
            fail_line(arena, test, i, "every line below EXPECT starts with \"#\"");
    }
}

static bool is_checkable(oo_text_lines head)
{
    static const char *const excuses[] = {
        "# NOT-RUN:", "# NOT-VALID:", "# REFERENCE:", "# NEW-RESULTS:", "# NO-DIFFERENCES:"};
    for (int i = 0; i < head.count; i++)
        for (int j = 0; j < OO_COUNT(excuses); j++)
            if (strncmp(head.items[i], excuses[j], strlen(excuses[j])) == 0)
                return false;
    return true;
}

oo_golden oo_read_golden(oo_arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    oo_golden test = {.path = path};
    test.folder = slash ? oo_memdup(arena, path, (size_t)(slash - path) + 1) : ".";
    const char *text = read_text(arena, path);
    oo_text_lines lines = trimmed_lines(arena, text);
    int at = 0;
    for (; at < lines.count && strcmp(lines.items[at], EXPECT) != 0; at++)
        if (strncmp(lines.items[at], RUN, strlen(RUN)) == 0)
            read_command(arena, &test, at, lines.items[at] + strlen(RUN));
    if (test.command.count == 0)
        fail_line(arena, &test, 0, "there is no line like \"# RUN: onnxopt -p PIPELINE %s\"");
    test.head = oo_split_lines(arena, text);
    test.head.count = at;
    test.checkable = is_checkable(test.head);
    test.has_expectation = at < lines.count;
    read_expectation(arena, &test, lines, at + 1);
    return test;
}

/* The text with each line in its exact form, and without the spaces between its words. */
static const char *without_layout(oo_arena *arena, oo_text_lines lines, int *exact_forms)
{
    oo_buffer text = {.arena = arena};
    for (int i = 0; i < lines.count; i++) {
        size_t start = text.size;
        bool quoted = false;
        for (const char *at = lines.items[i]; *at; at++) {
            if (!quoted && strncmp(at, EXACT_FORM, strlen(EXACT_FORM)) == 0) {
                text.size = start;
                at += strlen(EXACT_FORM) - 1;
                ++*exact_forms;
            } else if (quoted && *at == '\\' && at[1]) {
                oo_append(&text, at++, 2);
            } else if (quoted || *at != ' ') {
                quoted ^= *at == '"';
                oo_append(&text, at, 1);
            }
        }
    }
    return oo_buffer_text(&text);
}

/* As ONNX's syntax grows, what a golden has in an annotation comes to be printed plainly. */
static bool only_lost_annotations(oo_arena *arena, oo_text_lines expected, oo_text_lines actual)
{
    int before = 0, now = 0;
    const char *wanted = without_layout(arena, expected, &before);
    return strcmp(wanted, without_layout(arena, actual, &now)) == 0 && now < before;
}

const char *oo_golden_diff(oo_arena *arena, const oo_golden *test, const char *printed)
{
    oo_buffer diff = {.arena = arena};
    oo_text_lines actual = trimmed_lines(arena, printed);
    if (!only_lost_annotations(arena, test->expected, actual))
        oo_append_line_diff(&diff, test->expected, actual);
    return oo_buffer_text(&diff);
}

void oo_bless_golden(oo_arena *arena, const oo_golden *test, const char *printed)
{
    oo_text_lines actual = trimmed_lines(arena, printed);
    oo_buffer text = {.arena = arena};
    for (int i = 0; i < test->head.count; i++)
        oo_appendf(&text, "%s\n", test->head.items[i]);
    oo_appendf(&text, "%s\n", EXPECT);
    for (int i = 0; i < actual.count; i++)
        oo_appendf(&text, "#%s%s\n", actual.items[i][0] ? " " : "", actual.items[i]);
    oo_transaction *transaction = oo_transaction_begin(oo_arena_ctx(arena));
    oo_output_file *file = oo_transaction_add(transaction, test->path, OO_FILE_MODEL);
    oo_output_file_write(file, text.data, text.size);
    oo_output_file_finish(file);
    oo_transaction_commit(transaction, false);
}
