/* The functions and named patterns that a rule file has, its own and those that it imports. */
#pragma once

#include "base/map.h"
#include "patterns/parse/rule_lexer.h"

/* One of the two is set. */
typedef struct {
    const char *name;
    const struct oo_rule_text *function;
    const struct oo_named_pattern *pattern;
} oo_definition;

typedef struct {
    oo_map by_name;
    OO_VEC(const oo_definition *) in_order;
} oo_definitions;

/* The first `count` definitions of a file, which are those that an item there can use. */
typedef struct {
    oo_definitions *definitions;
    int count;
} oo_visible;

/* An empty one if there is none of that name. */
const oo_definition *oo_find_definition(oo_visible visible, oo_token name);
/* Fails at that token if the name stands for something else already. */
void oo_add_definition(const oo_lexer *lexer, oo_token at, oo_visible *visible,
                       const oo_definition *definition);
