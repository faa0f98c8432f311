#include "tools/onnxopt/check_report.h"

#include "base/strings.h"

enum {
    MOST_LINES = 12
};

/* Those with one reference, which stand together. */
typedef struct {
    oo_check_finding *const *items;
    int count;
} group;

static bool *choose_worst(oo_arena *arena, group findings)
{
    bool *chosen = OO_NEW_ARRAY(arena, bool, findings.count);
    for (int line = 0; line < MOST_LINES && line < findings.count; line++) {
        int worst = -1;
        for (int i = 0; i < findings.count; i++)
            if (!chosen[i] &&
                (worst < 0 || oo_finding_is_worse(findings.items[i], findings.items[worst])))
                worst = i;
        chosen[worst] = true;
    }
    return chosen;
}

static void print_group(FILE *stream, oo_arena *arena, const oo_check *check, group findings)
{
    int failed = 0;
    int passed = 0;
    for (int i = 0; i < findings.count; i++) {
        failed += !findings.items[i]->passes;
        passed += findings.items[i]->passes && findings.items[i]->error >= 0;
    }
    fprintf(stream, "check against %s: %d passed, %d failed", findings.items[0]->against, passed,
            failed);
    if (passed + failed < findings.count)
        fprintf(stream, ", %d not compared", findings.count - passed - failed);
    fputs(check->trial_count == 1 ? ", on one set of inputs\n" : "\n", stream);
    const bool *chosen = choose_worst(arena, findings);
    for (int i = 0; i < findings.count; i++)
        if (chosen[i])
            fprintf(stream, "  %s: %s\n", oo_safe_text(arena, findings.items[i]->output),
                    oo_safe_text(arena, findings.items[i]->text));
    if (findings.count > MOST_LINES)
        fprintf(stream, "  and %d more, none worse; --json lists them\n",
                findings.count - MOST_LINES);
}

void print_check(FILE *stream, oo_arena *arena, const oo_check *check)
{
    oo_check_finding *const *items = check->findings.list.items;
    int count = check->findings.list.count;
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && oo_same_text(items[end]->against, items[first]->against))
            end++;
        print_group(stream, arena, check, (group){items + first, end - first});
    }
    for (int i = 0; i < check->omissions.count; i++)
        fprintf(stream, "not checked %s\n", check->omissions.items[i]);
    if (check->probed_nodes)
        fprintf(stream, "check of single nodes against finite differences: none of %d failed\n",
                check->probed_nodes);
}

void add_check(oo_json *json, const oo_check *check)
{
    cJSON *list = oo_json_add_array(json, json->root, "check");
    for (int i = 0; i < check->findings.list.count; i++) {
        const oo_check_finding *finding = check->findings.list.items[i];
        cJSON *entry = oo_json_add_object(json, list, NULL);
        oo_json_add_string(json, entry, "output", finding->output);
        oo_json_add_string(json, entry, "against", finding->against);
        oo_json_add_bool(json, entry, "compared", finding->error >= 0);
        oo_json_add_string(json, entry, "text", finding->text);
        if (finding->difference)
            oo_difference_to_json(json, entry, finding->difference);
        else
            oo_json_add_bool(json, entry, "passes", finding->passes);
    }
    if (!check->omissions.count)
        return;
    cJSON *omissions = oo_json_add_array(json, json->root, "not_checked");
    for (int i = 0; i < check->omissions.count; i++)
        oo_json_add_string(json, omissions, NULL, check->omissions.items[i]);
}
