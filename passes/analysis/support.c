#include "passes/analysis/support.h"

#include "base/strings.h"
#include "ir/build/branches_and_loops.h"
#include "ir/graph/traits.h"
#include "ir/target/target.h"
#include "patterns/rule.h"

#include <inttypes.h>

static const oo_operator_support *entries_for(oo_arena *arena, const oo_node *node)
{
    static const oo_operator_support none = {0};
    const oo_target *target = oo_node_ctx(node)->target;
    oo_op op = node->schema ? node->schema->op : oo_op_named(node->domain, node->op_type);
    if (op)
        return &target->standard[op];
    const oo_operator_support *own =
        oo_map_get_name(&target->others, oo_full_name(arena, node->domain, node->op_type));
    return own ? own : &none;
}

oo_dtype oo_working_dtype(const oo_node *node)
{
    const oo_schema *schema = node->schema ? node->schema : oo_runtime_schema(node);
    for (int i = 0; i < node->input_count; i++) {
        const oo_formal *formal = schema ? oo_schema_input(schema, i) : NULL;
        if (oo_input(node, i) && !(formal && oo_formal_fixed_dtype(formal)))
            return oo_innermost_dtype(oo_input(node, i));
    }
    return oo_result(node, 0) ? oo_innermost_dtype(node->outputs[0]) : OO_UNDEFINED;
}

/* NULL if the entry holds of the node. */
static const char *failed_condition(oo_arena *arena, const oo_support *entry, oo_node *node,
                                    bool trusts_open_type)
{
    oo_dtype dtype = oo_working_dtype(node);
    int64_t opset = oo_graph_opset(node->graph);
    if (!oo_support_takes_dtype(entry, dtype) && (dtype || !trusts_open_type))
        return oo_format(arena, "`%s` does not hold of %s", entry->dtype_source,
                         dtype ? oo_dtype_name(dtype) : "a type that is not known");
    if (!oo_support_takes_opset(entry, opset))
        return oo_format(arena, "`%s` does not hold of opset %" PRId64, entry->opset_source, opset);
    return entry->pattern ? oo_pattern_mismatch(arena, entry->pattern, node) : NULL;
}

static const char *why_no_way_fits(oo_arena *arena, const oo_support *ways, oo_node *node)
{
    oo_buffer text = {.arena = arena};
    bool trusts_open_type =
        oo_target_has(oo_node_ctx(node), OO_QUIRK_open_types_are_checked_at_load);
    for (const oo_support *way = ways; way; way = way->alternative) {
        const char *why = failed_condition(arena, way, node, trusts_open_type);
        if (!why)
            return NULL;
        oo_appendf(&text, "%s%s", text.size ? ", and " : "", why);
    }
    return oo_buffer_text(&text);
}

const char *oo_why_unsupported(oo_arena *arena, oo_node *node)
{
    const oo_target *target = oo_node_ctx(node)->target;
    const oo_operator_support *own = entries_for(arena, node);
    for (const oo_support *gap = own->gaps; gap; gap = gap->alternative)
        if (!failed_condition(arena, gap, node, false))
            return gap->reason ? gap->reason : "the target lacks it in this form";
    if (own->ways)
        return why_no_way_fits(arena, own->ways, node);
    if (target->lists_operators)
        return "the target does not list it";
    return node->schema ? NULL : "it is not an operator of the standard";
}

static bool any_has_pattern(const oo_support *entry)
{
    while (entry && !entry->pattern)
        entry = entry->alternative;
    return entry != NULL;
}

bool oo_has_further_conditions(oo_arena *arena, const oo_node *node)
{
    const oo_operator_support *own = entries_for(arena, node);
    return any_has_pattern(own->ways) || any_has_pattern(own->gaps);
}

static uint64_t opset_bit(int64_t opset)
{
    return opset > 0 && opset <= OO_NEWEST_OPSET ? UINT64_C(1) << opset : 0;
}

uint64_t oo_telling_opsets(oo_arena *arena, const oo_node *node)
{
    const oo_operator_support *own = entries_for(arena, node);
    uint64_t opsets = 0;
    for (const oo_support *way = own->ways; way; way = way->alternative)
        opsets |= opset_bit(way->first_opset) | opset_bit(way->last_opset);
    for (const oo_support *gap = own->gaps; gap; gap = gap->alternative)
        opsets |= opset_bit(gap->first_opset - 1) |
                  (gap->last_opset < INT64_MAX ? opset_bit(gap->last_opset + 1) : 0);
    return opsets;
}
