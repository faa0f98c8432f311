#include "runtime/check/findings.h"

#include "base/buffer.h"
#include "base/strings.h"

enum {
    MOST_DESCRIBED = 3
};

bool oo_finding_is_worse(const oo_check_finding *a, const oo_check_finding *b)
{
    return a->passes != b->passes ? b->passes : a->error > b->error;
}

void oo_add_finding(oo_check_findings *findings, oo_check_finding finding)
{
    oo_arena *arena = findings->index.arena;
    void **slot = oo_map_name_slot(&findings->index,
                                   oo_format(arena, "%s\n%s", finding.against, finding.output));
    oo_check_finding *kept = *slot;
    if (kept && !oo_finding_is_worse(&finding, kept))
        return;
    if (!kept) {
        *slot = kept = OO_NEW(arena, oo_check_finding);
        OO_PUSH(arena, &findings->list, kept);
    }
    *kept = finding;
    kept->text = oo_strdup(arena, finding.text);
    if (finding.difference) {
        oo_difference *copy = oo_memdup(arena, finding.difference, sizeof *copy);
        copy->incomparable = oo_strdup(arena, copy->incomparable);
        kept->difference = copy;
    }
}

void oo_add_findings(oo_check_findings *findings, const oo_check_findings *more)
{
    for (int i = 0; i < more->list.count; i++)
        oo_add_finding(findings, *more->list.items[i]);
}

const char *oo_describe_failures(const oo_check_findings *findings)
{
    oo_buffer text = {.arena = findings->index.arena};
    int failed = 0;
    for (int i = 0; i < findings->list.count; i++) {
        const oo_check_finding *finding = findings->list.items[i];
        if (!finding->passes && failed++ < MOST_DESCRIBED)
            oo_appendf(&text, "%s%s: %s", text.size ? ". " : "",
                       oo_quoted(text.arena, finding->output), finding->text);
    }
    if (failed > MOST_DESCRIBED)
        oo_appendf(&text, ". And %d more", failed - MOST_DESCRIBED);
    return failed ? oo_buffer_text(&text) : NULL;
}
