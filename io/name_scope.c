#include "io/name_scope.h"

#include "base/strings.h"
#include "ir/graph/verify.h"

/* A mention of a name that is settled when a scope closes. */
typedef struct {
    const char *name;
    int line, column;
    oo_node *node;     /* with `index`: a node's input */
    oo_output *output; /* or a graph's output */
    int index;
} forward_use;

typedef struct {
    forward_use use;
    oo_info info;
} declaration;

struct oo_scope {
    oo_arena *arena;
    oo_ctx *ctx;
    oo_scope *outer;
    oo_graph *graph;
    oo_map values;
    OO_VEC(forward_use) forward;
    OO_VEC(declaration) outputs, early_declarations;
    int declared_count;
    int line, column;
};

oo_scope *oo_scope_open(oo_arena *arena, oo_scope *outer, oo_graph *graph)
{
    oo_scope *scope = OO_NEW(arena, oo_scope);
    *scope = (oo_scope){.arena = arena, .ctx = oo_arena_ctx(arena), .outer = outer, .graph = graph};
    scope->values.arena = arena;
    return scope;
}

void oo_scope_expect(oo_scope *scope, int values)
{
    scope->values.expected = values;
}

void oo_scope_at(oo_scope *scope, int line, int column)
{
    scope->line = line;
    scope->column = column;
}

static _Noreturn void fail_here(const oo_scope *scope, const char *message)
{
    oo_raise(scope->ctx, (oo_diagnostic){.status = OO_ERROR_MODEL,
                                         .line = scope->line,
                                         .column = scope->column,
                                         .message = message,
                                         .place = oo_graph_place(scope->arena, scope->graph)});
}

static _Noreturn void fail_twice(const oo_scope *scope, const char *name)
{
    fail_here(scope,
              oo_format(scope->arena, "value %s is defined twice", oo_quoted(scope->arena, name)));
}

static oo_value *find_or_add(oo_scope *scope, const char *name, const char *what)
{
    if (!name || !*name)
        fail_here(scope, oo_format(scope->arena, "%s has no name", what));
    void **slot = oo_map_name_slot(&scope->values, name);
    if (!*slot)
        *slot = oo_value_new(scope->graph, name);
    return *slot;
}

oo_value *oo_scope_input(oo_scope *scope, const char *name, oo_info info)
{
    oo_value *value = find_or_add(scope, name, "an input");
    if (value->input || value->producer)
        fail_twice(scope, name);
    oo_make_input(value, info.type);
    *value->input = info;
    return value;
}

static oo_value *new_initializer(oo_scope *scope, const char *name)
{
    oo_value *value = find_or_add(scope, name, "an initializer");
    if (value->initializer || value->sparse_initializer || value->producer)
        fail_twice(scope, name);
    return value;
}

oo_value *oo_scope_initializer(oo_scope *scope, const char *name, const oo_tensor *tensor)
{
    oo_value *value = new_initializer(scope, name);
    oo_set_initializer(value, tensor);
    return value;
}

oo_value *oo_scope_sparse_initializer(oo_scope *scope, const char *name, const oo_sparse *sparse)
{
    oo_value *value = new_initializer(scope, name);
    oo_set_sparse_initializer(value, sparse);
    return value;
}

void oo_scope_define(oo_scope *scope, oo_node *node, int index, const char *name)
{
    if (!name || !*name)
        return;
    void **slot = oo_map_name_slot(&scope->values, name);
    if (*slot)
        fail_twice(scope, name);
    *slot = oo_value_new(scope->graph, name);
    oo_set_output(node, index, *slot);
}

static forward_use mention(oo_scope *scope, const char *name)
{
    return (forward_use){
        oo_strdup(scope->arena, name ? name : ""), scope->line, scope->column, NULL, NULL, 0};
}

void oo_scope_read(oo_scope *scope, oo_node *node, int index, const char *name)
{
    if (!name || !*name)
        return;
    oo_value *value = oo_map_get_name(&scope->values, name);
    oo_set_input(node, index, value);
    if (value)
        return;
    forward_use use = mention(scope, name);
    use.node = node;
    use.index = index;
    OO_PUSH(scope->arena, &scope->forward, use);
}

void oo_scope_output(oo_scope *scope, const char *name, oo_info info)
{
    OO_PUSH(scope->arena, &scope->outputs, (declaration){mention(scope, name), info});
}

/* Of two entries for one value the later counts, as it does for the runtimes. */
static bool attach(oo_scope *scope, const char *name, oo_info info)
{
    oo_value *value = oo_map_get_name(&scope->values, name);
    if (value && (!value->info || value->info->order < info.order)) {
        value->info = OO_NEW(scope->ctx->arena, oo_info);
        *value->info = info;
    }
    return value != NULL;
}

void oo_scope_declare(oo_scope *scope, const char *name, oo_info info)
{
    info.order = ++scope->declared_count;
    if (name && !attach(scope, name, info))
        OO_PUSH(scope->arena, &scope->early_declarations,
                (declaration){mention(scope, name), info});
}

static _Noreturn void fail_undefined(const oo_scope *scope, const forward_use *use)
{
    oo_arena *arena = scope->arena;
    const char *user = use->node ? oo_node_label(arena, use->node) : "a graph output";
    const oo_graph *graph = use->node ? use->node->graph : use->output->graph;
    const char *message =
        oo_format(arena, "undefined value %s, read by %s", oo_quoted(arena, use->name), user);
    oo_raise(scope->ctx, (oo_diagnostic){.status = OO_ERROR_MODEL,
                                         .line = use->line,
                                         .column = use->column,
                                         .message = message,
                                         .place = oo_graph_place(arena, graph)});
}

static void settle(oo_scope *scope, const forward_use *use)
{
    oo_value *value = oo_map_get_name(&scope->values, use->name);
    if (value && use->node)
        oo_set_input(use->node, use->index, value);
    else if (value)
        oo_redirect_use(&use->output->use, value);
    else if (scope->outer)
        OO_PUSH(scope->outer->arena, &scope->outer->forward, *use);
    else
        fail_undefined(scope, use);
}

static void add_output(oo_scope *scope, declaration output)
{
    oo_value *value = oo_map_get_name(&scope->values, output.use.name);
    oo_value *stand_in = value ? value : oo_value_new(scope->graph, NULL);
    output.use.output = oo_add_output(scope->graph, stand_in, output.info.type);
    output.use.output->info = output.info;
    if (!value)
        settle(scope, &output.use);
}

void oo_scope_close(oo_scope *scope)
{
    for (int i = 0; i < scope->forward.count; i++)
        settle(scope, &scope->forward.items[i]);
    for (int i = 0; i < scope->outputs.count; i++)
        add_output(scope, scope->outputs.items[i]);
    for (int i = 0; i < scope->early_declarations.count; i++) {
        const declaration *early = &scope->early_declarations.items[i];
        attach(scope, early->use.name, early->info);
    }
}
