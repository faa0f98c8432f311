/* onnxopt diff: what differs between two models, or two sets of weights. */
#include "inspect/compare.h"
#include "inspect/line_diff.h"
#include "inspect/summary.h"
#include "tools/onnxopt/commands.h"
#include "tools/onnxopt/display.h"
#include "tools/onnxopt/inspect.h"

#include <inttypes.h>

typedef struct {
    oo_interface_changes interface;
    oo_operator_changes operators; /* those whose counts differ */
    oo_buffer graph;               /* the hunks of a unified diff */
    oo_weight_pairs weights;
    int differing_weights;
} findings;

static void append_to_buffer(void *buffer, const void *data, size_t size)
{
    oo_append(buffer, data, size);
}

static text_lines lines_of(oo_model *model)
{
    oo_buffer text = {.arena = model->ctx->arena};
    oo_print_model(model, (oo_sink){append_to_buffer, &text}, true);
    return split_lines(text.arena, oo_buffer_text(&text));
}

static void compare_models(oo_arena *arena, findings *found, oo_model *before, oo_model *after)
{
    found->interface = oo_compare_interfaces(arena, before, after);
    oo_summary old = oo_summarize(arena, before);
    oo_summary fresh = oo_summarize(arena, after);
    oo_operator_changes all = oo_compare_operators(arena, &old, &fresh);
    for (int i = 0; i < all.count; i++)
        if (all.items[i].before != all.items[i].after)
            OO_PUSH(arena, &found->operators, all.items[i]);
    oo_equalize_weights(found->weights);
    append_line_diff(&found->graph, lines_of(before), lines_of(after));
}

static findings compare(oo_arena *arena, const inspection *job)
{
    const subject *before = &job->subjects[0];
    const subject *after = &job->subjects[1];
    findings found = {.graph = {.arena = arena}};
    found.weights = oo_compare_weights(arena, before->weights, after->weights, job->tolerance);
    for (int i = 0; i < found.weights.count; i++)
        found.differing_weights += !oo_weight_pair_passes(&found.weights.items[i]);
    if (before->model && after->model)
        compare_models(arena, &found, before->model, after->model);
    return found;
}

static bool any_difference(const findings *found)
{
    return found->interface.count || found->operators.count || found->graph.size ||
           found->differing_weights;
}

static const char *name_of(const oo_weight_pair *pair)
{
    return pair->before ? pair->before->name : pair->after->name;
}

static void print_line(console *c, const char *format, ...) OO_PRINTF(2, 3);

static void print_line(console *c, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *line = oo_vformat(c->ctx->arena, format, arguments);
    va_end(arguments);
    print_safely(c->out, line);
    fputc('\n', c->out);
}

static void print_interface(console *c, const inspection *job, oo_interface_changes changes)
{
    if (changes.count)
        print_line(c, "interface:");
    for (int i = 0; i < changes.count; i++) {
        oo_interface_change change = changes.items[i];
        if (change.before && change.after)
            print_line(c, "  %s %s: %s -> %s", change.what, change.name, change.before,
                       change.after);
        else
            print_line(c, "  %s %s: only in %s (%s)", change.what, change.name,
                       job->subjects[!change.before].path,
                       change.before ? change.before : change.after);
    }
}

static void print_weights(console *c, const inspection *job, const findings *found)
{
    if (found->differing_weights)
        print_line(c, "weights (%d of %d differ):", found->differing_weights, found->weights.count);
    for (int i = 0; i < found->weights.count; i++) {
        const oo_weight_pair *pair = &found->weights.items[i];
        const oo_weight *present = pair->before ? pair->before : pair->after;
        if (!pair->before || !pair->after)
            print_line(c, "  %s: only in %s (%s)", present->name, job->subjects[!pair->before].path,
                       oo_tensor_type_text(c->ctx, present->tensor));
        else if (!oo_weight_pair_passes(pair))
            print_line(c, "  %s: %s", present->name,
                       oo_difference_text(c->ctx->arena, &pair->difference));
    }
}

static void print_agreement(console *c, oo_weight_pairs weights)
{
    const oo_weight_pair *worst = NULL;
    for (int i = 0; i < weights.count; i++)
        if (weights.items[i].difference.max_absolute > (worst ? worst->difference.max_absolute : 0))
            worst = &weights.items[i];
    print_line(c, "no differences");
    if (worst)
        print_line(c, "  furthest apart is %s: %s", name_of(worst),
                   oo_difference_text(c->ctx->arena, &worst->difference));
}

static void print_text(console *c, const inspection *job, findings *found)
{
    print_interface(c, job, found->interface);
    if (found->operators.count)
        print_line(c, "operators:");
    for (int i = 0; i < found->operators.count; i++) {
        oo_operator_change change = found->operators.items[i];
        print_line(c, "  %s: %" PRId64 " -> %" PRId64, change.name, change.before, change.after);
    }
    print_weights(c, job, found);
    if (found->graph.size) {
        print_line(c, "graph:");
        print_line(c, "--- %s", job->subjects[0].path);
        print_line(c, "+++ %s", job->subjects[1].path);
        text_lines lines = split_lines(c->ctx->arena, oo_buffer_text(&found->graph));
        for (int i = 0; i < lines.count; i++)
            print_line(c, "%s", lines.items[i]);
    }
    if (!any_difference(found))
        print_agreement(c, found->weights);
}

static void add_weights(oo_json *json, oo_weight_pairs weights)
{
    cJSON *entries = oo_json_add_array(json, json->root, "weights");
    for (int i = 0; i < weights.count; i++) {
        const oo_weight_pair *pair = &weights.items[i];
        cJSON *entry = oo_json_add_object(json, entries, NULL);
        oo_json_add_string(json, entry, "name", name_of(pair));
        oo_json_add_string(json, entry, "a",
                           pair->before ? oo_tensor_type_text(json->ctx, pair->before->tensor)
                                        : NULL);
        oo_json_add_string(json, entry, "b",
                           pair->after ? oo_tensor_type_text(json->ctx, pair->after->tensor)
                                       : NULL);
        if (pair->before && pair->after)
            oo_difference_to_json(json, entry, &pair->difference);
        else
            oo_json_add_bool(json, entry, "passes", false);
    }
}

static void print_json(console *c, findings *found)
{
    oo_json json;
    cJSON *root = oo_json_open(&json, c->ctx);
    oo_json_add_bool(&json, root, "same", !any_difference(found));
    cJSON *interface = oo_json_add_array(&json, root, "interface");
    for (int i = 0; i < found->interface.count; i++) {
        oo_interface_change change = found->interface.items[i];
        cJSON *entry = oo_json_add_object(&json, interface, NULL);
        oo_json_add_string(&json, entry, "what", change.what);
        oo_json_add_string(&json, entry, "name", change.name);
        oo_json_add_string(&json, entry, "a", change.before);
        oo_json_add_string(&json, entry, "b", change.after);
    }
    cJSON *operators = oo_json_add_object(&json, root, "operators");
    for (int i = 0; i < found->operators.count; i++) {
        cJSON *entry = oo_json_add_object(&json, operators, found->operators.items[i].name);
        oo_json_add_int(&json, entry, "a", found->operators.items[i].before);
        oo_json_add_int(&json, entry, "b", found->operators.items[i].after);
    }
    add_weights(&json, found->weights);
    oo_json_add_string(&json, root, "graph", oo_buffer_text(&found->graph));
    print_json_result(c, &json);
}

static void show_diff(console *c, const inspection *job)
{
    findings found = compare(c->ctx->arena, job);
    c->status = any_difference(&found) ? EXIT_FAILED : EXIT_DONE;
    clear_progress(c);
    if (job->json)
        print_json(c, &found);
    else
        print_text(c, job, &found);
}

int command_diff(int argc, char **argv)
{
    return run_inspection(argc, argv, 2, show_diff);
}
