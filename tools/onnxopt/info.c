/* onnxopt info: what a model or a weight file holds. No weight is read. */
#include "inspect/describe.h"
#include "ir/graph/signature.h"
#include "tools/onnxopt/commands.h"
#include "tools/onnxopt/display.h"
#include "tools/onnxopt/inspect.h"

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

static void print_rows(console *c, const char *heading, oo_rows list)
{
    oo_arena *arena = c->ctx->arena;
    int name_width = 0;
    int type_width = 0;
    for (int i = 0; i < list.count; i++) {
        name_width = widen(name_width, list.items[i].name);
        type_width = widen(type_width, list.items[i].type);
    }
    fprintf(c->out, "%s (%d):\n", heading, list.count);
    for (int i = 0; i < list.count; i++) {
        oo_row item = list.items[i];
        fprintf(c->out, "  %-*s  %-*s", name_width, oo_safe_text(arena, item.name),
                item.kind || item.has_default ? type_width : 0, oo_safe_text(arena, item.type));
        if (item.kind)
            fprintf(c->out, "  %s", item.kind);
        if (item.target && strcmp(item.target, item.name) != 0)
            fprintf(c->out, " of %s", oo_safe_text(arena, item.target));
        fputs(item.has_default ? "  (has a default)\n" : "\n", c->out);
    }
}

static void print_totals(console *c, const char *heading, oo_weight_totals totals)
{
    if (totals.count)
        fprintf(c->out, "%s:\n", heading);
    for (int i = 0; i < totals.count; i++) {
        oo_weight_total total = totals.items[i];
        fprintf(c->out, "  %-15s %6" PRId64 " %-7s %13" PRId64 " elements %11s\n", total.label,
                total.tensors, total.tensors == 1 ? "tensor" : "tensors", total.elements,
                size_text(c->ctx->arena, total.bytes));
    }
}

static int commonest_first(const void *left, const void *right)
{
    const oo_operator_count *a = left;
    const oo_operator_count *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return strcmp(a->name, b->name);
}

static void print_operators(console *c, oo_model *model)
{
    oo_summary summary = oo_summarize(c->ctx->arena, model);
    fprintf(c->out, "nodes (%" PRId64 "):\n", summary.nodes);
    if (summary.operators.count)
        qsort(summary.operators.items, (size_t)summary.operators.count, sizeof(oo_operator_count),
              commonest_first);
    int width = 0;
    for (int i = 0; i < summary.operators.count; i++)
        width = widen(width, summary.operators.items[i].name);
    for (int i = 0; i < summary.operators.count; i++)
        fprintf(c->out, "  %-*s %7" PRId64 "\n", width,
                oo_safe_text(c->ctx->arena, summary.operators.items[i].name),
                summary.operators.items[i].count);
}

static void print_header(console *c, const oo_model *model)
{
    oo_arena *arena = c->ctx->arena;
    fprintf(c->out, "IR version: %" PRId64 "\nopsets:", model->ir_version);
    for (int i = 0; i < model->opsets.count; i++)
        fprintf(c->out, "%s %s %" PRId64, i ? "," : "",
                oo_safe_text(arena, oo_domain_name(model->opsets.items[i].domain)),
                model->opsets.items[i].version);
    fputc('\n', c->out);
    if (model->producer_name && *model->producer_name)
        fprintf(c->out, "producer: %s %s\n", oo_safe_text(arena, model->producer_name),
                oo_safe_text(arena, model->producer_version ? model->producer_version : ""));
    if (model->functions.count)
        fprintf(c->out, "functions: %d\n", model->functions.count);
    if (model->has_signature)
        fputs("signature: in the kinds below\n", c->out);
}

static void print_text(console *c, const subject *file)
{
    oo_arena *arena = c->ctx->arena;
    if (file->model) {
        print_header(c, file->model);
        print_rows(c, "inputs", oo_input_rows(file->model));
        print_rows(c, "outputs", oo_output_rows(file->model));
        print_operators(c, file->model);
        print_totals(c, "weights", oo_totals_by_role(arena, file->model));
    } else {
        print_rows(c, "tensors", oo_tensor_rows(c->ctx, file->weights));
    }
    print_totals(c, "stored", oo_totals_by_dtype(arena, file->weights));
}

static void print_json(console *c, const subject *file)
{
    oo_json json;
    oo_json_open(&json, c->ctx);
    oo_describe_file(&json, file->model, file->weights);
    print_json_result(c, &json);
}

static void show_info(console *c, const inspection *job)
{
    clear_progress(c);
    (job->json ? print_json : print_text)(c, &job->subjects[0]);
}

int command_info(int argc, char **argv)
{
    return run_inspection(argc, argv, 1, show_info);
}
