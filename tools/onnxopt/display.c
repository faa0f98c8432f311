#include "display.h"

#include <string.h>

#include "common.h"

enum {
    ESCAPE_WIDTH = 4,  /* \xNN */
    EXCERPT_SIDE = 80, /* bytes of a source line to show on each side of the column */
};

/* Prints one character, and returns its size in bytes; adds the columns it takes to `*width`. */
static int print_character(FILE *stream, const char *text, int *width)
{
    int size = (int)onnxopt_printable_size(text);
    *width += size ? 1 : ESCAPE_WIDTH;
    if (size)
        fwrite(text, 1, (size_t)size, stream);
    else
        fprintf(stream, "\\x%02x", (unsigned char)*text);
    return size ? size : 1;
}

void print_safely(FILE *stream, const char *text)
{
    int width = 0;
    while (*text)
        text += print_character(stream, text, &width);
}

void print_lines(FILE *stream, const char *text)
{
    int width = 0;
    while (*text) {
        size_t size = strcspn(text, "\n");
        const char *end = text + size - (size > 0 && text[size - 1] == '\r');
        for (const char *at = text; at < end;)
            at += print_character(stream, at, &width);
        fputc('\n', stream);
        text += size + (text[size] == '\n');
    }
}

static void print_excerpt(FILE *stream, const char *line, int column)
{
    size_t size = strcspn(line, "\r\n");
    size_t caret = (size_t)column - 1 < size ? (size_t)column - 1 : size;
    size_t at = caret > EXCERPT_SIDE ? caret - EXCERPT_SIDE : 0;
    size_t end = size - caret > EXCERPT_SIDE ? caret + EXCERPT_SIDE : size;
    int width = fprintf(stream, "  %s", at > 0 ? "..." : "");
    int caret_width = width;
    while (at < end) {
        at += (size_t)print_character(stream, line[at] == '\t' ? " " : line + at, &width);
        if (at <= caret)
            caret_width = width;
    }
    fprintf(stream, "%s\n%*s^\n", at < size ? "..." : "", caret_width, "");
}

static void print_detail(FILE *stream, const char *label, const char *text, bool has_lines)
{
    if (!text)
        return;
    int indent = fprintf(stream, "  %s: ", label), width = 0;
    while (*text) {
        if (*text == '\n' && text[1] && has_lines) {
            fprintf(stream, "\n%*s", indent, "");
            text++;
        }
        text += print_character(stream, text, &width);
    }
    fputc('\n', stream);
}

void print_diagnostic(FILE *stream, const onnxopt_diagnostic *diagnostic)
{
    print_safely(stream, diagnostic->file ? diagnostic->file : "onnxopt");
    if (diagnostic->line > 0)
        fprintf(stream, ":%d", diagnostic->line);
    if (diagnostic->line > 0 && diagnostic->column > 0)
        fprintf(stream, ":%d", diagnostic->column);
    fputs(diagnostic->status == ONNXOPT_OK ? ": warning: " : ": error: ", stream);
    print_safely(stream, diagnostic->message);
    fputc('\n', stream);
    if (diagnostic->source_line && diagnostic->column > 0)
        print_excerpt(stream, diagnostic->source_line, diagnostic->column);
    print_detail(stream, "in", diagnostic->place, false);
    print_detail(stream, "why", diagnostic->why, true);
    print_detail(stream, "try", diagnostic->hint, false);
}

short_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double size = (double)bytes;
    int unit = 0;
    for (; size >= 1024 && unit + 1 < COUNT(units); unit++)
        size /= 1024;
    short_text result;
    (void)snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, size, units[unit]);
    return result;
}
