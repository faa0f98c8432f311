/* onnxopt info: what a model or a weight file holds. No weight is read. */
#include "commands.h"
#include "display.h"
#include "inspect.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    WIDEST_COLUMN = 64
};

static int widen(int width, const char *text)
{
    int size = (int)strnlen(text, WIDEST_COLUMN);
    return size > width ? size : width;
}

static void print_entries(console *c, const char *heading, const onnxopt_entry *const *entries,
                          size_t count)
{
    int name_width = 0;
    int type_width = 0;
    for (size_t i = 0; i < count; i++) {
        name_width = widen(name_width, entries[i]->name);
        type_width = widen(type_width, entries[i]->type);
    }
    fprintf(c->out, "%s (%zu):\n", heading, count);
    for (size_t i = 0; i < count; i++) {
        const onnxopt_entry *item = entries[i];
        fprintf(c->out, "  %-*s  %-*s", name_width, printable(c, item->name),
                item->kind || item->has_default ? type_width : 0, printable(c, item->type));
        if (item->kind)
            fprintf(c->out, "  %s", item->kind);
        if (item->target && strcmp(item->target, item->name) != 0)
            fprintf(c->out, " of %s", printable(c, item->target));
        fputs(item->has_default ? "  (has a default)\n" : "\n", c->out);
    }
}

static void print_totals(console *c, const char *heading, const onnxopt_weight_total *const *totals,
                         size_t count)
{
    if (count)
        fprintf(c->out, "%s:\n", heading);
    for (size_t i = 0; i < count; i++) {
        const onnxopt_weight_total *total = totals[i];
        fprintf(c->out, "  %-15s %6" PRId64 " %-7s %13" PRId64 " elements %11s\n", total->label,
                total->tensors, total->tensors == 1 ? "tensor" : "tensors", total->elements,
                size_text(total->bytes).text);
    }
}

static int commonest_first(const void *left, const void *right)
{
    const onnxopt_operator_count *a = left;
    const onnxopt_operator_count *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return strcmp(a->name, b->name);
}

static void print_operators(console *c, const onnxopt_summary *summary)
{
    fprintf(c->out, "nodes (%" PRId64 "):\n", summary->nodes);
    size_t count = summary->operator_count;
    onnxopt_operator_count *sorted = allocate(c, count, sizeof *sorted);
    int width = 0;
    for (size_t i = 0; i < count; i++) {
        sorted[i] = *summary->operators[i];
        width = widen(width, sorted[i].name);
    }
    qsort(sorted, count, sizeof *sorted, commonest_first);
    for (size_t i = 0; i < count; i++)
        fprintf(c->out, "  %-*s %7" PRId64 "\n", width, printable(c, sorted[i].name),
                sorted[i].count);
}

static void print_header(console *c, const onnxopt_info *info)
{
    fprintf(c->out, "IR version: %" PRId64 "\nopsets:", info->ir_version);
    for (size_t i = 0; i < info->opset_count; i++)
        fprintf(c->out, "%s %s %" PRId64, i ? "," : "", printable(c, info->opsets[i]->domain),
                info->opsets[i]->version);
    fputc('\n', c->out);
    if (info->producer_name && *info->producer_name)
        fprintf(c->out, "producer: %s %s\n", printable(c, info->producer_name),
                printable(c, info->producer_version ? info->producer_version : ""));
    if (info->summary->functions)
        fprintf(c->out, "functions: %" PRId64 "\n", info->summary->functions);
    if (info->has_signature)
        fputs("signature: in the kinds below\n", c->out);
}

static void print_text(console *c, const onnxopt_info *info)
{
    if (info->summary) {
        print_header(c, info);
        print_entries(c, "inputs", info->inputs, info->input_count);
        print_entries(c, "outputs", info->outputs, info->output_count);
        print_operators(c, info->summary);
        print_totals(c, "weights", info->roles, info->role_count);
    } else {
        print_entries(c, "tensors", info->tensors, info->tensor_count);
    }
    print_totals(c, "stored", info->element_types, info->element_type_count);
}

static void show_info(console *c, const inspection *job)
{
    onnxopt_contents *contents = job->subjects[0].contents;
    clear_progress(c);
    if (c->json)
        print_json(c, c->out, members_of(c, need(c, onnxopt_describe_json(contents))));
    else
        print_text(c, need(c, onnxopt_describe(contents)));
}

int command_info(int argc, char **argv)
{
    return run_inspection(argc, argv, 1, show_info);
}
