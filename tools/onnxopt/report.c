#include "report.h"

#include <inttypes.h>
#include <string.h>

#include "check_report.h"
#include "display.h"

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
static void print_operators(console *c, const onnxopt_report *run)
{
    FILE *stream = c->err;
    string_list cells = {0};
    int width = 0;
    for (size_t i = 0; i < run->operator_change_count; i++) {
        const onnxopt_operator_change *change = run->operator_changes[i];
        const char *cell = format_text(c, "%s %" PRId64 " -> %" PRId64, printable(c, change->name),
                                       change->before, change->after);
        append_string(c, &cells, cell);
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

static void print_summary(console *c, const report *facts, const onnxopt_report *run)
{
    FILE *stream = c->err;
    const onnxopt_summary *before = run->before, *after = run->after;
    const options *chosen = facts->chosen;
    fputs(printable(c, chosen->input), stream);
    if (chosen->dry_run)
        fputs(": a dry run, which writes nothing\n", stream);
    else
        fprintf(stream, " -> %s\n", printable(c, chosen->output ? chosen->output : "-"));
    print_count(stream, "nodes", before->nodes, after->nodes);
    print_count(stream, "initializers", before->initializers, after->initializers);
    fprintf(stream, "  %-12s %10s -> %s\n", "weights", size_text(before->weight_bytes).text,
            size_text(after->weight_bytes).text);
    print_if_changed(stream, "inputs", before->inputs, after->inputs);
    print_if_changed(stream, "outputs", before->outputs, after->outputs);
    print_if_changed(stream, "functions", before->functions, after->functions);
    print_if_changed(stream, "opset", before->opset, after->opset);
    print_operators(c, run);
    for (size_t i = 0; i < run->note_count; i++)
        fprintf(stream, "  %s\n", printable(c, run->notes[i]));
}

static void print_rules(console *c, const onnxopt_report *run)
{
    fputs(run->rule_count > 0 ? "rules fired:\n" : "rules fired: none\n", c->err);
    for (size_t i = 0; i < run->rule_count; i++)
        fprintf(c->err, "  %8" PRId64 "  %s\n", run->rules[i]->count,
                printable(c, run->rules[i]->rule));
}

static void print_times(FILE *stream, const report *facts)
{
    double total = 0;
    fputs("times:\n", stream);
    for (int i = 0; i < facts->time_count; i++) {
        stage_time stage = facts->times[i];
        fprintf(stream, "  %10.2f ms  %s\n", stage.seconds * 1e3, stage.name);
        total += stage.seconds;
    }
    fprintf(stream, "  %10.2f ms  total\n", total * 1e3);
}

static const char *json_times(console *c, const report *facts)
{
    const char *entries = "";
    for (int i = 0; i < facts->time_count; i++)
        entries = format_text(c, "%s%s{\"name\":%s,\"seconds\":%.15g}", entries, i ? "," : "",
                              json_string(c, facts->times[i].name), facts->times[i].seconds);
    return format_text(c, ",\"times\":[%s]", entries);
}

/* The members that only some runs have. */
static const char *json_extras(console *c, const report *facts)
{
    const options *chosen = facts->chosen;
    const char *text = chosen->dry_run ? ",\"dry_run\":true" : "";
    if (chosen->target)
        text = format_text(c, "%s,\"target\":%s", text, json_string(c, chosen->target));
    if (facts->values)
        text =
            format_text(c, "%s,\"initial_values\":%s", text, json_string(c, facts->values->path));
    return format_text(c, "%s%s", text, chosen->time_passes ? json_times(c, facts) : "");
}

static void print_json_report(console *c, const report *facts)
{
    const options *chosen = facts->chosen;
    const char *run = members_of(c, need(c, onnxopt_pipeline_report_json(facts->pipeline)));
    print_json(c, c->err,
               format_text(c, "\"input\":%s,\"output\":%s,\"pipeline\":%s,%s%s",
                           json_string(c, chosen->input),
                           json_string(c, chosen->dry_run ? NULL : chosen->output),
                           json_string(c, chosen->pipeline), run, json_extras(c, facts)));
}

void print_report(console *c, const report *facts)
{
    clear_progress(c);
    if (facts->chosen->json) {
        print_json_report(c, facts);
        return;
    }
    const onnxopt_report *run = need(c, onnxopt_pipeline_report(facts->pipeline));
    const onnxopt_check_result *check = onnxopt_pipeline_check_result(facts->pipeline);
    if (!facts->chosen->quiet)
        print_summary(c, facts, run);
    if (!facts->chosen->quiet && check)
        print_check(c, check);
    if (facts->chosen->stats)
        print_rules(c, run);
    if (facts->chosen->time_passes)
        print_times(c->err, facts);
}
