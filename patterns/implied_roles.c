#include "patterns/implied_roles.h"

#include "ir/graph/traits.h"

/* A bit for each role in which the expression uses the slot, if it has the role `own` itself. */
static unsigned roles_in(const oo_ctx *ctx, const oo_expr *expr, int slot, oo_operand_role own)
{
    if (expr->kind == OO_EXPR_SLOT)
        return expr->slot == slot ? 1U << own : 0;
    const oo_operator *record =
        expr->kind == OO_EXPR_NODE ? oo_find_operator(ctx, expr->op.domain, expr->op.name) : NULL;
    unsigned roles = 0;
    for (int i = 0; i < expr->operands.count; i++) {
        const oo_expr *operand = expr->operands.items[i];
        if (operand->kind == OO_EXPR_SPLICE) /* the positions after it are not known */
            record = NULL;
        roles |=
            roles_in(ctx, operand, slot, record ? oo_recorded_role(record, i) : OO_OPERAND_DATA);
    }
    return roles;
}

oo_operand_role oo_implied_role(const oo_ctx *ctx, const oo_rule_text *rule, int slot)
{
    unsigned roles = 0;
    for (int i = 0; i < rule->results.count; i++)
        roles |= roles_in(ctx, rule->results.items[i], slot, OO_OPERAND_DATA);
    for (int i = 0; i < rule->slots.count; i++)
        if (rule->slots.items[i].definition)
            roles |= roles_in(ctx, rule->slots.items[i].definition, slot, OO_OPERAND_DATA);

    static const oo_operand_role telling[] = {OO_OPERAND_STATISTIC, OO_OPERAND_WEIGHT,
                                              OO_OPERAND_BIAS};
    for (int i = 0; i < OO_COUNT(telling); i++)
        if (roles >> telling[i] & 1)
            return telling[i];
    /* What is moved at first may still be computed on, and a condition may read the elements. */
    roles &= ~(1U << OO_OPERAND_UNREAD);
    bool is_single = __builtin_popcount(roles) == 1 && roles != 1U << OO_OPERAND_MOVED;
    return is_single ? (oo_operand_role)__builtin_ctz(roles) : OO_OPERAND_DATA;
}
