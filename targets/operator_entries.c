#include "targets/operator_entries.h"

#include "patterns/parse/listed_names.h"

#include <ctype.h>
#include <string.h>

typedef enum {
    SUPPORTS,
    LACKS,
    PREFERS
} entry_kind;

int64_t oo_parse_count(oo_lexer *lexer)
{
    oo_token number = lexer->token;
    if (number.kind != OO_TOKEN_INT)
        oo_lex_fail_expected(lexer, "a whole number that is not negative");
    if (number.integer > INT32_MAX)
        oo_lex_fail(lexer, number, "this number is above the limit of %d", INT32_MAX);
    return oo_lex(lexer).integer;
}

const char *oo_parse_quoted(oo_lexer *lexer)
{
    if (lexer->token.kind != OO_TOKEN_TEXT)
        oo_lex_fail_expected(lexer, "text in double quotes");
    return oo_token_text(lexer, oo_lex(lexer));
}

/* The conditions on `dtype` and `opset`, which passes can ask about before a node exists. */

static uint32_t read_dtype(oo_lexer *lexer)
{
    const char *names[OO_DTYPE_COUNT] = {NULL};
    for (int dtype = OO_FLOAT; dtype < OO_DTYPE_COUNT; dtype++)
        names[dtype] = oo_dtype_name((oo_dtype)dtype);
    return UINT32_C(1) << oo_parse_listed_name(lexer, "element type", names, OO_DTYPE_COUNT);
}

static uint32_t read_dtype_condition(oo_lexer *lexer)
{
    if (oo_lex_accept(lexer, "=="))
        return read_dtype(lexer);
    if (oo_lex_accept(lexer, "!="))
        return ~read_dtype(lexer);
    if (!oo_lex_accept(lexer, "in"))
        oo_lex_fail_expected(lexer, "\"==\", \"!=\" or \"in\"");
    oo_lex_expect(lexer, "[");
    uint32_t dtypes = 0;
    do
        dtypes |= read_dtype(lexer);
    while (oo_lex_accept(lexer, ","));
    oo_lex_expect(lexer, "]");
    return dtypes;
}

static void read_opset_condition(oo_lexer *lexer, oo_support *way)
{
    bool from = oo_lex_accept(lexer, ">=");
    bool up_to = !from && oo_lex_accept(lexer, "<=");
    if (!from && !up_to && !oo_lex_accept(lexer, "=="))
        oo_lex_fail_expected(lexer, "\"==\", \">=\" or \"<=\"");
    int64_t opset = oo_parse_count(lexer);
    if (!up_to && opset > way->first_opset)
        way->first_opset = opset;
    if (!from && opset < way->last_opset)
        way->last_opset = opset;
}

/* With parentheses, the word is a helper of the rule language. */
static bool accept_bare(oo_lexer *lexer, const char *word)
{
    oo_lexer ahead = *lexer;
    if (!oo_lex_accept(&ahead, word) || oo_rule_token_is(ahead.token, "("))
        return false;
    *lexer = ahead;
    return true;
}

static void note_source(oo_parser *p, const char **source, oo_token start)
{
    *source = oo_format(p->arena, "%s%s%.*s", *source ? *source : "", *source ? ", " : "",
                        (int)(p->lexer.previous_end - start.start), start.start);
}

/* An operator without a pattern stands for one that has every name from its schema. */

static int bind_name(oo_parser *p, const char *name)
{
    oo_token token = {.kind = OO_TOKEN_NAME, .start = name, .length = (int)strlen(name)};
    return oo_add_slot(p, oo_find_slot(p, token) == OO_NO_SLOT ? token : (oo_token){0});
}

static const char *lowercase(oo_arena *arena, const char *name)
{
    char *text = oo_strdup(arena, name);
    for (char *at = text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return text;
}

static int bind_output(oo_parser *p, const char *name, int index)
{
    int slot = bind_name(p, name);
    p->rule->slots.items[slot].output = index;
    return slot;
}

static void add_input(oo_parser *p, oo_pattern *node, const char *name, bool variadic)
{
    oo_pattern *input = oo_new_pattern(p, OO_PATTERN_ANY);
    input->slot = bind_name(p, name);
    input->optional = !variadic;
    input->variadic = variadic;
    OO_PUSH(p->arena, &node->parts, input);
}

static void name_first_input(oo_parser *p, const oo_pattern *first)
{
    oo_expr *meaning = oo_new_expr(p, OO_EXPR_SLOT);
    meaning->slot = first->slot;
    if (first->variadic) {
        oo_expr *list = meaning;
        meaning = oo_new_expr(p, OO_EXPR_INDEX);
        oo_add_operand(p, meaning, list);
        oo_add_operand(p, meaning, oo_literal_expr(p, oo_term_int(0)));
    }
    int slot = bind_name(p, "x");
    p->rule->slots.items[slot].definition = meaning;
}

static void imply_pattern(oo_parser *p, oo_op_ref op)
{
    const oo_operator *record = oo_find_operator(p->set->ctx, op.domain, op.name);
    const oo_schema *schema = op.op ? oo_schema_newest(op.op) : record ? record->versions : NULL;
    oo_pattern *node = oo_new_pattern(p, OO_PATTERN_NODE);
    OO_PUSH(p->arena, &node->ops, op);
    node->any_other_attrs = true;
    for (int i = 0; schema && i < schema->input_count; i++)
        add_input(p, node, lowercase(p->arena, schema->inputs[i].name),
                  schema->inputs[i].arity == OO_VARIADIC);
    if (!schema)
        add_input(p, node, "inputs", true);
    for (int i = 0; schema && i < schema->output_count; i++)
        bind_output(p, lowercase(p->arena, schema->outputs[i].name), i);
    for (int i = 0; schema && i < schema->attr_count; i++) {
        const char *name = schema->attrs[i].value.name;
        oo_attr_pattern attr = {.name = name,
                                .slot = bind_name(p, oo_format(p->arena, "@%s", name))};
        OO_PUSH(p->arena, &node->attrs, attr);
    }
    if (node->parts.count)
        name_first_input(p, node->parts.items[0]);
    bind_output(p, "y", 0);
    p->rule->pattern = node;
}

/* Entries. */

static void read_condition(oo_parser *p, entry_kind kind, oo_op_ref op, oo_support *way)
{
    oo_token start = p->lexer.token;
    if (accept_bare(&p->lexer, "dtype")) {
        way->dtypes &= read_dtype_condition(&p->lexer);
        note_source(p, &way->dtype_source, start);
    } else if (accept_bare(&p->lexer, "opset")) {
        read_opset_condition(&p->lexer, way);
        note_source(p, &way->opset_source, start);
    } else if (kind == PREFERS) {
        oo_lex_fail_expected(&p->lexer, "a condition on \"dtype\" or \"opset\"");
    } else {
        if (!p->rule->pattern)
            imply_pattern(p, op);
        oo_parse_condition(p);
    }
    if (!way->dtypes || way->first_opset > way->last_opset)
        oo_lex_fail(&p->lexer, start, "this condition contradicts those before it");
}

static oo_operator_support *entries_of(oo_target *target, oo_arena *arena, oo_op_ref op)
{
    if (op.op)
        return &target->standard[op.op];
    void **slot = oo_map_name_slot(&target->others, oo_full_name(arena, op.domain, op.name));
    if (!*slot)
        *slot = OO_NEW(arena, oo_operator_support);
    return *slot;
}

/* What follows the operators. The item has been started, and may have a pattern. */
static void read_entry_for(oo_parser *p, oo_target *target, entry_kind kind, oo_op_ref op)
{
    oo_support *way = OO_NEW(p->arena, oo_support);
    *way = (oo_support){.dtypes = UINT32_MAX, .last_opset = INT64_MAX};
    for (bool more = oo_lex_accept(&p->lexer, "where"); more; more = oo_lex_accept(&p->lexer, ","))
        read_condition(p, kind, op, way);
    if (kind == LACKS && oo_lex_accept(&p->lexer, "because"))
        way->reason = oo_parse_quoted(&p->lexer);
    way->pattern = p->rule->pattern ? p->rule : NULL;
    oo_operator_support *own = entries_of(target, p->arena, op);
    const oo_support **end = kind == SUPPORTS ? &own->ways
                             : kind == LACKS  ? &own->gaps
                                              : &own->preferences;
    while (*end)
        end = (const oo_support **)&(*end)->alternative;
    *end = way;
}

static bool starts_pattern(const oo_parser *p)
{
    oo_lexer ahead = p->lexer;
    oo_token first = oo_lex(&ahead);
    return (first.kind == OO_TOKEN_NAME && *first.start == '$') ||
           oo_rule_token_is(ahead.token, "(") || oo_rule_token_is(ahead.token, "<") ||
           oo_rule_token_is(ahead.token, "=") || oo_rule_token_is(ahead.token, "...") ||
           (first.kind == OO_TOKEN_NAME && !oo_names_operator(first) &&
            oo_rule_token_is(ahead.token, ","));
}

typedef OO_VEC(oo_op_ref) operators;

static void list_roots(oo_arena *arena, const oo_pattern *root, operators *ops)
{
    for (int i = 0; i < root->ops.count; i++)
        OO_PUSH(arena, ops, root->ops.items[i]);
    for (int i = 0; root->kind == OO_PATTERN_EITHER && i < root->parts.count; i++)
        list_roots(arena, root->parts.items[i], ops);
}

/* The conditions are read once for each operator, whose names they may use. */
static void read_entry(oo_parser *p, oo_target *target, entry_kind kind)
{
    operators ops = {0};
    oo_lexer start = p->lexer;
    bool has_pattern = kind != PREFERS && starts_pattern(p);
    if (has_pattern) {
        oo_start_item(p);
        oo_parse_root(p);
        list_roots(p->arena, p->rule->pattern, &ops);
    } else {
        do
            OO_PUSH(p->arena, &ops, oo_parse_operator(p));
        while (oo_lex_accept(&p->lexer, ","));
        start = p->lexer;
    }
    for (int i = 0; i < ops.count; i++) {
        p->lexer = start;
        oo_start_item(p);
        if (has_pattern)
            oo_parse_root(p);
        read_entry_for(p, target, kind, ops.items[i]);
    }
    target->lists_operators |= kind == SUPPORTS;
}

bool oo_parse_operator_entry(oo_parser *p, oo_target *target)
{
    static const char *const words[] = {"supports", "lacks", "prefers"};
    for (int kind = SUPPORTS; kind <= PREFERS; kind++) {
        if (oo_lex_accept(&p->lexer, words[kind])) {
            read_entry(p, target, (entry_kind)kind);
            return true;
        }
    }
    return false;
}
