/* What a decomposition shows of the roles of its operator's operands. */
#pragma once

#include "patterns/syntax.h"

/* The role of the operands that the rule puts the name in that slot into. It is a weight, a bias or
 * a statistic if it is so anywhere, and has another role only if it has that everywhere. */
oo_operand_role oo_implied_role(const oo_ctx *ctx, const oo_rule_text *rule, int slot);
