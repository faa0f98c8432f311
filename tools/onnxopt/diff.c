/* onnxopt diff: what differs between two models, or two sets of weights. */
#include "commands.h"
#include "display.h"
#include "inspect.h"

#include <inttypes.h>

static void print_one_sided(console *c, const inspection *job, const char *name, const char *before,
                            const char *after)
{
    fprintf(c->out, "%s: only in %s (%s)\n", printable(c, name),
            printable(c, job->subjects[!before].path), printable(c, before ? before : after));
}

static void print_interface(console *c, const inspection *job, const onnxopt_diff *diff)
{
    if (diff->interface_change_count)
        fputs("interface:\n", c->out);
    for (size_t i = 0; i < diff->interface_change_count; i++) {
        const onnxopt_interface_change *change = diff->interface_changes[i];
        fprintf(c->out, "  %s ", change->what);
        if (change->before && change->after)
            fprintf(c->out, "%s: %s -> %s\n", printable(c, change->name),
                    printable(c, change->before), printable(c, change->after));
        else
            print_one_sided(c, job, change->name, change->before, change->after);
    }
}

static void print_difference(console *c, const char *lead, const onnxopt_weight_pair *pair)
{
    fprintf(c->out, "  %s%s: %s\n", lead, printable(c, pair->name),
            printable(c, pair->difference->text));
}

static void print_weights(console *c, const inspection *job, const onnxopt_diff *diff)
{
    if (diff->differing_weights)
        fprintf(c->out, "weights (%zu of %zu differ):\n", diff->differing_weights,
                diff->weight_count);
    for (size_t i = 0; i < diff->weight_count; i++) {
        const onnxopt_weight_pair *pair = diff->weights[i];
        if (!pair->difference) {
            fputs("  ", c->out);
            print_one_sided(c, job, pair->name, pair->before, pair->after);
        } else if (!pair->difference->passes) {
            print_difference(c, "", pair);
        }
    }
}

static void print_agreement(console *c, const onnxopt_diff *diff)
{
    const onnxopt_weight_pair *worst = NULL;
    for (size_t i = 0; i < diff->weight_count; i++)
        if (diff->weights[i]->difference->max_absolute_error >
            (worst ? worst->difference->max_absolute_error : 0))
            worst = diff->weights[i];
    fputs("no differences\n", c->out);
    if (worst)
        print_difference(c, "furthest apart is ", worst);
}

static void print_text(console *c, const inspection *job, const onnxopt_diff *diff)
{
    print_interface(c, job, diff);
    if (diff->operator_change_count)
        fputs("operators:\n", c->out);
    for (size_t i = 0; i < diff->operator_change_count; i++) {
        const onnxopt_operator_change *change = diff->operator_changes[i];
        fprintf(c->out, "  %s: %" PRId64 " -> %" PRId64 "\n", printable(c, change->name),
                change->before, change->after);
    }
    print_weights(c, job, diff);
    if (*diff->graph) {
        fprintf(c->out, "graph:\n--- %s\n+++ %s\n", printable(c, job->subjects[0].path),
                printable(c, job->subjects[1].path));
        print_lines(c->out, diff->graph);
    }
    if (diff->same)
        print_agreement(c, diff);
}

static void show_diff(console *c, const inspection *job)
{
    const onnxopt_diff *diff =
        need(c, onnxopt_compare(job->subjects[0].contents, job->subjects[1].contents, job->rtol,
                                job->atol));
    c->status = diff->same ? EXIT_DONE : EXIT_FAILED;
    clear_progress(c);
    if (c->json)
        print_json(c, c->out, members_of(c, need(c, onnxopt_diff_json(diff))));
    else
        print_text(c, job, diff);
}

int command_diff(int argc, char **argv)
{
    return run_inspection(argc, argv, 2, show_diff);
}
