#include "targets/description.h"

#include "patterns/parse/listed_names.h"

typedef struct {
    oo_lexer lexer;
    oo_arena *arena;
    oo_target *target;
    bool tuned[OO_TUNING_COUNT];
} reader;

static int64_t read_count(reader *r)
{
    oo_token number = r->lexer.token;
    if (number.kind != OO_TOKEN_INT)
        oo_lex_fail_expected(&r->lexer, "a whole number that is not negative");
    if (number.integer > INT32_MAX)
        oo_lex_fail(&r->lexer, number, "this number is above the limit of %d", INT32_MAX);
    return oo_lex(&r->lexer).integer;
}

static uint32_t read_dtype(reader *r)
{
    const char *names[OO_DTYPE_COUNT] = {NULL};
    for (int dtype = OO_FLOAT; dtype < OO_DTYPE_COUNT; dtype++)
        names[dtype] = oo_dtype_name((oo_dtype)dtype);
    return UINT32_C(1) << oo_parse_listed_name(&r->lexer, "element type", names, OO_DTYPE_COUNT);
}

static uint32_t read_dtype_condition(reader *r)
{
    if (oo_lex_accept(&r->lexer, "=="))
        return read_dtype(r);
    if (oo_lex_accept(&r->lexer, "!="))
        return ~read_dtype(r);
    if (!oo_lex_accept(&r->lexer, "in"))
        oo_lex_fail_expected(&r->lexer, "\"==\", \"!=\" or \"in\"");
    oo_lex_expect(&r->lexer, "[");
    uint32_t dtypes = 0;
    do
        dtypes |= read_dtype(r);
    while (oo_lex_accept(&r->lexer, ","));
    oo_lex_expect(&r->lexer, "]");
    return dtypes;
}

static void read_opset_condition(reader *r, oo_support *way)
{
    bool from = oo_lex_accept(&r->lexer, ">=");
    bool up_to = !from && oo_lex_accept(&r->lexer, "<=");
    if (!from && !up_to && !oo_lex_accept(&r->lexer, "=="))
        oo_lex_fail_expected(&r->lexer, "\"==\", \">=\" or \"<=\"");
    int64_t opset = read_count(r);
    if (!up_to && opset > way->first_opset)
        way->first_opset = opset;
    if (!from && opset < way->last_opset)
        way->last_opset = opset;
}

static oo_support read_conditions(reader *r)
{
    oo_support way = {.dtypes = UINT32_MAX, .last_opset = INT64_MAX};
    if (!oo_lex_accept(&r->lexer, "where"))
        return way;
    do {
        oo_token start = r->lexer.token;
        if (oo_lex_accept(&r->lexer, "dtype"))
            way.dtypes &= read_dtype_condition(r);
        else if (oo_lex_accept(&r->lexer, "opset"))
            read_opset_condition(r, &way);
        else
            oo_lex_fail_expected(&r->lexer, "a condition on \"dtype\" or \"opset\"");
        if (!way.dtypes || way.first_opset > way.last_opset)
            oo_lex_fail(&r->lexer, start, "this condition contradicts those before it");
    } while (oo_lex_accept(&r->lexer, ","));
    return way;
}

static void read_supports(reader *r)
{
    OO_VEC(oo_op) ops = {0};
    do
        OO_PUSH(r->arena, &ops, oo_parse_standard_operator(&r->lexer));
    while (oo_lex_accept(&r->lexer, ","));
    oo_support way = read_conditions(r);
    for (int i = 0; i < ops.count; i++) {
        const oo_support **known = &r->target->supports[ops.items[i]];
        way.alternative = *known;
        *known = oo_memdup(r->arena, &way, sizeof way);
    }
}

static void refuse_repeat(const reader *r, oo_token name, bool is_given)
{
    if (is_given)
        oo_lex_fail(&r->lexer, name, "%s is given twice", oo_token_text(&r->lexer, name));
}

static void read_quirk(reader *r)
{
    oo_token name = r->lexer.token;
    int quirk = oo_parse_listed_name(&r->lexer, "quirk", oo_quirk_names, OO_QUIRK_COUNT);
    refuse_repeat(r, name, r->target->quirks[quirk]);
    r->target->quirks[quirk] = true;
}

static void read_tuning(reader *r)
{
    oo_token name = r->lexer.token;
    int tuning = oo_parse_listed_name(&r->lexer, "threshold", oo_tuning_names, OO_TUNING_COUNT);
    refuse_repeat(r, name, r->tuned[tuning]);
    r->tuned[tuning] = true;
    oo_lex_expect(&r->lexer, "=");
    r->target->tunings[tuning] = read_count(r);
}

static void read_advice(reader *r)
{
    oo_token name = r->lexer.token;
    int occasion =
        oo_parse_listed_name(&r->lexer, "occasion", oo_occasion_names, OO_OCCASION_COUNT);
    refuse_repeat(r, name, r->target->advice[occasion] != NULL);
    oo_lex_expect(&r->lexer, "=");
    if (r->lexer.token.kind != OO_TOKEN_TEXT)
        oo_lex_fail_expected(&r->lexer, "text in double quotes");
    r->target->advice[occasion] = oo_token_text(&r->lexer, oo_lex(&r->lexer));
}

static void read_entry(reader *r)
{
    if (oo_lex_accept(&r->lexer, "supports"))
        read_supports(r);
    else if (oo_lex_accept(&r->lexer, "has"))
        read_quirk(r);
    else if (oo_lex_accept(&r->lexer, "tune"))
        read_tuning(r);
    else if (oo_lex_accept(&r->lexer, "advise"))
        read_advice(r);
    else
        oo_lex_fail_expected(&r->lexer, "\"supports\", \"has\", \"tune\", \"advise\" or \"}\"");
}

const oo_target *oo_parse_target(oo_ctx *ctx, const char *file, const char *text)
{
    reader r = {.lexer = oo_lexer_new(ctx, file, text), .arena = ctx->arena};
    r.target = oo_memdup(ctx->arena, &oo_plain_target, sizeof oo_plain_target);
    oo_lex_expect(&r.lexer, "target");
    if (r.lexer.token.kind != OO_TOKEN_NAME)
        oo_lex_fail_expected(&r.lexer, "the target's name");
    oo_lex(&r.lexer);
    oo_lex_expect(&r.lexer, "{");
    while (!oo_lex_accept(&r.lexer, "}"))
        read_entry(&r);
    if (r.lexer.token.kind != OO_TOKEN_END)
        oo_lex_fail_expected(&r.lexer, "the end of the file");
    return r.target;
}
