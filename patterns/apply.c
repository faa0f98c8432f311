/* Trying one rule on one node, as a rewrite or as a gradient. */
#include "base/strings.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/graph/verify.h"
#include "patterns/attempt.h"

#include <string.h>

static bool declined(oo_attempt *attempt, oo_term term)
{
    if (term.kind == OO_TERM_DECLINED)
        oo_miss(attempt, "%s (line %d)", term.text, (int)term.integer);
    return term.kind == OO_TERM_DECLINED;
}

static bool conditions_hold(oo_attempt *attempt)
{
    const oo_rule_text *rule = attempt->frame.rule;
    for (int i = 0; i < rule->conditions.count; i++) {
        oo_term truth = oo_term_truth(
            oo_evaluate_expr(attempt, &attempt->frame, rule->conditions.items[i].test));
        if (declined(attempt, truth))
            return false;
        if (!truth.integer)
            return oo_miss(attempt, "the condition `%s` does not hold",
                           rule->conditions.items[i].source);
        attempt->progress++;
    }
    return true;
}

/* Runs the conditions and the body for one match, and leaves nothing behind if they decline. */
static bool finish(oo_attempt *attempt, bool (*body)(oo_attempt *))
{
    oo_builder_mark mark = oo_builder_now(attempt->b);
    int progress = attempt->progress++;
    if (conditions_hold(attempt) && body(attempt))
        return true;
    attempt->progress = progress;
    oo_builder_discard(attempt->b, mark);
    for (int i = 0; i < attempt->frame.rule->slots.count; i++)
        if (attempt->frame.rule->slots.items[i].definition)
            attempt->frame.filled[i] = false;
    return false;
}

static bool run_text(oo_attempt *attempt, const oo_rule_text *rule)
{
    oo_term terms[OO_MAX_SLOTS];
    bool filled[OO_MAX_SLOTS];
    memset(filled, 0, rule->slots.count);
    attempt->frame = (oo_frame){rule, terms, filled};
    bool matches = oo_match(attempt);
    attempt->frame = (oo_frame){0};
    return matches;
}

/* A built-in rule for a runtime's operator relies on its schema, as others do on the standard's. */
static bool is_meant_for_root(oo_attempt *attempt, const oo_rule *rule)
{
    const oo_node *root = attempt->root;
    if (root->op || rule->from_user || (!rule->text && !rule->op_type))
        return true;
    if (!oo_rule_names_operator(rule, root->domain, root->op_type))
        return false;
    const char *mismatch = oo_runtime_mismatch(attempt->b->scratch, root);
    if (!mismatch)
        mismatch = oo_type_mismatch(attempt->b->scratch, root, oo_runtime_schema(root));
    return !mismatch || oo_miss(attempt, "%s", mismatch);
}

static bool covers_output(const oo_rule_text *rule, int index)
{
    return rule->variadic_outputs || index < rule->output_count;
}

/* Rewrites. */

static bool is_needed(const oo_value *output)
{
    return output && (output->uses || output->pinned);
}

/* The results of a rule with one expression for several outputs. */
static oo_term evaluate_together(oo_attempt *attempt)
{
    const oo_expr *expr = attempt->frame.rule->results.items[0];
    int count = attempt->root->output_count;
    while (!covers_output(attempt->frame.rule, count - 1))
        count--;
    if (expr->kind == OO_EXPR_NODE)
        return oo_evaluate_outputs(attempt, &attempt->frame, expr, count);
    oo_term results = oo_evaluate_expr(attempt, &attempt->frame, expr);
    if (results.kind == OO_TERM_LIST || results.kind == OO_TERM_DECLINED)
        return results;
    return oo_term_list(oo_memdup(attempt->b->scratch, &results, sizeof results), 1);
}

static bool build_results(oo_attempt *attempt)
{
    const oo_rule_text *rule = attempt->frame.rule;
    const oo_node *root = attempt->root;
    oo_rewrite *rewrite = attempt->user;
    for (int i = 0; i < root->output_count; i++)
        if (is_needed(root->outputs[i]) && !covers_output(rule, i))
            return oo_miss(attempt, "output %d is used, and the rule gives nothing for it", i);
    bool together = rule->variadic_outputs || rule->results.count < rule->output_count;
    oo_term all = together ? evaluate_together(attempt) : oo_term_list(NULL, 0);
    if (declined(attempt, all))
        return false;
    for (int i = 0; i < root->output_count; i++) {
        bool is_wanted =
            rewrite->wants_unused_outputs && root->outputs[i] && covers_output(rule, i);
        if (!is_needed(root->outputs[i]) && !is_wanted)
            continue;
        oo_term result = i < all.count ? all.items[i] : oo_term_value(NULL);
        if (!together)
            result = oo_evaluate_expr(attempt, &attempt->frame, rule->results.items[i]);
        if (declined(attempt, result))
            return false;
        bool typed = result.kind == OO_TERM_VALUE || oo_dtype_of(root->outputs[i]);
        rewrite->results[i] = typed ? oo_term_to_value(attempt->b, result, root->outputs[i]) : NULL;
        if (!rewrite->results[i])
            return oo_miss(attempt, "the result for output %d is not a graph value", i);
    }
    return true;
}

static bool has_no_zero_size(oo_attempt *attempt, const oo_value *value)
{
    bool proven = !value || oo_rank(value) >= 0;
    for (int i = 0; proven && i < oo_rank(value); i++)
        proven = oo_static_dim(value, i) >= 0 ||
                 oo_dim_at_least(attempt->b->ctx, oo_dim_of(value, i), 1);
    return proven ||
           oo_miss(attempt, "the rule is marked nonzero, and a tensor may be empty; if none ever "
                            "is, run assume(nonzero=*) first");
}

/* Without the user's word, a rule marked nonzero needs a proof for the values that it matched. */
static bool sizes_suit(oo_attempt *attempt)
{
    const oo_rewrite *rewrite = attempt->user;
    const oo_node *root = attempt->root;
    const oo_frame *frame = &attempt->frame;
    if (!(attempt->flags & ~rewrite->allowed & OO_RULE_NONZERO))
        return true;
    bool suit = true;
    for (int i = 0; suit && i < root->input_count; i++)
        suit = has_no_zero_size(attempt, oo_input(root, i));
    for (int i = 0; suit && i < root->output_count; i++)
        suit = has_no_zero_size(attempt, root->outputs[i]);
    for (int i = 0; suit && frame->rule && i < frame->rule->slots.count; i++)
        if (frame->filled[i] && frame->terms[i].kind == OO_TERM_VALUE)
            suit = has_no_zero_size(attempt, frame->terms[i].value);
    return suit;
}

static bool finish_rewrite(oo_attempt *attempt)
{
    return sizes_suit(attempt) && finish(attempt, build_results);
}

bool oo_try_rewrite(const oo_rule *rule, oo_rewrite *rewrite, const char **why)
{
    oo_builder *b = rewrite->b;
    oo_builder_mark mark = oo_builder_now(b);
    oo_attempt attempt = {.b = b,
                          .root = rewrite->node,
                          .matched = finish_rewrite,
                          .user = rewrite,
                          .is_built_in = !rule->from_user,
                          .flags = rule->flags,
                          .explains = why != NULL};
    memset(rewrite->results, 0, rewrite->node->output_count * sizeof(oo_value *));
    rewrite->why_not = NULL;
    bool applies = is_meant_for_root(&attempt, rule) &&
                   (rule->text ? run_text(&attempt, rule->text)
                               : sizes_suit(&attempt) && rule->rewrite(rewrite));
    if (applies && !b->failure)
        return true;
    if (why)
        *why = b->failure ? b->failure : rewrite->why_not ? rewrite->why_not : attempt.why;
    oo_builder_discard(b, mark);
    return false;
}

/* Patterns alone. */

static bool report_values(oo_attempt *attempt)
{
    const oo_wanted_values *wanted = attempt->user;
    const oo_rule_text *pattern = attempt->frame.rule;
    for (size_t i = 0; i < wanted->count; i++) {
        int slot = 0;
        while (slot < pattern->slots.count &&
               !oo_same_text(pattern->slots.items[slot].name, wanted->names[i]))
            slot++;
        if (slot == pattern->slots.count || pattern->slots.items[slot].definition)
            oo_fail(attempt->b->ctx, OO_ERROR_USAGE, "the pattern binds no %s",
                    oo_quoted(attempt->b->scratch, wanted->names[i]));
        oo_term term = oo_evaluate_expr(attempt, &attempt->frame,
                                        &(oo_expr){.kind = OO_EXPR_SLOT, .slot = slot});
        wanted->values[i] = term.kind == OO_TERM_VALUE ? term.value : NULL;
    }
    return true;
}

static bool finish_pattern(oo_attempt *attempt)
{
    return finish(attempt, report_values);
}

static bool match_alone(oo_arena *arena, const oo_rule_text *pattern, oo_attempt *attempt)
{
    oo_builder b = oo_builder_new(arena, attempt->root->graph, attempt->root);
    oo_builder_mark mark = oo_builder_now(&b);
    attempt->b = &b;
    attempt->matched = finish_pattern;
    bool matches = run_text(attempt, pattern);
    oo_builder_discard(&b, mark);
    attempt->b = NULL;
    return matches;
}

bool oo_try_pattern(const oo_rule_text *pattern, oo_node *node, oo_wanted_values wanted)
{
    oo_arena *arena = oo_arena_open(oo_node_ctx(node));
    bool matches = match_alone(arena, pattern, &(oo_attempt){.root = node, .user = &wanted});
    oo_arena_close(arena);
    return matches;
}

const char *oo_pattern_mismatch(oo_arena *arena, const oo_rule_text *pattern, oo_node *node)
{
    oo_attempt attempt = {.root = node, .user = &(oo_wanted_values){0}, .explains = true};
    if (match_alone(arena, pattern, &attempt))
        return NULL;
    return attempt.why ? attempt.why : "it does not fit its operator's schema";
}

/* Gradients. */

static bool covers_input(const oo_gradient_line *line, int index)
{
    return line->variadic ? index >= line->input : index == line->input;
}

static bool has_line(const oo_rule_text *rule, int index)
{
    for (int i = 0; i < rule->lines.count; i++)
        if (covers_input(&rule->lines.items[i], index))
            return true;
    return false;
}

static bool build_line(oo_attempt *attempt, const oo_gradient_line *line)
{
    const oo_backward *step = attempt->step;
    oo_term result = {0};
    bool evaluated = false;
    for (int i = line->input; i < step->node->input_count && covers_input(line, i); i++) {
        if (!step->wanted[i])
            continue;
        if (!evaluated)
            result = oo_evaluate_expr(attempt, &attempt->frame, line->gradient);
        evaluated = true;
        if (declined(attempt, result))
            return false;
        bool listed =
            line->variadic && result.kind == OO_TERM_LIST && i - line->input < result.count;
        oo_term own = listed ? result.items[i - line->input] : result;
        if (own.kind != OO_TERM_NONE && (own.kind != OO_TERM_VALUE || listed != line->variadic))
            return oo_miss(attempt, "the gradient of input %d is not a graph value%s", i,
                           line->variadic ? " in a list" : "");
        step->outgoing[i] = own.kind == OO_TERM_VALUE ? own.value : NULL;
    }
    return true;
}

static bool build_gradients(oo_attempt *attempt)
{
    const oo_rule_text *rule = attempt->frame.rule;
    const oo_backward *step = attempt->step;
    for (int i = 0; i < attempt->step->output_count; i++)
        if (step->incoming[i] && !covers_output(rule, i))
            return oo_miss(attempt, "a gradient arrives at output %d, which the rule does not name",
                           i);
    for (int i = 0; i < step->operand_count; i++)
        if (step->wanted[i] && (i >= step->node->input_count || !has_line(rule, i)))
            return oo_miss(attempt, "the rule has no line for input %d, %s", i,
                           oo_quoted(attempt->b->scratch, step->operands[i]->name));
    for (int i = 0; i < rule->lines.count; i++)
        if (!build_line(attempt, &rule->lines.items[i]))
            return false;
    return true;
}

static bool finish_gradient(oo_attempt *attempt)
{
    return finish(attempt, build_gradients);
}

bool oo_try_gradient(const oo_rule *rule, oo_backward *step)
{
    oo_builder *b = step->b;
    oo_builder_mark mark = oo_builder_now(b);
    oo_attempt attempt = {.b = b,
                          .root = step->node,
                          .is_built_in = !rule->from_user,
                          .step = step,
                          .matched = finish_gradient,
                          .explains = true};
    memset(step->outgoing, 0, step->operand_count * sizeof(oo_value *));
    bool applies = is_meant_for_root(&attempt, rule) &&
                   (rule->text ? run_text(&attempt, rule->text) : rule->differentiate(step));
    if (applies && !b->failure)
        return true;
    if (b->failure)
        step->why_not = b->failure;
    else if (attempt.why && !rule->text)
        step->why_not = attempt.why;
    else if (attempt.why)
        step->why_not =
            oo_format(b->scratch, "%s:%d: %s", rule->text->file, rule->text->line, attempt.why);
    oo_builder_discard(b, mark);
    return false;
}
