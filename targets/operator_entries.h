/* The entries of a description that are about operators: `supports`, `lacks` and `prefers`. */
#pragma once

#include "ir/target/target.h"
#include "patterns/parse/parser.h"

/* False if none starts here. */
bool oo_parse_operator_entry(oo_parser *p, oo_target *target);
int64_t oo_parse_count(oo_lexer *lexer);
const char *oo_parse_quoted(oo_lexer *lexer);
