#include "help.h"

#include <string.h>

#include "options.h"
#include "train_options.h"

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
    "  onnxopt train [-p PIPELINE] MODEL --data FILE -o OUT [options]\n"
    "                                  train on onnxruntime; see onnxopt train --help\n"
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
static const onnxopt_pass_info keywords[] = {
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
    print_wrapped(stream, text, width);
}

static void print_option(console *c, const onnxopt_option_info *option)
{
    static const char *const operands[] = {
        [ONNXOPT_OPTION_NAME] = "NAME",       [ONNXOPT_OPTION_TEXT] = "TEXT",
        [ONNXOPT_OPTION_BOOL] = "true|false", [ONNXOPT_OPTION_INT] = "INT",
        [ONNXOPT_OPTION_NUMBER] = "NUMBER",   [ONNXOPT_OPTION_SHAPE] = "SHAPE",
    };
    const char *key = strcmp(option->name, "*") == 0 ? "NAME" : option->name;
    const char *operand = option->choices ? option->choices : operands[option->kind];
    const char *text =
        format_text(c, "%s%s%s", option->summary, option->required ? " (required)" : "",
                    option->repeats ? " (may be repeated)" : "");
    print_entry(c->out, format_text(c, "%s=%s", key, operand), OPTION_WIDTH, text);
}

static void print_pass(console *c, const onnxopt_pass_info *pass)
{
    fprintf(c->out, "%s: %s\n", pass->name, pass->summary);
    if (pass->details) {
        fputc('\n', c->out);
        print_wrapped(c->out, pass->details, 0);
    }
    if (pass->option_count)
        fputs("\nOptions:\n", c->out);
    for (size_t i = 0; i < pass->option_count; i++)
        print_option(c, pass->options[i]);
}

static void print_topic(console *c, const char *topic)
{
    for (int i = 0; i < COUNT(keywords); i++) {
        if (strcmp(keywords[i].name, topic) == 0) {
            print_pass(c, &keywords[i]);
            return;
        }
    }
    print_pass(c, need(c, onnxopt_describe_pass(c->context, topic)));
    const char *const *rules = need(c, onnxopt_pass_rules(c->context, topic));
    if (*rules)
        fputs("\nRules:\n", c->out);
    for (; *rules; rules++)
        fprintf(c->out, "  %s\n", *rules);
}

void print_help(console *c, const char *topic)
{
    if (topic && strcmp(topic, "train") == 0) {
        print_train_help(c->out);
        return;
    }
    if (topic) {
        print_topic(c, topic);
        return;
    }
    fputs(usage, c->out);
    print_options(c->out);
    fputs(examples, c->out);
}

void print_passes(console *c)
{
    const char *name;
    for (size_t i = 0; (name = onnxopt_pass_name(c->context, i)); i++)
        print_entry(c->out, name, NAME_WIDTH, onnxopt_pass_summary(c->context, i));
    for (int i = 0; i < COUNT(keywords); i++)
        print_entry(c->out, keywords[i].name, NAME_WIDTH, keywords[i].summary);
}

void print_targets(console *c)
{
    const onnxopt_target_info *target;
    for (size_t i = 0; (target = onnxopt_describe_target(c->context, i)); i++)
        print_entry(
            c->out, target->name, NAME_WIDTH,
            format_text(c, "%sopsets %d to %d%s",
                        target->release ? format_text(c, "release %s, ", target->release) : "",
                        (int)target->first_opset, (int)target->last_opset,
                        target->feeds_defaults ? "" : "; initial values go to OUT.safetensors"));
    if (onnxopt_error(c->context))
        need(c, target);
}

static const char *yes_or_dash(bool holds)
{
    return holds ? "yes" : "-";
}

void print_operators(console *c)
{
    static const char row[] = "%-27s %-8s%-9s%-15s%s\n";
    const onnxopt_operator_info *const *list = need(c, onnxopt_list_operators(c->context));
    fprintf(c->out, row, "operator", "shapes", "folding", "decomposition", "gradient");
    for (; *list; list++) {
        const onnxopt_operator_info *op = *list;
        bool dotted = !op->is_standard && *op->domain;
        const char *name = dotted ? format_text(c, "%s.%s", op->domain, op->name) : op->name;
        bool lowers = op->has_decomposition;
        fprintf(
            c->out, row, printable(c, name), yes_or_dash(op->has_shapes), yes_or_dash(op->can_fold),
            lowers && !op->decomposes_by_default ? "on-request" : yes_or_dash(lowers),
            lowers && !op->has_gradient_rule ? "decomposed" : yes_or_dash(op->has_gradient_rule));
    }
}
