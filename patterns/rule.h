/* Rules, in text or in C, and sets of them. docs/rules.md describes the language. */
#pragma once

#include "patterns/term.h"

/* What a rule may change or assume. An exact rule has none of these. */
enum {
    OO_RULE_ROUNDING = 1,
    OO_RULE_NONZERO = 2, /* needs dynamic sizes that are proven, or assumed, not to be zero */
    OO_RULE_LOSSY = 4,
};

/* One attempt to replace a node. */
typedef struct {
    oo_builder *b; /* placed before the node */
    oo_node *node;
    oo_value **results;        /* to be filled, for each output that has uses */
    unsigned allowed;          /* the OO_RULE_ flags that this run accepts */
    bool wants_unused_outputs; /* as far as the rule covers them */
    const char *why_not;       /* a rule in C that declines may say why */
} oo_rewrite;

/* One node's step of the backward pass. Its operands are its inputs, and then the values that its
 * subgraphs capture. */
typedef struct oo_backward {
    oo_builder *b; /* placed after the whole forward graph */
    oo_node *node;
    oo_value *const *incoming; /* for each output; NULL is zero, and not all are */
    oo_value *const *operands;
    const bool *wanted;
    oo_value **outgoing; /* to be filled where wanted, in the operand's shape; NULL is zero */
    int operand_count;
    int output_count;    /* of `incoming`; a rule may give the node more */
    const char *why_not; /* a rule that declines may say why */
    struct oo_tape *tape;
    /* Set if a masked part of `incoming` may meet a slope that is not finite. It takes a term that
     * is a multiple of an arriving gradient, and clears what that made NaN. */
    oo_value *(*guard)(const struct oo_backward *step, oo_value *arriving, oo_value *term);
    bool may_be_infinite; /* said of `incoming` */
} oo_backward;

/* Defining `const oo_rule oo_rules_NAME[]` in any file under passes/, ended by an entry without a
 * name, registers rules written in C. They return false to decline, and what they built is
 * discarded; they change nothing else before they are sure. */
typedef struct oo_rule {
    const char *name;
    const char *group; /* "decompose", "grad", or the pass that applies it */
    oo_op root;
    unsigned flags;
    bool (*rewrite)(oo_rewrite *rewrite);
    bool (*differentiate)(oo_backward *step); /* in the group "grad" */
    const struct oo_rule_text *text;
    bool from_user;
    /* Instead of `root`, for a rule in C about one of a runtime's own operators. */
    const char *domain, *op_type;
} oo_rule;

typedef OO_VEC(const oo_rule *) oo_rule_list;

typedef struct oo_ruleset oo_ruleset;

/* One group's rules, tried in the order they were added, but the user's first. */
typedef struct {
    oo_rule_list all;
    oo_rule_list by_root[OO_OP_COUNT]; /* read it through oo_rules_for */
    struct oo_unread_rules *unread;
} oo_rule_group;

oo_ruleset *oo_ruleset_new(oo_ctx *ctx);
/* Made empty on first use. */
oo_rule_group *oo_ruleset_group(oo_ruleset *set, const char *name);
void oo_ruleset_add(oo_ruleset *set, const oo_rule *rule);
/* `helper` must outlive the set. */
void oo_ruleset_add_helper(oo_ruleset *set, const oo_helper *helper);
/* Adds the file's rewrites to `group`, and its decompositions and gradients to theirs. `text` ends
 * with a NUL. Errors give the line and column. */
void oo_ruleset_parse(oo_ruleset *set, const char *file, const char *text, const char *group);
/* The same from a file, which may import others. */
void oo_ruleset_read_file(oo_ruleset *set, const char *path, const char *group);
/* Declares an operator by what follows the word `operator`. */
oo_operator *oo_ruleset_parse_operator(oo_ruleset *set, const char *file, const char *text);
/* A pattern and its clauses, for oo_try_pattern. */
const struct oo_rule_text *oo_ruleset_parse_pattern(oo_ruleset *set, const char *file,
                                                    const char *text);
/* Whether the rule's root, or that of any in the group, is that operator from outside the standard.
 */
bool oo_rule_names_operator(const oo_rule *rule, const char *domain, const char *name);
bool oo_group_names_operator(const oo_rule_group *group, const char *domain, const char *name);
/* Of every group. */
const oo_rule_list *oo_ruleset_all(const oo_ruleset *set);
/* Adds the built-in files in patterns/rules/GROUP/. A folder in that one holds long rules for the
 * operator whose name it has, or else for those outside the standard. Few models need them, so they
 * are parsed when they are first asked for. */
void oo_ruleset_add_builtin(oo_ruleset *set, const char *group);
/* The rules whose root is that operator; for OO_OP_UNKNOWN, any from outside the standard. */
const oo_rule_list *oo_rules_for(const oo_rule_group *group, oo_op root);

/* Tries one rule. If it declines, nothing is left of the attempt, and `why` (if given) says how
 * far it came; NULL if not even the root operator matched. */
bool oo_try_rewrite(const oo_rule *rule, oo_rewrite *rewrite, const char **why);
bool oo_try_gradient(const oo_rule *rule, oo_backward *step);

typedef struct {
    const char *const *names;
    oo_value **values; /* to be filled: NULL for a name that stands for no value */
    size_t count;
} oo_wanted_values;
/* Only matches; the graph stays as it is. Fails if the pattern does not bind one of the names. */
bool oo_try_pattern(const struct oo_rule_text *pattern, oo_node *node, oo_wanted_values wanted);
/* Why the node does not match, in `arena`; NULL if it does. */
const char *oo_pattern_mismatch(oo_arena *arena, const struct oo_rule_text *pattern, oo_node *node);
