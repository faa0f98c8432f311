/* What a pass is. Defining `const oo_pass oo_pass_NAME` in any file here registers it. */
#pragma once

#include "ir/graph/model.h"

typedef enum {
    OO_OPTION_NAME, /* a glob, a quoted name or an index */
    OO_OPTION_TEXT, /* a word or a path; one of `choices` if those are given */
    OO_OPTION_BOOL,
    OO_OPTION_INT,
    OO_OPTION_NUMBER,
    OO_OPTION_SHAPE, /* an integer, a word or [a,b] */
} oo_option_kind;

typedef struct {
    const char *name; /* "*" accepts any key */
    oo_option_kind kind;
    const char *summary;
    const char *choices; /* "sgd|adam" */
    bool repeats, required;
} oo_option;

/* One key=value of a pipeline, already checked against its option. */
typedef struct {
    const char *key, *text;
    bool key_quoted, quoted;
    bool key_is_free; /* it falls under "*", as any quoted key of such a pass does */
    bool is_integer;  /* bare digits */
    int64_t integer;  /* also a bool */
    double number;
    const char *const *items; /* of [a,b] */
    int item_count;           /* -1 unless it is a list */
} oo_argument;

typedef struct oo_pass oo_pass;
typedef struct oo_session oo_session;

/* One run of one pass. Inference is up to date when it starts. */
typedef struct {
    oo_ctx *ctx;
    oo_model *model;
    oo_arena *scratch; /* closed when the pass ends */
    oo_session *session;
    const oo_pass *pass;
    const oo_argument *arguments;
    int argument_count;
} oo_run;

/* The pass manager records in the model what a pass of the last two kinds did to its weights. */
typedef enum {
    OO_KEEPS_WEIGHTS,
    OO_REWRITES_WEIGHTS, /* and what it makes under a new name is no parameter */
    OO_REWRITES_OR_ADDS_WEIGHTS,
} oo_weight_effect;

struct oo_pass {
    const char *name;
    const char *summary;      /* one line, for --list-passes */
    const char *details;      /* for --help PASS */
    const oo_option *options; /* ended by one without a name; or NULL */
    void (*run)(oo_run *run);
    /* If skip= names its rules: those outside the rule group of its name, ended by NULL. */
    const char *const *rules;
    oo_weight_effect weights;
    /* A user's pass of this name replaces it, since programs had one before it was built in. */
    bool yields_name;
};

/* The `index`-th argument of that option, or NULL. */
const oo_argument *oo_argument_at(const oo_run *run, const char *key, int index);
bool oo_option_bool(const oo_run *run, const char *key, bool otherwise);
int64_t oo_option_int(const oo_run *run, const char *key, int64_t otherwise);
double oo_option_number(const oo_run *run, const char *key, double otherwise);
const char *oo_option_text(const oo_run *run, const char *key, const char *otherwise);

/* Some skip= argument names this rule or part. */
bool oo_is_skipped(const oo_run *run, const char *rule);
/* By glob, or literally if quoted. An index names nothing. */
bool oo_argument_matches(const oo_argument *argument, const char *name);

/* Sets `chosen[i]` for each of `names` that the argument selects: by glob, literally if quoted, or
 * by position if an integer. If none, fails and shows the nearest; `what` is "output" or the like.
 */
void oo_select(const oo_run *run, const oo_argument *argument, const char *what,
               const char *const *names, int count, bool *chosen);
/* Fails likewise if some skip= argument matches none of `names`. */
void oo_check_skipped_names(const oo_run *run, const char *what, const char *const *names,
                            int count);
/* Selects among values, for every argument with that key; in the order of `values`. */
oo_values oo_select_values(const oo_run *run, const char *key, const char *what, oo_values values);

/* Whether any argument with that key selects the name. */
bool oo_option_names(const oo_run *run, const char *key, const char *name);

/* Runs another pass as a part of this one. */
void oo_run_part(oo_run *run, const oo_pass *pass, const oo_argument *arguments, int count);
/* Counts one firing of a rule, for --stats. Call it after the edit: --check runs the model then. */
void oo_count_rule(oo_run *run, const char *rule);
/* Adds a line to the summary. */
void oo_report(oo_run *run, const char *format, ...) OO_PRINTF(2, 3);
