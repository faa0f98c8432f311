/* The report of what `legalize` could not lower. */
#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/verify.h"
#include "ir/target/target.h"
#include "passes/lower/legalize/legalizer.h"

#include <string.h>

typedef struct {
    const char *name, *why;
    const oo_node *example;
    int count;
} leftover;

typedef struct {
    oo_legalizer *l;
    oo_map by_cause;
    OO_VEC(leftover *) list;
} survey;

/* A cause that names its node would give each node a line, so only its end counts. */
static const char *kind_of_cause(oo_arena *arena, const char *why, const oo_node *node)
{
    const char *label = oo_node_label(arena, node), *at = strstr(why, label);
    return at ? oo_format(arena, "%.*sit%s", (int)(at - why), why, at + strlen(label)) : why;
}

/* A condition may have been written on several lines. */
static const char *on_one_line(oo_arena *arena, const char *text)
{
    oo_buffer line = {.arena = arena};
    while (*text) {
        size_t size = strcspn(text, "\r\n");
        oo_appendf(&line, "%s%.*s", line.size ? " " : "", (int)size, text);
        text += size + strspn(text + size, " \t\r\n");
    }
    return oo_buffer_text(&line);
}

static void survey_graph(oo_graph *graph, void *user)
{
    survey *s = user;
    oo_arena *arena = s->l->run->scratch;
    OO_FOR_EACH_NODE (node, graph) {
        const char *why = oo_why_illegal(s->l->run, arena, node);
        if (!why)
            continue;
        leftover found = {oo_full_name(arena, node->domain, node->op_type),
                          on_one_line(arena, kind_of_cause(arena, why, node)), node, 0};
        void **slot =
            oo_map_name_slot(&s->by_cause, oo_format(arena, "%s %s", found.name, found.why));
        if (!*slot) {
            *slot = oo_memdup(arena, &found, sizeof found);
            OO_PUSH(arena, &s->list, *slot);
        }
        ((leftover *)*slot)->count++;
    }
}

static const char *describe(const oo_legalizer *l, const leftover *item)
{
    oo_arena *arena = l->run->scratch;
    const oo_node *node = item->example;
    oo_buffer line = {.arena = arena};
    oo_appendf(&line, "%d %s, %s %s", item->count, item->name, item->count == 1 ? "at" : "such as",
               oo_node_label(arena, node));
    if (node->graph->owner)
        oo_appendf(&line, " in %s", oo_graph_place(arena, node->graph));
    oo_appendf(&line, ": %s", item->why);
    const char *blocker = oo_map_get_pointer(&l->blockers, node);
    if (blocker)
        oo_appendf(&line, "; lowering it would need %s", blocker);
    return oo_safe_text(arena, oo_buffer_text(&line));
}

oo_leftovers oo_find_leftovers(oo_legalizer *l)
{
    oo_arena *arena = l->run->scratch;
    survey s = {.l = l, .by_cause.arena = arena};
    oo_visit_graphs(l->run->model->graph, survey_graph, &s);
    oo_leftovers all = {.other_opsets = l->other_opsets};
    if (s.list.count) /* an example needs a name */
        oo_assign_names(l->run->model);
    for (int i = 0; i < s.list.count; i++) {
        all.node_count += s.list.items[i]->count;
        OO_PUSH(arena, &all.lines, describe(l, s.list.items[i]));
    }
    return all;
}

void oo_report_leftovers(oo_run *run, oo_leftovers left)
{
    const oo_target *target = run->ctx->target;
    const char *set = target->is_chosen               ? target->name
                      : oo_argument_at(run, "ops", 0) ? "ops="
                                                      : "the standard";
    if (!left.node_count) {
        oo_report(run, "legalize: every node is supported by %s%s%s", set,
                  target->release ? " " : "", target->release ? target->release : "");
        return;
    }
    const char *message =
        oo_format(run->scratch, "legalize: %d %s not supported by %s", left.node_count,
                  left.node_count == 1 ? "node is" : "nodes are", set);
    if (oo_option_bool(run, "partial", false)) {
        oo_report(run, "%s", message);
        for (int i = 0; i < left.lines.count; i++)
            oo_report(run, "legalize: %s", left.lines.items[i]);
        return;
    }
    oo_buffer lines = {.arena = run->scratch};
    for (int i = 0; i < left.lines.count; i++)
        oo_appendf(&lines, "%s%s", i ? "\n" : "", left.lines.items[i]);
    oo_raise(
        run->ctx,
        (oo_diagnostic){
            .status = OO_ERROR_PASS,
            .message = message,
            .why = oo_buffer_text(&lines),
            .hint = "many rules need fixed sizes, which set-shapes gives; legalize(lossy=true) has "
                    "more of them; a target file can add operators and rules",
        });
}
