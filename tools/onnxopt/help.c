#include "tools/onnxopt/help.h"

#include <string.h>

#include "ir/eval/evaluate.h"
#include "ir/infer/infer.h"
#include "passes/lower/decompose/decompose.h"
#include "passes/manager/rule_groups.h"
#include "tools/onnxopt/options.h"

enum {
    PAGE_WIDTH = 96,
    NAME_WIDTH = 20,
    OPTION_WIDTH = 24
};

static const char usage[] =
    "onnxopt loads an ONNX model, runs graph rewrites on it and writes the result.\n"
    "\n"
    "Usage:\n"
    "  onnxopt [-p PIPELINE] MODEL [-o OUT] [options]\n"
    "  onnxopt info MODEL              inputs, outputs, signature, operator counts, sizes\n"
    "  onnxopt diff A B                what differs between two models or two weight files\n"
    "                                  (both take --json; diff also --rtol X and --atol X)\n"
    "  onnxopt test [--bless] PATH...  run golden files; with --check, also on onnxruntime\n"
    "\n"
    "MODEL is binary ONNX or ONNX text; - is standard input. OUT's ending picks the format:\n"
    ".onnx, .onnxtxt, .html or .dot. Without OUT, abbreviated text goes to standard output.\n"
    "\n"
    "Options:\n";

static const char examples[] =
    "\n"
    "Examples:\n"
    "  onnxopt model.onnx -o small.onnx\n"
    "  onnxopt -p decompose,joint model.onnx -o train.onnx\n"
    "  onnxopt -p 'decompose(keep=Gelu),joint(loss=1, wrt=fc.*)' model.onnx\n";

/* The words of the pipeline syntax, described as if they were passes. */
static const oo_pass keywords[] = {
    {.name = "none", .summary = "do nothing: only read and write the model"},
    {.name = "repeat",
     .summary = "repeat(a,b) runs its passes until nothing changes",
     .details = "It stops with a warning if they keep undoing each other's work."},
};

/* Continues a line that is `indent` wide. Line breaks in the text, and indents after them, stay. */
static void print_wrapped(FILE *stream, const char *text, int indent)
{
    int column = indent;
    while (*text) {
        int gap = (int)strspn(text, " ");
        int size = (int)strcspn(text + gap, " \n");
        if (column > indent && column + gap + size > PAGE_WIDTH) {
            column = fprintf(stream, "\n%*s", indent, "") - 1;
            text += gap;
            gap = 0;
        }
        column += fprintf(stream, "%.*s", gap + size, text);
        text += gap + size;
        if (*text == '\n' && *++text)
            column = fprintf(stream, "\n%*s", indent, "") - 1;
    }
    fputc('\n', stream);
}

static void print_entry(FILE *stream, const char *term, int width, const char *text)
{
    int used = fprintf(stream, "  %s", term);
    if (used >= width) {
        fputc('\n', stream);
        used = 0;
    }
    fprintf(stream, "%*s", width - used, "");
    print_wrapped(stream, text ? text : "", width);
}

static void print_option(FILE *stream, oo_arena *arena, const oo_option *option)
{
    static const char *const operands[] = {
        [OO_OPTION_NAME] = "NAME", [OO_OPTION_TEXT] = "TEXT",     [OO_OPTION_BOOL] = "true|false",
        [OO_OPTION_INT] = "INT",   [OO_OPTION_NUMBER] = "NUMBER", [OO_OPTION_SHAPE] = "SHAPE",
    };
    const char *key = strcmp(option->name, "*") == 0 ? "NAME" : option->name;
    const char *operand = option->choices ? option->choices : operands[option->kind];
    const char *text = oo_format(arena, "%s%s%s", option->summary ? option->summary : "",
                                 option->required ? " (required)" : "",
                                 option->repeats ? " (may be repeated)" : "");
    print_entry(stream, oo_format(arena, "%s=%s", key, operand), OPTION_WIDTH, text);
}

static void print_pass(FILE *stream, oo_session *session, const oo_pass *pass)
{
    oo_arena *arena = session->ctx->arena;
    fprintf(stream, "%s: %s\n", pass->name, pass->summary);
    if (pass->details) {
        fputc('\n', stream);
        print_wrapped(stream, pass->details, 0);
    }
    if (pass->options && pass->options->name)
        fputs("\nOptions:\n", stream);
    for (const oo_option *option = pass->options; option && option->name; option++)
        print_option(stream, arena, option);
    oo_run run = {.ctx = session->ctx, .scratch = arena, .session = session};
    oo_rule_names rules = oo_skippable_rules(&run, pass);
    if (rules.count)
        fputs("\nRules:\n", stream);
    for (int i = 0; i < rules.count; i++)
        fprintf(stream, "  %s\n", rules.items[i]);
}

static const oo_pass *find_topic(const oo_session *session, const char *topic)
{
    for (int i = 0; i < OO_COUNT(keywords); i++)
        if (strcmp(keywords[i].name, topic) == 0)
            return &keywords[i];
    return oo_require_pass(session, topic);
}

void print_help(FILE *stream, oo_session *session, const char *topic)
{
    if (topic) {
        print_pass(stream, session, find_topic(session, topic));
        return;
    }
    fputs(usage, stream);
    print_options(stream);
    fputs(examples, stream);
}

void print_passes(FILE *stream, const oo_session *session)
{
    for (int i = 0; i < session->passes.count; i++) {
        const oo_pass *pass = session->passes.items[i];
        print_entry(stream, pass->name, NAME_WIDTH, pass->summary);
    }
    for (int i = 0; i < OO_COUNT(keywords); i++)
        print_entry(stream, keywords[i].name, NAME_WIDTH, keywords[i].summary);
}

static const char *yes_or_dash(bool holds)
{
    return holds ? "yes" : "-";
}

void print_operators(FILE *stream, oo_session *session)
{
    static const char row[] = "%-28s%-8s%-9s%-15s%s\n";
    oo_run run = {.ctx = session->ctx, .session = session};
    const oo_rule_group *decompositions = oo_rules_of(&run, "decompose");
    const oo_rule_group *gradients = oo_rules_of(&run, "grad");
    fprintf(stream, row, "operator", "shapes", "folding", "decomposition", "gradient");
    for (oo_op op = OO_OP_UNKNOWN + 1; op < OO_OP_COUNT; op++) {
        bool lowers = decompositions->by_root[op].count > 0;
        bool has_rule = gradients->by_root[op].count > 0;
        fprintf(stream, row, oo_op_name(op), yes_or_dash(oo_has_shape_rule(op)),
                yes_or_dash(oo_can_evaluate(op)),
                lowers && !oo_op_is_composite(op) ? "on-request" : yes_or_dash(lowers),
                lowers && !has_rule ? "decomposed" : yes_or_dash(has_rule));
    }
}
