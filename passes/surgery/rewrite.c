/* Applies the user's rules, or only lists where they would apply. */
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"
#include "passes/manager/exact_option.h"
#include "passes/manager/rule_groups.h"
#include "passes/manager/session.h"

/* The files are read once, however often a repeat runs the pass. */
static const oo_rule_group *chosen_rules(oo_run *run)
{
    oo_ruleset *set = oo_session_rules(run->session);
    oo_buffer name = {.arena = run->ctx->arena};
    oo_append_text(&name, OO_USER_REWRITES);
    for (int i = 0; oo_argument_at(run, "rules", i); i++)
        oo_appendf(&name, "\n%s", oo_argument_at(run, "rules", i)->text);
    const char *group = oo_buffer_text(&name);
    void **loaded = oo_map_name_slot(&run->session->loaded_rule_groups, group);
    for (int i = 0; !*loaded && oo_argument_at(run, "rules", i); i++)
        oo_ruleset_read_file(set, oo_argument_at(run, "rules", i)->text, group);
    return *loaded = oo_ruleset_group(set, group);
}

static void check_rule_names(const oo_run *run, const oo_rule_group *rules, const char *key)
{
    const char **names = OO_NEW_ARRAY(run->scratch, const char *, rules->all.count);
    bool *chosen = OO_NEW_ARRAY(run->scratch, bool, rules->all.count);
    for (int i = 0; i < rules->all.count; i++)
        names[i] = rules->all.items[i]->name;
    for (int i = 0; oo_argument_at(run, key, i); i++) {
        oo_argument name = *oo_argument_at(run, key, i);
        name.is_integer = false; /* rules have no index */
        oo_select(run, &name, "rule", names, rules->all.count, chosen);
    }
}

static bool is_chosen(void *user, const oo_rule *rule, const oo_node *node)
{
    (void)node;
    const oo_run *run = user;
    return !oo_is_skipped(run, rule->name) &&
           (!oo_argument_at(run, "only", 0) || oo_option_names(run, "only", rule->name));
}

static bool list_match(void *user, const oo_rule *rule, const oo_node *node)
{
    oo_run *run = user;
    oo_count_rule(run, rule->name);
    oo_report(run, "%s matches %s in %s", rule->name, oo_node_label(run->scratch, node),
              oo_graph_place(run->scratch, node->graph));
    return false;
}

static void rewrite(oo_run *run)
{
    const oo_rule_group *rules = chosen_rules(run);
    if (!rules->all.count)
        oo_raise(
            run->ctx,
            (oo_diagnostic){.status = OO_ERROR_PASS,
                            .message = "rewrite: there is no rule to apply",
                            .hint = "name a file of `rule` items, as in rewrite(rules=my.rules)"});
    oo_infer_model(run->model); /* the files may have declared operators */
    check_rule_names(run, rules, "skip");
    check_rule_names(run, rules, "only");
    oo_rewriter rewriter = oo_rewriter_for(run, rules, oo_allowed_rules(run));
    if (oo_option_bool(run, "lossy", false))
        rewriter.allowed |= OO_RULE_LOSSY;
    rewriter.accept = is_chosen;
    if (oo_option_bool(run, "list", false))
        rewriter.confirm = list_match;
    oo_rewrite_graph(&rewriter, run->model->graph);
}

const oo_pass oo_pass_rewrite = {
    .name = "rewrite",
    .summary = "apply your own rules until none applies",
    .details = "Without rules=, it applies those of --rules. --explain RULE says where a rule "
               "nearly matched.",
    .options =
        (const oo_option[]){
            {.name = "rules", .kind = OO_OPTION_TEXT, .repeats = true, .summary = "a rule file"},
            {.name = "only",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .summary = "apply just this rule"},
            {.name = "skip",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .summary = "leave this rule out"},
            {.name = "list",
             .kind = OO_OPTION_BOOL,
             .summary = "change nothing, and list the matches in the summary"},
            {.name = "exact", .kind = OO_OPTION_BOOL, .summary = "apply only rules marked exact"},
            {.name = "lossy", .kind = OO_OPTION_BOOL, .summary = "apply rules marked lossy too"},
            {0},
        },
    .run = rewrite,
    .weights = OO_REWRITES_WEIGHTS,
};
