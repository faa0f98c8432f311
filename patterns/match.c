/* Matching by backtracking. What remains to be matched is a list of goals on the C stack. */
#include "base/strings.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/graph/verify.h"
#include "patterns/attempt.h"

#include <string.h>

enum {
    MOST_STEPS = 1 << 24
};

/* The inputs of `node` from `index` on, and then `next`. */
typedef struct goal {
    const oo_pattern *pattern;
    const oo_node *node;
    int index;
    int swap; /* 1 to take the first two inputs in the other order */
    const struct goal *next;
} goal;

void oo_count_steps(oo_attempt *attempt, int steps)
{
    const oo_rule_text *rule = attempt->frame.rule;
    if (steps > MOST_STEPS || (attempt->steps += steps) > MOST_STEPS)
        oo_raise(attempt->b->ctx,
                 (oo_diagnostic){
                     .status = OO_ERROR_LIMIT,
                     .file = rule->file,
                     .line = rule->line,
                     .column = 1,
                     .message = "this rule takes more steps on one node than the limit of 2^24"});
}

bool oo_miss(oo_attempt *attempt, const char *format, ...)
{
    if (!attempt->explains || (attempt->why && attempt->progress <= attempt->furthest))
        return false;
    va_list arguments;
    va_start(arguments, format);
    attempt->why = oo_vformat(attempt->b->scratch, format, arguments);
    va_end(arguments);
    attempt->furthest = attempt->progress;
    return false;
}

static const char *label(const oo_attempt *attempt, const oo_node *node)
{
    return attempt->explains ? oo_node_label(attempt->b->scratch, node) : "";
}

/* A runtime's operators have too many inputs to tell by number. */
static const char *input_name(const oo_attempt *attempt, const oo_node *node, int index)
{
    const oo_schema *schema = attempt->explains ? oo_runtime_schema(node) : NULL;
    const oo_formal *formal = schema ? oo_schema_input(schema, index) : NULL;
    return formal ? oo_format(attempt->b->scratch, " (%s)", formal->name) : "";
}

static bool miss_input(oo_attempt *attempt, const goal *rest, const char *what, const char *detail)
{
    int index = (rest->index - 1) ^ rest->swap;
    return oo_miss(attempt, "input %d%s of %s %s%s", index, input_name(attempt, rest->node, index),
                   label(attempt, rest->node), what, detail);
}

/* `*bound` is the slot to empty again when backtracking. */
static bool bind(oo_attempt *attempt, int slot, oo_term term, int *bound)
{
    oo_frame *frame = &attempt->frame;
    *bound = OO_NO_SLOT;
    if (slot == OO_NO_SLOT)
        return true;
    if (frame->filled[slot])
        return oo_terms_equal(attempt->b->scratch, frame->terms[slot], term) ||
               oo_miss(attempt, "%s would stand for two different things",
                       frame->rule->slots.items[slot].name);
    frame->terms[slot] = term;
    frame->filled[slot] = true;
    *bound = slot;
    return true;
}

static void unbind(oo_attempt *attempt, int slot)
{
    if (slot != OO_NO_SLOT)
        attempt->frame.filled[slot] = false;
}

static oo_term operand(oo_arena *arena, const oo_node *node, int index)
{
    const oo_moved_operand *moved = oo_operand_in_attr(node->schema, index);
    if (moved)
        return oo_term_of_attr(arena, oo_get_attr(node, moved->attr));
    /* Resize once needed empty tensors for its omitted inputs, and exporters still write them. */
    if (node->op == OO_OP_Resize && index > 0 && oo_static_count(oo_input(node, index)) == 0)
        return oo_term_value(NULL);
    return oo_term_value(oo_input(node, index));
}

static int operand_count(const oo_node *node)
{
    int count = node->op ? oo_schema_newest(node->op)->input_count : 0;
    while (count > node->input_count && !oo_has_operand(node, count - 1))
        count--;
    return count > node->input_count ? count : node->input_count;
}

static bool is_moved_attr(const oo_node *node, const char *name)
{
    for (int i = node->input_count; i < operand_count(node); i++) {
        const oo_moved_operand *moved = oo_operand_in_attr(node->schema, i);
        if (moved && strcmp(moved->attr, name) == 0)
            return true;
    }
    return false;
}

static bool is_unmentioned(const oo_attempt *attempt, const oo_pattern *pattern,
                           const oo_node *node, const oo_attr *attr)
{
    for (int i = 0; i < pattern->attrs.count; i++)
        if (oo_same_text(pattern->attrs.items[i].name, attr->name))
            return false;
    /* What `...@rest` passes on from a runtime's operator may go where the defaults differ. */
    if (!node->op && (pattern->any_other_attrs || !attempt->is_built_in))
        return true;
    const oo_attr_spec *spec =
        oo_schema_attr(node->op ? oo_schema_newest(node->op) : oo_runtime_schema(node), attr->name);
    if (!spec && is_moved_attr(node, attr->name))
        return false;
    if (!spec && node->op)
        spec = oo_schema_attr(node->schema, attr->name);
    return !spec || !spec->has_default || !oo_attr_equal(oo_node_ctx(node), &spec->value, attr);
}

/* Those that the pattern does not mention and that differ from the newest defaults. */
static oo_term other_attrs(const oo_attempt *attempt, const oo_pattern *pattern,
                           const oo_node *node)
{
    OO_VEC(oo_attr) others = {0};
    for (int i = 0; i < (node->op ? node->schema->attr_count : node->attr_count); i++) {
        const oo_attr *attr =
            node->op ? oo_get_attr(node, node->schema->attrs[i].value.name) : &node->attrs[i];
        if (attr && is_unmentioned(attempt, pattern, node, attr))
            OO_PUSH(attempt->b->scratch, &others, *attr);
    }
    return (oo_term){
        .kind = OO_TERM_ATTRS, .count = others.count, .integer = node->op, .attrs = others.items};
}

static bool solve(oo_attempt *attempt, const goal *first);

static bool match_inputs(oo_attempt *attempt, const oo_pattern *pattern, const oo_node *node,
                         const goal *rest)
{
    if (solve(attempt, &(goal){pattern, node, 0, 0, rest}))
        return true;
    bool commutes = !attempt->step && oo_has_trait(node, OO_COMMUTATIVE) &&
                    node->input_count == 2 && pattern->parts.count == 2 &&
                    !pattern->parts.items[1]->variadic;
    return commutes && solve(attempt, &(goal){pattern, node, 0, 1, rest});
}

static bool match_attrs(oo_attempt *attempt, const oo_pattern *pattern, const oo_node *node,
                        int index, const goal *rest)
{
    oo_arena *arena = attempt->b->scratch;
    int bound = OO_NO_SLOT;
    bool matches = false;
    if (index == pattern->attrs.count) {
        oo_term others = other_attrs(attempt, pattern, node);
        if (others.count && !pattern->any_other_attrs)
            return oo_miss(attempt, "%s has the attribute %s, which the pattern does not mention",
                           label(attempt, node), others.attrs->name);
        matches = bind(attempt, pattern->rest_slot, others, &bound) &&
                  match_inputs(attempt, pattern, node, rest);
    } else {
        const oo_attr_pattern *attr = &pattern->attrs.items[index];
        oo_term actual = oo_term_of_attr(
            arena, (attempt->is_built_in ? oo_get_attr : oo_get_users_attr)(node, attr->name));
        oo_term required = attr->required;
        if (required.kind == OO_TERM_FLOAT)
            required.number = (float)required.number;
        if (attr->slot == OO_NO_SLOT && !oo_terms_equal(arena, actual, required))
            return oo_miss(attempt, "%s has another value for %s", label(attempt, node),
                           attr->name);
        matches = bind(attempt, attr->slot, actual, &bound) &&
                  match_attrs(attempt, pattern, node, index + 1, rest);
    }
    unbind(attempt, bound);
    return matches;
}

static bool is_named(const oo_pattern *pattern, const oo_node *node)
{
    for (int i = 0; i < pattern->ops.count; i++) {
        const oo_op_ref *ref = &pattern->ops.items[i];
        if (ref->op ? ref->op == node->op
                    : !node->schema && oo_same_text(ref->name, node->op_type) &&
                          (ref->domain ? oo_same_text(ref->domain, node->domain)
                                       : oo_is_default_domain(node->domain)))
            return true;
    }
    return false;
}

static int total_uses(const oo_node *node)
{
    int uses = 0;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            uses += node->outputs[i]->use_count + node->outputs[i]->pinned;
    return uses;
}

static bool match_node(oo_attempt *attempt, const oo_pattern *pattern, const oo_node *node,
                       const goal *rest)
{
    bool matches = false;
    attempt->progress++;
    if (oo_has_old_meaning(node))
        oo_miss(attempt, "%s means something else in this opset than in the newest",
                label(attempt, node));
    else if (pattern->sole_use && total_uses(node) != 1)
        oo_miss(attempt, "%s has other uses", label(attempt, node));
    else
        matches = match_attrs(attempt, pattern, node, 0, rest);
    attempt->progress--;
    return matches;
}

static bool broadcasts_nothing(const oo_value *constant, const oo_node *user)
{
    for (int i = 0; i < user->input_count; i++)
        if (oo_input(user, i) != constant && oo_rank(oo_input(user, i)) >= oo_rank(constant))
            return true;
    return oo_rank(constant) == 0 || user->input_count == 1 || !oo_has_trait(user, OO_ELEMENTWISE);
}

static bool is_literal(oo_arena *arena, oo_term literal, oo_term subject, const oo_node *user)
{
    double number = 0;
    if (!oo_term_as_number(literal, &number))
        return (subject.kind != OO_TERM_VALUE || oo_rank(subject.value) == 1) &&
               oo_terms_equal(arena, literal, subject);
    if (subject.kind == OO_TERM_FLOAT)
        return (float)number == subject.number;
    if (subject.kind != OO_TERM_VALUE)
        return oo_terms_equal(arena, literal, subject);
    const oo_tensor *tensor = oo_small_constant(subject.value, 1);
    if (!tensor || tensor->count != 1 || !broadcasts_nothing(subject.value, user))
        return false;
    if (!oo_dtype_is_float(tensor->dtype))
        return oo_terms_equal(arena, literal, subject);
    return oo_load_bits(tensor->dtype, tensor->data, 0) ==
           oo_float_encode(tensor->dtype, number, false);
}

static bool match_term(oo_attempt *attempt, const oo_pattern *pattern, oo_term subject,
                       const goal *rest);

static bool match_shape(oo_attempt *attempt, const oo_pattern *pattern, oo_term subject,
                        const goal *rest)
{
    const oo_value *value = subject.kind == OO_TERM_VALUE ? subject.value : NULL;
    switch (pattern->kind) {
    case OO_PATTERN_ANY:
        return subject.kind != OO_TERM_NONE || pattern->optional
                   ? solve(attempt, rest)
                   : miss_input(attempt, rest, "is omitted", "");
    case OO_PATTERN_LITERAL:
        return is_literal(attempt->b->scratch, pattern->literal, subject, rest->node)
                   ? solve(attempt, rest)
                   : miss_input(attempt, rest, "is not the pattern's literal", "");
    case OO_PATTERN_NODE:
        if (!value || !value->producer || !is_named(pattern, value->producer) ||
            value->index != pattern->output)
            return miss_input(attempt, rest, "does not come from ", pattern->ops.items[0].name);
        return match_node(attempt, pattern, value->producer, rest);
    case OO_PATTERN_EITHER:
        for (int i = 0; i < pattern->parts.count; i++)
            if (match_term(attempt, pattern->parts.items[i], subject, rest))
                return true;
    }
    return false;
}

static bool match_term(oo_attempt *attempt, const oo_pattern *pattern, oo_term subject,
                       const goal *rest)
{
    int bound = OO_NO_SLOT;
    bool matches = bind(attempt, pattern->slot, subject, &bound) &&
                   match_shape(attempt, pattern, subject, rest);
    unbind(attempt, bound);
    return matches;
}

static oo_term remaining_operands(oo_arena *arena, const oo_node *node, int first)
{
    int count = operand_count(node) > first ? operand_count(node) - first : 0;
    oo_term *items = OO_NEW_ARRAY(arena, oo_term, count);
    for (int i = 0; i < count; i++)
        items[i] = operand(arena, node, first + i);
    return oo_term_list(items, count);
}

static bool solve(oo_attempt *attempt, const goal *first)
{
    if (!first)
        return attempt->matched(attempt);
    oo_count_steps(attempt, 1);
    oo_arena *arena = attempt->b->scratch;
    const oo_node *node = first->node;
    int count = first->pattern->parts.count;
    if (first->index == count) {
        bool covered = count && first->pattern->parts.items[count - 1]->variadic;
        for (int i = count; !covered && i < operand_count(node); i++)
            if (operand(arena, node, i).kind != OO_TERM_NONE)
                return oo_miss(attempt, "%s has more inputs than the pattern%s",
                               label(attempt, node), input_name(attempt, node, i));
        return solve(attempt, first->next);
    }
    const oo_pattern *part = first->pattern->parts.items[first->index];
    goal rest = *first;
    rest.index++;
    attempt->progress++;
    bool matches = match_term(attempt, part,
                              part->variadic ? remaining_operands(arena, node, first->index)
                                             : operand(arena, node, first->index ^ first->swap),
                              &rest);
    attempt->progress--;
    return matches;
}

static bool fits_outline(const oo_pattern *pattern, const oo_node *node);

static bool may_produce(const oo_pattern *pattern, const oo_value *value)
{
    if (pattern->kind == OO_PATTERN_NODE)
        return value && value->producer && fits_outline(pattern, value->producer);
    for (int i = 0; pattern->kind == OO_PATTERN_EITHER && i < pattern->parts.count; i++)
        if (may_produce(pattern->parts.items[i], value))
            return true;
    return pattern->kind != OO_PATTERN_EITHER;
}

/* Looks at operators alone, and lets each of the first two inputs stand for either. Most attempts
 * fail on this, at a fraction of the cost of binding anything. */
static bool fits_outline(const oo_pattern *pattern, const oo_node *node)
{
    if (!is_named(pattern, node))
        return false;
    for (int i = 0; i < pattern->parts.count && !pattern->parts.items[i]->variadic; i++) {
        const oo_pattern *part = pattern->parts.items[i];
        if (!may_produce(part, oo_input(node, i)) &&
            !(i < 2 && oo_has_trait(node, OO_COMMUTATIVE) &&
              may_produce(part, oo_input(node, i ^ 1))))
            return false;
    }
    return true;
}

static bool match_root(oo_attempt *attempt, const oo_pattern *pattern)
{
    if (pattern->kind == OO_PATTERN_NODE)
        return (attempt->explains ? is_named : fits_outline)(pattern, attempt->root) &&
               match_node(attempt, pattern, attempt->root, NULL);
    int bound = OO_NO_SLOT;
    bool matches = false;
    if (bind(attempt, pattern->slot, oo_term_value(oo_result(attempt->root, 0)), &bound))
        for (int i = 0; !matches && i < pattern->parts.count; i++)
            matches = match_root(attempt, pattern->parts.items[i]);
    unbind(attempt, bound);
    return matches;
}

bool oo_match(oo_attempt *attempt)
{
    return match_root(attempt, attempt->frame.rule->pattern);
}
