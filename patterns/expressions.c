/* Evaluating a rule's expressions. A declined term ends the evaluation of all that contains it. */
#include "ir/build/common_graphs.h"
#include "ir/infer/infer.h"
#include "patterns/attempt.h"

#define RETURN_IF_DECLINED(term)                                                                   \
    do {                                                                                           \
        if ((term).kind == OO_TERM_DECLINED)                                                       \
            return term;                                                                           \
    } while (0)

enum {
    MOST_OUTPUTS = 1 << 16
};

typedef OO_VEC(oo_term) term_list;

static oo_term root_output(oo_attempt *attempt, int index)
{
    oo_node *root = attempt->root;
    if (attempt->step && !oo_result(root, index) && root->op && index < root->schema->max_outputs) {
        oo_ensure_output(root, index);
        oo_infer_node(root);
    }
    return oo_term_value(oo_result(root, index));
}

static oo_term has_gradient(oo_attempt *attempt, int index)
{
    return oo_term_int(index < attempt->step->output_count && attempt->step->incoming[index]);
}

static oo_term gradient(oo_attempt *attempt, int index)
{
    if (has_gradient(attempt, index).integer)
        return oo_term_value(attempt->step->incoming[index]);
    oo_term output = root_output(attempt, index);
    return output.value ? oo_term_value(oo_build_filled_like(attempt->b, 0, output.value)) : output;
}

/* `of` for the output that a slot names, or a list of it for all that a variadic one covers. */
static oo_term for_outputs(oo_attempt *attempt, const oo_slot *slot,
                           oo_term (*of)(oo_attempt *, int))
{
    if (!slot->variadic)
        return of(attempt, slot->output);
    term_list list = {0};
    for (int i = slot->output; i < attempt->root->output_count; i++)
        OO_PUSH(attempt->b->scratch, &list, of(attempt, i));
    return oo_term_list(list.items, list.count);
}

static oo_term read_slot(oo_attempt *attempt, oo_frame *frame, int index)
{
    const oo_slot *slot = &frame->rule->slots.items[index];
    if (slot->output >= 0)
        return for_outputs(attempt, slot, root_output);
    if (!frame->filled[index] && slot->definition) {
        frame->terms[index] = oo_evaluate_expr(attempt, frame, slot->definition);
        frame->filled[index] = true;
    }
    return frame->filled[index] ? frame->terms[index] : oo_term_value(NULL);
}

static oo_term evaluate_list(oo_attempt *attempt, oo_frame *frame, const oo_expr *expr)
{
    oo_term list = oo_evaluate_expr(attempt, frame, expr);
    RETURN_IF_DECLINED(list);
    return oo_term_as_list(attempt->b->scratch, list, &list)
               ? list
               : oo_decline("a list or a constant is needed");
}

static oo_term append_item(oo_attempt *attempt, oo_frame *frame, const oo_expr *expr,
                           term_list *list)
{
    bool splices = expr->kind == OO_EXPR_SPLICE;
    oo_term item = splices ? evaluate_list(attempt, frame, expr->operands.items[0])
                           : oo_evaluate_expr(attempt, frame, expr);
    RETURN_IF_DECLINED(item);
    for (int i = 0; i < (splices ? item.count : 1); i++)
        OO_PUSH(attempt->b->scratch, list, splices ? item.items[i] : item);
    return item;
}

static oo_term evaluate_operands(oo_attempt *attempt, oo_frame *frame, const oo_expr *expr,
                                 term_list *list)
{
    for (int i = 0; i < expr->operands.count; i++) {
        oo_term item = append_item(attempt, frame, expr->operands.items[i], list);
        RETURN_IF_DECLINED(item);
    }
    return oo_term_list(list->items, list->count);
}

static oo_term evaluate_loop(oo_attempt *attempt, oo_frame *frame, const oo_expr *loop)
{
    oo_term source = evaluate_list(attempt, frame, loop->operands.items[1]);
    RETURN_IF_DECLINED(source);
    term_list list = {0};
    for (int i = 0; i < source.count; i++) {
        frame->terms[loop->slot] = source.items[i];
        frame->filled[loop->slot] = true;
        oo_term wanted =
            loop->operands.count > 2
                ? oo_term_truth(oo_evaluate_expr(attempt, frame, loop->operands.items[2]))
                : oo_term_int(true);
        RETURN_IF_DECLINED(wanted);
        oo_term item =
            wanted.integer ? append_item(attempt, frame, loop->operands.items[0], &list) : wanted;
        RETURN_IF_DECLINED(item);
    }
    return oo_term_list(list.items, list.count);
}

static int clamped_index(int64_t index, int count)
{
    if (index < 0)
        index += count;
    if (index < 0)
        return 0;
    return index > count ? count : (int)index;
}

static oo_term index_list(oo_arena *arena, const oo_term *operands, int count)
{
    oo_term list;
    int64_t first = 0;
    int64_t end = 0;
    if (!oo_term_as_list(arena, operands[0], &list) || !oo_term_as_int(operands[1], &first) ||
        !oo_term_as_int(operands[count - 1], &end))
        return oo_decline("indexing needs a list and integers");
    int from = clamped_index(first, list.count);
    int to = clamped_index(end, list.count);
    if (count == 3)
        return to > from ? oo_term_list(list.items + from, to - from) : oo_term_list(NULL, 0);
    return first >= -list.count && first < list.count ? list.items[from]
                                                      : oo_decline("an index is out of range");
}

typedef OO_VEC(oo_attr) attr_list;

static void add_attrs(oo_arena *arena, attr_list *attrs, oo_term set)
{
    for (int i = 0; i < set.count; i++)
        OO_PUSH(arena, attrs, set.attrs[i]);
}

static oo_term evaluate_node(oo_attempt *attempt, oo_frame *frame, const oo_expr *node,
                             int output_count)
{
    oo_builder *b = attempt->b;
    oo_op_ref op = node->op;
    attr_list attrs = {0};
    if (node->slot != OO_NO_SLOT) {
        oo_term matched = read_slot(attempt, frame, node->slot);
        if (matched.kind != OO_TERM_ATTRS || !matched.integer)
            return oo_decline("no operator was matched under that name");
        op.op = (oo_op)matched.integer;
        add_attrs(b->scratch, &attrs, matched);
    }
    for (int i = 0; i < node->attrs.count; i++) {
        const char *name = node->attrs.items[i].name;
        oo_term value = oo_evaluate_expr(attempt, frame, node->attrs.items[i].value);
        RETURN_IF_DECLINED(value);
        oo_attr attr;
        if (!name && value.kind == OO_TERM_ATTRS)
            add_attrs(b->scratch, &attrs, value);
        else if (name && oo_term_to_attr(b, op.op, name, value, &attr))
            OO_PUSH(b->scratch, &attrs, attr);
        else if (value.kind != OO_TERM_NONE)
            return oo_decline(oo_format(
                b->scratch, "the attribute %s is not a constant of its type", name ? name : "set"));
    }
    for (int i = 0; i < attrs.count; i++)
        if (attrs.items[i].kind == OO_ATTR_GRAPH || attrs.items[i].kind == OO_ATTR_GRAPHS)
            return oo_decline("a text rule cannot move a subgraph");
    oo_term inputs = evaluate_operands(attempt, frame, node, &(term_list){0});
    RETURN_IF_DECLINED(inputs);
    oo_count_steps(attempt, 64 + output_count);
    return oo_emit(b, op, (oo_attrs){attrs.items, attrs.count}, inputs, output_count);
}

oo_term oo_evaluate_outputs(oo_attempt *attempt, oo_frame *frame, const oo_expr *node, int count)
{
    return count > 0 && count <= MOST_OUTPUTS ? evaluate_node(attempt, frame, node, count)
                                              : oo_decline("a node cannot have that many outputs");
}

/* NULL, or what the argument should have been. */
static const char *convert_argument(oo_builder *b, char parameter, oo_term *argument)
{
    oo_term given = *argument;
    switch (parameter) {
    case 'v':
        *argument = oo_term_value(oo_term_to_value(b, given, NULL));
        return argument->value ? NULL : "a graph value";
    case 'i':
        *argument = oo_term_int(0);
        return oo_term_as_int(given, &argument->integer) ? NULL : "a constant integer";
    case 'f':
        *argument = oo_term_float(0);
        return oo_term_as_number(given, &argument->number) ? NULL : "a constant number";
    case 'L':
        return oo_term_as_ints(b->scratch, given, &argument->ints) ? NULL
                                                                   : "a constant list of integers";
    case 'l':
        return oo_term_as_list(b->scratch, given, argument) ? NULL : "a list";
    case 's':
        *argument = oo_term_text(oo_term_as_text(given));
        return oo_term_as_text(given) ? NULL : "text";
    default:
        return NULL;
    }
}

static oo_term call_helper(oo_builder *b, const oo_helper *helper, oo_term *arguments)
{
    for (int i = 0; helper->parameters[i]; i++) {
        const char *wanted = convert_argument(b, helper->parameters[i], &arguments[i]);
        if (wanted)
            return oo_decline(
                oo_format(b->scratch, "argument %d of %s is not %s", i + 1, helper->name, wanted));
    }
    const oo_closure *closure = (const oo_closure *)helper;
    return helper->call ? helper->call(b, arguments) : closure->call(closure, b, arguments);
}

static oo_term call_function(oo_attempt *attempt, const oo_rule_text *function,
                             const oo_term *arguments)
{
    oo_arena *arena = attempt->b->scratch;
    oo_frame frame = {function, OO_NEW_ARRAY(arena, oo_term, function->slots.count),
                      OO_NEW_ARRAY(arena, bool, function->slots.count)};
    oo_count_steps(attempt, function->slots.count);
    for (int i = 0; i < function->parameter_count; i++) {
        frame.terms[i] = arguments[i];
        frame.filled[i] = true;
    }
    return oo_evaluate_expr(attempt, &frame, function->results.items[0]);
}

static oo_term guarded(const oo_backward *step, oo_term arriving, oo_term term)
{
    if (arriving.kind != OO_TERM_VALUE || term.kind != OO_TERM_VALUE)
        return oo_decline("guarded needs two graph values");
    return step && step->guard ? oo_term_value(step->guard(step, arriving.value, term.value))
                               : term;
}

/* The kinds that need all their operands first. */
static oo_term evaluate_strict(oo_attempt *attempt, oo_frame *frame, const oo_expr *expr)
{
    oo_builder *b = attempt->b;
    oo_term room[4] = {{0}};
    term_list operands =
        expr->kind == OO_EXPR_LIST ? (term_list){0} : (term_list){room, 0, OO_COUNT(room)};
    oo_term list = evaluate_operands(attempt, frame, expr, &operands);
    RETURN_IF_DECLINED(list);
    switch (expr->kind) {
    case OO_EXPR_INDEX:
    case OO_EXPR_PART:
        return index_list(b->scratch, operands.items, operands.count);
    case OO_EXPR_HELPER:
        return call_helper(b, expr->helper, operands.items);
    case OO_EXPR_CALL:
        return call_function(attempt, expr->function, operands.items);
    case OO_EXPR_GUARDED:
        return guarded(attempt->step, operands.items[0], operands.items[1]);
    case OO_EXPR_NEGATE:
        return oo_negate(b, operands.items[0]);
    case OO_EXPR_BINARY:
        return oo_apply_operation(b, expr->operation, operands.items[0], operands.items[1]);
    default:
        return list;
    }
}

static oo_term evaluate(oo_attempt *attempt, oo_frame *frame, const oo_expr *expr)
{
    oo_term first;
    int64_t count = 0;
    switch (expr->kind) {
    case OO_EXPR_LITERAL:
        return expr->literal;
    case OO_EXPR_SLOT:
        return read_slot(attempt, frame, expr->slot);
    case OO_EXPR_FOR:
        return evaluate_loop(attempt, frame, expr);
    case OO_EXPR_NODE:
        return evaluate_node(attempt, frame, expr, 0);
    case OO_EXPR_OUTPUTS:
        first = oo_evaluate_expr(attempt, frame, expr->operands.items[0]);
        RETURN_IF_DECLINED(first);
        return oo_evaluate_outputs(
            attempt, frame, expr->operands.items[1],
            oo_term_as_int(first, &count) && count > 0 && count <= MOST_OUTPUTS ? (int)count : 0);
    case OO_EXPR_IF:
        first = oo_term_truth(oo_evaluate_expr(attempt, frame, expr->operands.items[0]));
        RETURN_IF_DECLINED(first);
        return oo_evaluate_expr(attempt, frame, expr->operands.items[first.integer ? 1 : 2]);
    case OO_EXPR_GRADIENT:
    case OO_EXPR_HAS_GRADIENT:
        return for_outputs(attempt, &frame->rule->slots.items[expr->slot],
                           expr->kind == OO_EXPR_GRADIENT ? gradient : has_gradient);
    default:
        return evaluate_strict(attempt, frame, expr);
    }
}

oo_term oo_evaluate_expr(oo_attempt *attempt, oo_frame *frame, const oo_expr *expr)
{
    oo_term result = evaluate(attempt, frame, expr);
    oo_count_steps(
        attempt,
        4 + (result.kind == OO_TERM_LIST && expr->kind != OO_EXPR_SLOT ? result.count : 0));
    if (result.kind != OO_TERM_DECLINED && attempt->b->failure)
        result = oo_decline(attempt->b->failure);
    if (result.kind == OO_TERM_DECLINED && !result.integer)
        result.integer = expr->line;
    return result;
}
