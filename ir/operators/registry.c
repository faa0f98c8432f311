#include "ir/operators/registry.h"

#include "base/map.h"

#include <string.h>

#include "ir/operators/generated/runtime_schemas.inc"
#include "ir/operators/generated/schemas.inc"

#define OO_REGISTERED(table) extern const oo_operator table[];
#include "generated/oo_operator.list"
#undef OO_REGISTERED

static const oo_operator *const built_in_tables[] = {
#define OO_REGISTERED(table) table,
#include "generated/oo_operator.list"
#undef OO_REGISTERED
};

typedef struct declared {
    oo_operator record;
    struct declared *namesake; /* in another domain */
} declared;

struct oo_registry {
    oo_map by_name;
    OO_VEC(const oo_operator *) in_order;
    int declarations;
};

bool oo_is_default_domain(const char *domain)
{
    return !domain || !*domain || strcmp(domain, "ai.onnx") == 0;
}

static bool is_in_domain(const oo_operator *record, const char *domain)
{
    return strcmp(oo_is_default_domain(domain) ? "" : domain, record->domain) == 0;
}

const char *oo_full_name(oo_arena *arena, const char *domain, const char *name)
{
    return oo_is_default_domain(domain) ? name : oo_format(arena, "%s.%s", domain, name);
}

const char *oo_operator_label(oo_arena *arena, const oo_operator *record)
{
    return oo_full_name(arena, record->domain, record->name);
}

oo_op oo_op_named(const char *domain, const char *name)
{
    for (int low = OO_OP_UNKNOWN + 1, high = OO_OP_COUNT; name && low < high;) {
        int middle = (low + high) / 2;
        const oo_operator *record = oo_standard_operators[middle];
        int order = strcmp(name, record->name);
        if (order == 0)
            return is_in_domain(record, domain) ? record->id : OO_OP_UNKNOWN;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return OO_OP_UNKNOWN;
}

const char *oo_op_name(oo_op op)
{
    return oo_standard_operators[op]->name;
}

const oo_schema *oo_schema_at(oo_op op, int64_t opset)
{
    const oo_operator *record = oo_standard_operators[op];
    for (int i = record->version_count - 1; i >= 0 && opset <= record->newest_opset; i--)
        if (record->versions[i].since <= opset)
            return &record->versions[i];
    return NULL;
}

const oo_schema *oo_schema_newest(oo_op op)
{
    return oo_schema_at(op, oo_standard_operators[op]->newest_opset);
}

static oo_operator *find_declared(const oo_ctx *ctx, const char *domain, const char *name)
{
    declared *entry = ctx->operators ? oo_map_get_name(&ctx->operators->by_name, name) : NULL;
    while (entry && !is_in_domain(&entry->record, domain))
        entry = entry->namesake;
    return entry ? &entry->record : NULL;
}

const oo_operator *oo_runtime_operator(int index)
{
    for (int i = 0; i < OO_COUNT(built_in_tables); i++)
        for (const oo_operator *record = built_in_tables[i]; record->name; record++)
            if (index-- == 0)
                return record;
    return NULL;
}

const oo_operator *oo_find_runtime_operator(const char *domain, const char *name)
{
    for (int i = 0; i < OO_COUNT(built_in_tables); i++)
        for (const oo_operator *record = built_in_tables[i]; record->name; record++)
            if ((!name || strcmp(record->name, name) == 0) && is_in_domain(record, domain))
                return record;
    return NULL;
}

int oo_newest_known_opset(const char *domain)
{
    for (int op = OO_OP_UNKNOWN + 1; op < OO_OP_COUNT; op++)
        if (is_in_domain(oo_standard_operators[op], domain))
            return oo_standard_operators[op]->newest_opset;
    const oo_operator *record = oo_find_runtime_operator(domain, NULL);
    return record ? record->newest_opset : 0;
}

bool oo_is_runtime_domain(const char *domain)
{
    return !oo_is_default_domain(domain) && oo_find_runtime_operator(domain, NULL);
}

static const oo_operator *find_built_in(const char *domain, const char *name)
{
    oo_op op = oo_op_named(domain, name);
    return op ? oo_standard_operators[op] : oo_find_runtime_operator(domain, name);
}

const oo_operator *oo_find_operator(const oo_ctx *ctx, const char *domain, const char *name)
{
    if (!name)
        return NULL;
    const oo_operator *record = find_declared(ctx, domain, name);
    return record ? record : find_built_in(domain, name);
}

oo_operator *oo_declare_operator(oo_ctx *ctx, const char *domain, const char *name)
{
    if (!ctx->operators) {
        ctx->operators = OO_NEW(ctx->arena, struct oo_registry);
        ctx->operators->by_name.arena = ctx->arena;
    }
    ctx->operators->declarations++;
    oo_operator *record = find_declared(ctx, domain, name);
    if (record)
        return record;
    const oo_operator *built_in = find_built_in(domain, name);
    declared *entry = OO_NEW(ctx->arena, declared);
    entry->record = built_in ? *built_in : (oo_operator){.name = name};
    entry->record.domain = oo_is_default_domain(domain) ? "" : domain;
    void **slot = oo_map_name_slot(&ctx->operators->by_name, name);
    OO_PUSH(ctx->arena, &ctx->operators->in_order, &entry->record);
    entry->namesake = *slot;
    *slot = entry;
    return &entry->record;
}

const oo_operator *oo_declared_operator(const oo_ctx *ctx, int index)
{
    const struct oo_registry *registry = ctx->operators;
    return registry && index < registry->in_order.count ? registry->in_order.items[index] : NULL;
}

int oo_declaration_count(const oo_ctx *ctx)
{
    return ctx->operators ? ctx->operators->declarations : 0;
}
