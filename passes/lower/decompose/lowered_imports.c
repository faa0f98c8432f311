#include "passes/lower/decompose/lowered_imports.h"

#include "base/strings.h"
#include "io/unmodelled_fields.h"

enum {
    OPSET_OF_EMPTY_GRAPH = 7 /* the oldest that runtimes load */
};

typedef struct {
    const char *domain;
    bool is_used, has_standard_node;
} domain_use;

static void note_uses(oo_graph *graph, void *argument)
{
    domain_use *use = argument;
    OO_FOR_EACH_NODE (node, graph) {
        if (node->domain && oo_same_text(node->domain, use->domain)) {
            use->is_used = true;
            use->has_standard_node |= node->schema != NULL;
        }
    }
}

static domain_use use_of(oo_model *model, const char *domain)
{
    domain_use use = {.domain = domain};
    oo_visit_model(model, note_uses, &use);
    return use;
}

oo_opsets oo_imports_of_lowered_domains(oo_arena *arena, oo_model *model)
{
    oo_opsets imports = {0};
    for (int i = 0; i < model->opsets.count; i++) {
        oo_opset import = model->opsets.items[i];
        if (!oo_is_default_domain(import.domain) &&
            (oo_is_runtime_domain(import.domain) || use_of(model, import.domain).has_standard_node))
            OO_PUSH(arena, &imports, import);
    }
    return imports;
}

void oo_drop_unused_imports(oo_model *model, oo_opsets candidates)
{
    if (oo_has_training_info(model)) /* its graphs share the imports */
        return;
    oo_opsets *imports = &model->opsets;
    int kept = 0;
    for (int i = 0; i < imports->count; i++) {
        const char *domain = imports->items[i].domain;
        if (!oo_opset_version(&candidates, domain) || use_of(model, domain).is_used)
            imports->items[kept++] = imports->items[i];
    }
    model->edits += kept != imports->count;
    imports->count = kept;
    if (!kept && candidates.count && !model->needed_opset) /* a model must import something */
        oo_set_opset(model->ctx, imports, "", OPSET_OF_EMPTY_GRAPH);
}
