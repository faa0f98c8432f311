/* Names that must be among a known few, as in a target's description and in rules that ask it. */
#pragma once

#include "ir/operators/registry.h"
#include "patterns/parse/rule_lexer.h"

/* Takes the next token, and returns its place among `names`, some of which may be NULL. `what` is
 * the word for one of them in an error. */
int oo_parse_listed_name(oo_lexer *lexer, const char *what, const char *const *names, int count);
/* Of the default domain. */
oo_op oo_parse_standard_operator(oo_lexer *lexer);
/* With the nearest of the standard's names. */
_Noreturn void oo_lex_fail_unknown_operator(const oo_lexer *lexer, oo_token at);
