/* Patterns, rule text, and the user's helpers for rules. */
#include "api/api.h"
#include "passes/manager/rule_groups.h"

#include <limits.h>
#include <string.h>

typedef struct {
    onnxopt_context *context;
    const char *name, *text;
    onnxopt_helper *helper;
    void *user;
    const struct oo_rule_text *pattern;
} request;

static onnxopt_status in_context(void (*body)(void *), request *r)
{
    return r->context ? oo_api_call(r->context->ctx, body, r) : ONNXOPT_ERROR_USAGE;
}

static oo_ruleset *rules_for(const request *r)
{
    oo_api_require(r->context->ctx, r->name && r->text, "a name, a path or a text is NULL");
    return oo_session_rules(r->context->session);
}

static void parse_pattern(void *argument)
{
    request *r = argument;
    r->pattern = oo_ruleset_parse_pattern(rules_for(r), r->name, r->text);
}

onnxopt_pattern *onnxopt_pattern_new(onnxopt_context *context, const char *text)
{
    request r = {.context = context, .name = "<pattern>", .text = text};
    in_context(parse_pattern, &r);
    return (onnxopt_pattern *)r.pattern;
}

typedef struct {
    const struct oo_rule_text *pattern;
    oo_node *node;
    oo_wanted_values wanted;
    bool matches;
} match_request;

static void match(void *argument)
{
    match_request *r = argument;
    oo_ctx *ctx = oo_node_ctx(r->node);
    oo_api_require(ctx, r->pattern && (!r->wanted.count || (r->wanted.names && r->wanted.values)),
                   "onnxopt_match needs a pattern, and room for each name");
    r->matches = !r->node->removed && oo_try_pattern(r->pattern, r->node, r->wanted);
}

bool onnxopt_match(const onnxopt_pattern *pattern, onnxopt_node *node, const char *const *names,
                   onnxopt_value **values, size_t count)
{
    match_request r = {(const struct oo_rule_text *)pattern,
                       (oo_node *)node,
                       {names, (oo_value **)values, count},
                       false};
    return node && oo_api_edit(r.node->graph->model, match, &r) == ONNXOPT_OK && r.matches;
}

static void add_text(void *argument)
{
    const request *r = argument;
    oo_ruleset_parse(rules_for(r), r->name, r->text, OO_USER_REWRITES);
}

onnxopt_status onnxopt_add_rules(onnxopt_context *context, const char *name, const char *text)
{
    return in_context(add_text, &(request){.context = context, .name = name, .text = text});
}

static void add_file(void *argument)
{
    const request *r = argument;
    oo_ctx *ctx = r->context->ctx;
    oo_ruleset *set = rules_for(r);
    oo_ruleset_read_file(set, oo_strdup(ctx->arena, r->name), OO_USER_REWRITES);
}

onnxopt_status onnxopt_add_rule_file(onnxopt_context *context, const char *path)
{
    return in_context(add_file, &(request){.context = context, .name = path, .text = ""});
}

/* Helpers. */

typedef struct {
    oo_closure closure;
    onnxopt_helper *function;
    void *user;
} user_helper;

struct onnxopt_call {
    const user_helper *helper;
    oo_builder *b;
    const oo_term *arguments;
    oo_term result;
};

static oo_term call_user_helper(const oo_closure *closure, oo_builder *b, const oo_term *arguments)
{
    onnxopt_call call = {(const user_helper *)closure, b, arguments,
                         oo_decline("a helper returned nothing")};
    call.helper->function(&call, call.helper->user);
    oo_api_check_unspoiled(b->graph->model);
    return call.result;
}

static void register_helper(void *argument)
{
    const request *r = argument;
    oo_arena *arena = r->context->ctx->arena;
    oo_ruleset *set = rules_for(r);
    oo_api_require(r->context->ctx, r->helper && !r->text[strspn(r->text, "vifLs")],
                   "a helper needs a function, and parameters from the letters vifLs");
    user_helper *helper = OO_NEW(arena, user_helper);
    *helper = (user_helper){
        {{oo_strdup(arena, r->name), oo_strdup(arena, r->text), NULL}, call_user_helper},
        r->helper,
        r->user};
    oo_ruleset_add_helper(set, &helper->closure.helper);
}

onnxopt_status onnxopt_register_helper(onnxopt_context *context, const char *name,
                                       const char *parameters, onnxopt_helper *helper, void *user)
{
    return in_context(
        register_helper,
        &(request){
            .context = context, .name = name, .text = parameters, .helper = helper, .user = user});
}

onnxopt_builder *onnxopt_call_builder(onnxopt_call *call)
{
    return call ? (onnxopt_builder *)call->b : NULL;
}

/* All zeros unless the parameter has that letter. */
static oo_term argument_of(const onnxopt_call *call, size_t index, char letter)
{
    const char *parameters = call ? call->helper->closure.helper.parameters : "";
    return index < strlen(parameters) && parameters[index] == letter ? call->arguments[index]
                                                                     : (oo_term){0};
}

onnxopt_value *onnxopt_argument_value(const onnxopt_call *call, size_t index)
{
    return (onnxopt_value *)argument_of(call, index, 'v').value;
}

int64_t onnxopt_argument_int(const onnxopt_call *call, size_t index)
{
    return argument_of(call, index, 'i').integer;
}

double onnxopt_argument_number(const onnxopt_call *call, size_t index)
{
    return argument_of(call, index, 'f').number;
}

const int64_t *onnxopt_argument_ints(const onnxopt_call *call, size_t index, size_t *count)
{
    oo_ints ints = argument_of(call, index, 'L').ints;
    *count = ints.count;
    return ints.items;
}

const char *onnxopt_argument_text(const onnxopt_call *call, size_t index)
{
    return argument_of(call, index, 's').text;
}

void onnxopt_return_value(onnxopt_call *call, onnxopt_value *value)
{
    if (call && value)
        call->result = oo_term_value((oo_value *)value);
}

void onnxopt_return_int(onnxopt_call *call, int64_t value)
{
    if (call)
        call->result = oo_term_int(value);
}

void onnxopt_return_number(onnxopt_call *call, double value)
{
    if (call)
        call->result = oo_term_float(value);
}

typedef struct {
    onnxopt_call *call;
    const int64_t *items;
    size_t count;
} list_result;

static void return_ints(void *argument)
{
    const list_result *r = argument;
    oo_api_require(r->call->b->ctx, r->count < INT_MAX && (r->items || !r->count),
                   "onnxopt_return_ints needs a list");
    r->call->result = oo_term_ints(r->call->b->scratch, (oo_ints){r->items, (int)r->count});
}

void onnxopt_return_ints(onnxopt_call *call, const int64_t *items, size_t count)
{
    if (call)
        oo_api_edit(call->b->graph->model, return_ints, &(list_result){call, items, count});
}
