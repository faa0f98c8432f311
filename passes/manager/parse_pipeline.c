/* Reads a pipeline, and checks its arguments against the options that each pass declares. */
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/strings.h"
#include "passes/manager/pipeline.h"

enum {
    MAX_REPEAT_NESTING = 16
};

typedef struct {
    oo_session *session;
    oo_arena *arena;
    const char *text, *at;
} parser;

_Noreturn OO_PRINTF(4, 5) static void fail(const parser *p, const char *where, const char *hint,
                                           const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    oo_diagnostic error = {.status = OO_ERROR_USAGE, .file = "pipeline", .line = 1, .hint = hint};
    error.message = oo_vformat(p->arena, format, arguments);
    va_end(arguments);

    const char *line = p->text;
    for (const char *c = p->text; c < where; c++) {
        if (*c == '\n') {
            error.line++;
            line = c + 1;
        }
    }
    error.column = (int)(where - line) + 1;
    error.source_line = oo_memdup(p->arena, line, strcspn(line, "\n"));
    oo_raise(p->session->ctx, error);
}

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\n' || c == '\r';
}

static const char *skip_space(parser *p)
{
    while (is_space(*p->at))
        p->at++;
    return p->at;
}

static bool accept(parser *p, char c)
{
    if (*skip_space(p) != c)
        return false;
    p->at++;
    return true;
}

static void close_list(parser *p, char closer)
{
    if (!accept(p, closer))
        fail(p, p->at, *p->at ? "put a name or path with punctuation in double quotes" : NULL,
             "expected \",\" or \"%c\"", closer);
}

static const char *read_quoted(parser *p)
{
    const char *start = p->at++;
    oo_buffer text = {.arena = p->arena};
    for (; *p->at != '"'; p->at++) {
        if (!*p->at)
            fail(p, start, NULL, "this quotation is never closed");
        if (*p->at == '\\') {
            if (p->at[1] != '"' && p->at[1] != '\\')
                fail(p, p->at, NULL, "the only escapes are \\\" and \\\\");
            p->at++;
        }
        oo_append(&text, p->at, 1);
    }
    p->at++;
    return oo_buffer_text(&text);
}

/* Reads up to one of `stops`, less the space around it. */
static const char *read_bare(parser *p, const char *stops, const char *what)
{
    const char *start = skip_space(p);
    size_t size = strcspn(start, stops);
    while (size > 0 && is_space(start[size - 1]))
        size--;
    if (size == 0)
        fail(p, start, NULL, "expected %s", what);
    p->at += size;
    return oo_memdup(p->arena, start, size);
}

static const char *read_word(parser *p, const char *stops, const char *what, bool *quoted)
{
    *quoted = *skip_space(p) == '"';
    return *quoted ? read_quoted(p) : read_bare(p, stops, what);
}

static void read_shape(parser *p, oo_argument *argument)
{
    const char *start = p->at - 1;
    OO_VEC(const char *) items = {0};
    if (!accept(p, ']')) {
        do {
            bool quoted;
            const char *item = read_word(p, ",()[]\"", "a dimension", &quoted);
            OO_PUSH(p->arena, &items, item);
        } while (accept(p, ','));
        close_list(p, ']');
    }
    argument->items = items.items;
    argument->item_count = items.count;
    argument->text = oo_memdup(p->arena, start, (size_t)(p->at - start));
}

static void read_value(parser *p, oo_argument *argument)
{
    const char *start = skip_space(p);
    if (accept(p, '[')) {
        read_shape(p, argument);
        return;
    }
    argument->text = read_word(p, ",()\"", "a value", &argument->quoted);
    const char *digits = argument->text + (argument->text[0] == '-');
    argument->is_integer = !argument->quoted && *digits && !digits[strspn(digits, "0123456789")];
    if (argument->is_integer && !oo_parse_int64(argument->text, NULL, &argument->integer))
        fail(p, start, NULL, "this integer is too large");
    argument->number = (double)argument->integer;
}

static const oo_option *find_option(const parser *p, const char *where, const oo_pass *pass,
                                    const char *key, bool quoted)
{
    const oo_option *any = NULL, *named = NULL;
    OO_VEC(const char *) names = {0};
    for (const oo_option *option = pass->options; option && option->name; option++) {
        if (strcmp(option->name, key) == 0)
            named = option;
        if (strcmp(option->name, "*") == 0)
            any = option;
        OO_PUSH(p->arena, &names, option->name);
    }
    if (named && !(any && quoted))
        return named;
    if (any)
        return any;
    const char *nearest = oo_nearest(p->arena, key, names.items, names.count);
    const char *hint = nearest ? oo_format(p->arena, "did you mean %s?", nearest)
                               : oo_format(p->arena, "see --help %s", pass->name);
    fail(p, where, hint, "%s has no option %s", pass->name, oo_quoted(p->arena, key));
}

static bool is_choice(const char *choices, const char *word)
{
    for (const char *at = choices;; at++) {
        size_t size = strcspn(at, "|");
        if (size == strlen(word) && strncmp(at, word, size) == 0)
            return true;
        at += size;
        if (!*at)
            return false;
    }
}

/* Fills in the argument's meaning. Returns what the option takes, if the argument is not that. */
static const char *interpret(const oo_option *option, oo_argument *argument)
{
    const char *end;
    switch (option->kind) {
    case OO_OPTION_NAME:
        return argument->item_count < 0 ? NULL : "one name (repeat the key for several)";
    case OO_OPTION_TEXT:
        if (option->choices)
            return is_choice(option->choices, argument->text) ? NULL : option->choices;
        return argument->item_count < 0 ? NULL : "one word (repeat the key for several)";
    case OO_OPTION_BOOL:
        argument->integer = strcmp(argument->text, "true") == 0;
        return is_choice("true|false", argument->text) ? NULL : "true or false";
    case OO_OPTION_INT:
        return argument->is_integer ? NULL : "an integer";
    case OO_OPTION_NUMBER:
        if (oo_parse_double(argument->text, &end, &argument->number) && !*end &&
            isfinite(argument->number))
            return NULL;
        return "a number";
    case OO_OPTION_SHAPE:
        break;
    }
    return NULL;
}

static bool has_argument(const oo_step *step, const char *key)
{
    for (int i = 0; i < step->arguments.count; i++)
        if (!step->arguments.items[i].key_is_free && strcmp(step->arguments.items[i].key, key) == 0)
            return true;
    return false;
}

static void read_argument(parser *p, oo_step *step)
{
    const char *key_at = skip_space(p);
    const oo_pass *pass = step->pass;
    oo_argument argument = {.item_count = -1};
    argument.key = read_word(p, "=,()\"", "an option", &argument.key_quoted);
    const char *key = oo_quoted(p->arena, argument.key);
    if (!accept(p, '='))
        fail(p, p->at, oo_format(p->arena, "options are KEY=VALUE; see --help %s", pass->name),
             "expected \"=\" after %s", key);
    const oo_option *option = find_option(p, key_at, pass, argument.key, argument.key_quoted);
    argument.key_is_free = strcmp(option->name, "*") == 0;
    if (!option->repeats && has_argument(step, argument.key))
        fail(p, key_at, NULL, "%s takes %s only once", pass->name, key);

    const char *value_at = skip_space(p);
    read_value(p, &argument);
    const char *wanted = interpret(option, &argument);
    if (wanted)
        fail(p, value_at, NULL, "option %s of %s takes %s, not %s", key, pass->name, wanted,
             oo_quoted(p->arena, argument.text));
    OO_PUSH(p->arena, &step->arguments, argument);
}

static void check_required(const parser *p, const char *where, const oo_step *step)
{
    for (const oo_option *option = step->pass->options; option && option->name; option++) {
        bool any_key = strcmp(option->name, "*") == 0;
        bool given = any_key ? step->arguments.count > 0 : has_argument(step, option->name);
        if (option->required && !given)
            fail(p, where, oo_format(p->arena, "see --help %s", step->pass->name),
                 "%s needs the option %s=", step->pass->name, any_key ? "NAME" : option->name);
    }
}

static oo_step read_pass(parser *p, const char *where, const char *name)
{
    oo_step step = {.pass = oo_find_pass(p->session, name)};
    if (!step.pass)
        fail(p, where, oo_suggest_pass(p->session, name), "unknown pass %s",
             oo_quoted(p->arena, name));
    if (accept(p, '(') && !accept(p, ')')) {
        do
            read_argument(p, &step);
        while (accept(p, ','));
        close_list(p, ')');
    }
    check_required(p, where, &step);
    return step;
}

static const oo_pipeline *read_pipeline(parser *p, int depth)
{
    oo_pipeline *pipeline = OO_NEW(p->arena, oo_pipeline);
    do {
        const char *where = skip_space(p);
        const char *name = read_bare(p, ",()= \t\r\n", "the name of a pass");
        oo_step step = {0};
        if (strcmp(name, "none") == 0)
            continue;
        if (strcmp(name, "repeat") != 0) {
            step = read_pass(p, where, name);
        } else if (depth == MAX_REPEAT_NESTING) {
            fail(p, where, NULL, "repeat nests beyond the limit of %d", MAX_REPEAT_NESTING);
        } else if (accept(p, '(')) {
            step.repeated = read_pipeline(p, depth + 1);
            close_list(p, ')');
        } else {
            fail(p, p->at, "repeat(cse,dce)", "expected the passes to repeat, in parentheses");
        }
        OO_PUSH(p->arena, &pipeline->steps, step);
    } while (accept(p, ','));
    return pipeline;
}

const oo_pipeline *oo_parse_pipeline(oo_session *session, const char *text)
{
    parser p = {.session = session, .arena = session->ctx->arena, .text = text, .at = text};
    const oo_pipeline *pipeline = read_pipeline(&p, 0);
    if (*skip_space(&p))
        fail(&p, p.at, "options stand in parentheses: PASS(KEY=VALUE),PASS",
             "expected \",\" or the end of the pipeline");
    return pipeline;
}
