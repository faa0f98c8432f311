#include "check_report.h"

#include <string.h>

enum {
    MOST_LINES = 12
};

/* Those with one reference, which stand together. */
typedef struct {
    const onnxopt_finding *const *items;
    int count;
} group;

static bool is_worse(const onnxopt_finding *a, const onnxopt_finding *b)
{
    return a->passes != b->passes ? b->passes : a->error > b->error;
}

static bool *choose_worst(console *c, group findings)
{
    bool *chosen = allocate(c, findings.count, sizeof *chosen);
    for (int line = 0; line < MOST_LINES && line < findings.count; line++) {
        int worst = -1;
        for (int i = 0; i < findings.count; i++)
            if (!chosen[i] && (worst < 0 || is_worse(findings.items[i], findings.items[worst])))
                worst = i;
        chosen[worst] = true;
    }
    return chosen;
}

static void print_group(console *c, const onnxopt_check_result *check, group findings)
{
    int failed = 0;
    int passed = 0;
    for (int i = 0; i < findings.count; i++) {
        failed += !findings.items[i]->passes;
        passed += findings.items[i]->passes && findings.items[i]->compared;
    }
    fprintf(c->err, "check against %s: %d passed, %d failed", findings.items[0]->against, passed,
            failed);
    if (passed + failed < findings.count)
        fprintf(c->err, ", %d not compared", findings.count - passed - failed);
    fputs(check->input_sets == 1 ? ", on one set of inputs\n" : "\n", c->err);
    const bool *chosen = choose_worst(c, findings);
    for (int i = 0; i < findings.count; i++)
        if (chosen[i])
            fprintf(c->err, "  %s: %s\n", printable(c, findings.items[i]->output),
                    printable(c, findings.items[i]->text));
    if (findings.count > MOST_LINES)
        fprintf(c->err, "  and %d more, none worse; --json lists them\n",
                findings.count - MOST_LINES);
}

void print_check(console *c, const onnxopt_check_result *check)
{
    const onnxopt_finding *const *items = check->findings;
    int count = (int)check->finding_count;
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && strcmp(items[end]->against, items[first]->against) == 0)
            end++;
        print_group(c, check, (group){items + first, end - first});
    }
    for (size_t i = 0; i < check->omission_count; i++)
        fprintf(c->err, "not checked %s\n", check->omissions[i]);
    if (check->probed_nodes)
        fprintf(c->err, "check of single nodes against finite differences: none of %zu failed\n",
                check->probed_nodes);
}
