/* The item `operator`: its operands' roles, its traits, and perhaps a decomposition. */
#include "patterns/declared_operators.h"
#include "patterns/parse/listed_names.h"
#include "patterns/parse/parser.h"

void oo_parse_role(oo_parser *p, int index, const oo_pattern *operand)
{
    static const char *const names[] = {"data",  "weight", "bias", "statistic", "setting",
                                        "index", "shape",  "mask", "state"};
    static const oo_operand_role roles[] = {
        OO_OPERAND_DATA,      OO_OPERAND_WEIGHT,  OO_OPERAND_BIAS,
        OO_OPERAND_STATISTIC, OO_OPERAND_SETTING, OO_OPERAND_INDEX,
        OO_OPERAND_UNREAD,    OO_OPERAND_MASK,    OO_OPERAND_STATE};
    if (index >= OO_MOST_ROLES)
        oo_lex_fail(&p->lexer, p->lexer.token, "only operands within the limit of %d have roles",
                    OO_MOST_ROLES);
    oo_operand_role role = roles[oo_parse_listed_name(&p->lexer, "role", names, OO_COUNT(names))];
    for (int i = index; i < (operand->variadic ? OO_MOST_ROLES : index + 1); i++)
        p->stated_roles[i] = role;
}

/* Into a record of its own, so that an error leaves the registry as it was. */
static void parse_traits(oo_parser *p, oo_operator *stated)
{
    static const char *const names[] = {"elementwise", "commutative", "random", "cheap"};
    static const oo_traits traits[] = {OO_ELEMENTWISE, OO_COMMUTATIVE, OO_RANDOM, 0};
    do {
        int at = oo_parse_listed_name(&p->lexer, "trait", names, OO_COUNT(names));
        stated->traits |= traits[at];
        if (!traits[at])
            stated->cost = OO_COST_CHEAP;
    } while (oo_lex_accept(&p->lexer, ","));
}

oo_operator *oo_parse_operator_item(oo_parser *p, bool ends_text)
{
    int roles[OO_MOST_ROLES];
    for (int i = 0; i < OO_MOST_ROLES; i++)
        roles[i] = -1;
    oo_token first = p->lexer.token;
    p->stated_roles = roles;
    oo_parse_root(p);
    p->stated_roles = NULL;
    const oo_pattern *root = p->rule->pattern;
    if (root->kind != OO_PATTERN_NODE || root->ops.items[0].op)
        oo_lex_fail(&p->lexer, first,
                    "only one operator from outside the standard can be declared here, such as "
                    "com.acme.Warp(x)");
    oo_operator stated = {0};
    if (oo_lex_accept(&p->lexer, "is"))
        parse_traits(p, &stated);
    bool has_clauses = false;
    while (oo_parse_clause(p))
        has_clauses = true;
    bool decomposes = has_clauses || oo_rule_token_is(p->lexer.token, "=>");
    if (decomposes)
        oo_parse_results(p);
    if (ends_text && p->lexer.token.kind != OO_TOKEN_END)
        oo_lex_fail_expected(&p->lexer, "the end of the declaration");

    if (decomposes)
        oo_add_parsed_rule(p, &(oo_rule){.group = "decompose"});
    oo_operator *record =
        oo_declare(p->set->ctx, root->ops.items[0].domain, root->ops.items[0].name);
    record->declaration->is_explicit = true;
    record->traits |= stated.traits;
    record->cost = stated.cost ? stated.cost : record->cost;
    for (int i = 0; i < OO_MOST_ROLES; i++)
        if (roles[i] >= 0)
            record->roles[i] = (uint8_t)roles[i];
    return record;
}
