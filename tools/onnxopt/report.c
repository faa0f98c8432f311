#include "tools/onnxopt/report.h"

#include <inttypes.h>
#include <string.h>

#include "inspect/describe.h"
#include "tools/onnxopt/check_report.h"
#include "tools/onnxopt/display.h"

enum {
    PAGE_WIDTH = 96
};

static void print_count(FILE *stream, const char *label, int64_t before, int64_t after)
{
    fprintf(stream, "  %-12s %10" PRId64 " -> %" PRId64 "\n", label, before, after);
}

static void print_if_changed(FILE *stream, const char *label, int64_t before, int64_t after)
{
    if (before != after)
        print_count(stream, label, before, after);
}

/* The operators whose counts changed, in as many columns as fit. */
static void print_operators(FILE *stream, oo_arena *arena, const report *facts)
{
    oo_operator_changes changes = oo_compare_operators(arena, &facts->before, &facts->after);
    string_list cells = {0};
    int width = 0;
    for (int i = 0; i < changes.count; i++) {
        oo_operator_change change = changes.items[i];
        if (change.before == change.after)
            continue;
        const char *cell = oo_format(arena, "%s %" PRId64 " -> %" PRId64,
                                     oo_safe_text(arena, change.name), change.before, change.after);
        OO_PUSH(arena, &cells, cell);
        int size = (int)strnlen(cell, PAGE_WIDTH - 2);
        width = size > width ? size : width;
    }
    int columns = PAGE_WIDTH / (width + 2);
    for (int i = 0; i < cells.count; i++) {
        if (i % columns == columns - 1 || i == cells.count - 1)
            fprintf(stream, "  %s\n", cells.items[i]);
        else
            fprintf(stream, "  %-*s", width, cells.items[i]);
    }
}

static void print_summary(FILE *stream, oo_arena *arena, const report *facts)
{
    const oo_summary *before = &facts->before, *after = &facts->after;
    const char *output = facts->chosen->output ? facts->chosen->output : "-";
    fprintf(stream, "%s -> %s\n", oo_safe_text(arena, facts->chosen->input),
            oo_safe_text(arena, output));
    print_count(stream, "nodes", before->nodes, after->nodes);
    print_count(stream, "initializers", before->initializers, after->initializers);
    fprintf(stream, "  %-12s %10s -> %s\n", "weights", size_text(arena, before->weight_bytes),
            size_text(arena, after->weight_bytes));
    print_if_changed(stream, "inputs", before->inputs, after->inputs);
    print_if_changed(stream, "outputs", before->outputs, after->outputs);
    print_if_changed(stream, "functions", before->functions, after->functions);
    print_if_changed(stream, "opset", before->opset, after->opset);
    print_operators(stream, arena, facts);
    for (int i = 0; i < facts->session->reports.count; i++)
        fprintf(stream, "  %s\n", oo_safe_text(arena, facts->session->reports.items[i]));
}

static void print_rules(FILE *stream, oo_arena *arena, const oo_session *session)
{
    fputs(session->rule_counts.count > 0 ? "rules fired:\n" : "rules fired: none\n", stream);
    for (int i = 0; i < session->rule_counts.count; i++) {
        const oo_rule_count *entry = session->rule_counts.items[i];
        fprintf(stream, "  %8" PRId64 "  %s\n", entry->count, oo_safe_text(arena, entry->rule));
    }
}

static void print_times(FILE *stream, const report *facts)
{
    double total = 0;
    fputs("times:\n", stream);
    for (int i = 0; i < facts->times.count; i++) {
        stage_time stage = facts->times.items[i];
        fprintf(stream, "  %10.2f ms  %s\n", stage.seconds * 1e3, stage.name);
        total += stage.seconds;
    }
    fprintf(stream, "  %10.2f ms  total\n", total * 1e3);
}

static void add_times(oo_json *json, const report *facts)
{
    cJSON *times = oo_json_add_array(json, json->root, "times");
    for (int i = 0; i < facts->times.count; i++) {
        cJSON *entry = oo_json_add_object(json, times, NULL);
        oo_json_add_string(json, entry, "name", facts->times.items[i].name);
        oo_json_add_number(json, entry, "seconds", facts->times.items[i].seconds);
    }
}

static void print_json(console *c, const report *facts)
{
    oo_json json;
    cJSON *root = oo_json_open(&json, c->ctx);
    oo_json_add_string(&json, root, "input", facts->chosen->input);
    oo_json_add_string(&json, root, "output", facts->chosen->output);
    oo_json_add_string(&json, root, "pipeline", facts->chosen->pipeline);
    oo_describe_run(&json, facts->session, &facts->before, &facts->after);
    if (facts->check)
        add_check(&json, facts->check);
    if (facts->chosen->time_passes)
        add_times(&json, facts);
    print_json_report(c, &json);
}

void print_report(console *c, const report *facts)
{
    clear_progress(c);
    if (facts->chosen->json) {
        print_json(c, facts);
        return;
    }
    if (!facts->chosen->quiet)
        print_summary(c->err, c->ctx->arena, facts);
    if (!facts->chosen->quiet && facts->check)
        print_check(c->err, c->ctx->arena, facts->check);
    if (facts->chosen->stats)
        print_rules(c->err, c->ctx->arena, facts->session);
    if (facts->chosen->time_passes)
        print_times(c->err, facts);
}
