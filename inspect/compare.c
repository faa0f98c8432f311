#include "inspect/compare.h"

#include "base/strings.h"
#include "inspect/line_diff.h"
#include "io/io.h"
#include "ir/graph/signature.h"

#include <inttypes.h>

typedef struct {
    const char *name, *description;
    bool paired;
} entry;
typedef OO_VEC(entry) entries;

static entry describe(oo_arena *arena, const oo_value *value, const oo_info *info)
{
    oo_buffer text = {.arena = arena};
    oo_append_text(&text, oo_type_text(arena, info->type));
    bool ordinary = info->role == OO_ROLE_USER_INPUT || info->role == OO_ROLE_USER_OUTPUT;
    if (info->role != OO_ROLE_NONE && !ordinary)
        oo_appendf(&text, " %s", oo_role_name(info->role));
    if (info->target)
        oo_appendf(&text, " of %s", oo_quoted(arena, info->target));
    return (entry){.name = value->name ? value->name : "", .description = oo_buffer_text(&text)};
}

static entries list_inputs(oo_arena *arena, const oo_model *model)
{
    entries list = {0};
    for (int i = 0; i < model->graph->inputs.count; i++) {
        const oo_value *input = model->graph->inputs.items[i];
        OO_PUSH(arena, &list, describe(arena, input, input->input));
    }
    return list;
}

static entries list_outputs(oo_arena *arena, const oo_model *model)
{
    entries list = {0};
    for (int i = 0; i < model->graph->outputs.count; i++) {
        const oo_output *output = model->graph->outputs.items[i];
        OO_PUSH(arena, &list, describe(arena, output->use.value, &output->info));
    }
    return list;
}

static entries list_opsets(oo_arena *arena, const oo_model *model)
{
    entries list = {0};
    for (int i = 0; i < model->opsets.count; i++) {
        oo_opset opset = model->opsets.items[i];
        OO_PUSH(arena, &list,
                (entry){.name = oo_is_default_domain(opset.domain) ? "ai.onnx" : opset.domain,
                        .description = oo_format(arena, "%" PRId64, opset.version)});
    }
    return list;
}

static void compare_entries(oo_arena *arena, oo_interface_changes *changes, const char *what,
                            entries before, entries after)
{
    oo_map index = {.arena = arena};
    for (int i = 0; i < after.count; i++)
        *oo_map_name_slot(&index, after.items[i].name) = &after.items[i];
    for (int i = 0; i < before.count; i++) {
        const entry *old = &before.items[i];
        entry *match = oo_map_get_name(&index, old->name);
        if (i < after.count && oo_same_text(after.items[i].name, old->name))
            match = &after.items[i]; /* a name may be listed twice */
        if (match)
            match->paired = true;
        if (!match || !oo_same_text(old->description, match->description))
            OO_PUSH(arena, changes,
                    (oo_interface_change){what, old->name, old->description,
                                          match ? match->description : NULL});
    }
    for (int i = 0; i < after.count; i++)
        if (!after.items[i].paired)
            OO_PUSH(
                arena, changes,
                (oo_interface_change){what, after.items[i].name, NULL, after.items[i].description});
}

static oo_interface_changes compare_interfaces(oo_arena *arena, const oo_model *before,
                                               const oo_model *after)
{
    oo_interface_changes changes = {0};
    compare_entries(arena, &changes, "opset", list_opsets(arena, before),
                    list_opsets(arena, after));
    compare_entries(arena, &changes, "input", list_inputs(arena, before),
                    list_inputs(arena, after));
    compare_entries(arena, &changes, "output", list_outputs(arena, before),
                    list_outputs(arena, after));
    return changes;
}

oo_weight_pairs oo_compare_weights(oo_arena *arena, oo_weights before, oo_weights after,
                                   oo_tolerance tolerance)
{
    oo_map index = {.arena = arena};
    for (int i = 0; i < after.count; i++)
        *oo_map_name_slot(&index, after.items[i].name) = &after.items[i];
    bool *paired = OO_NEW_ARRAY(arena, bool, after.count);
    oo_weight_pairs pairs = {0};
    for (int i = 0; i < before.count; i++) {
        oo_progress(oo_arena_ctx(arena), "comparing weights", (double)i / before.count);
        oo_weight_pair pair = {.before = &before.items[i]};
        pair.after = oo_map_get_name(&index, pair.before->name);
        if (pair.after) {
            paired[pair.after - after.items] = true;
            pair.difference =
                oo_compare_tensors(arena, pair.after->tensor, pair.before->tensor, tolerance);
        }
        OO_PUSH(arena, &pairs, pair);
    }
    for (int i = 0; i < after.count; i++)
        if (!paired[i])
            OO_PUSH(arena, &pairs, (oo_weight_pair){.after = &after.items[i]});
    return pairs;
}

bool oo_weight_pair_passes(const oo_weight_pair *pair)
{
    return pair->before && pair->after && oo_difference_passes(&pair->difference);
}

/* With `equal`, gives the later model the earlier one's tensor wherever their shapes and types
 * agree, so that their texts differ in structure alone. Without, gives it back its own. */
static void lend_weights(oo_weight_pairs pairs, bool equal)
{
    for (int i = 0; i < pairs.count; i++) {
        const oo_weight *after = pairs.items[i].after;
        if (!after || !pairs.items[i].before)
            continue;
        const oo_tensor *tensor = pairs.items[i].before->tensor;
        if (tensor->dtype != after->tensor->dtype ||
            !oo_ints_equal(oo_tensor_dims(tensor), oo_tensor_dims(after->tensor)))
            continue;
        if (!equal)
            tensor = after->tensor;
        if (after->initializer) {
            oo_set_initializer(after->initializer, tensor);
        } else if (after->node) {
            oo_attr attr = *oo_find_attr(after->node, after->attr);
            attr.tensor = tensor;
            oo_set_attr(after->node, attr);
        }
    }
}

static void append_to_buffer(void *buffer, const void *data, size_t size)
{
    oo_append(buffer, data, size);
}

static oo_text_lines lines_of(oo_arena *arena, oo_model *model)
{
    oo_buffer text = {.arena = arena};
    oo_print_model(model, (oo_sink){append_to_buffer, &text}, true);
    return oo_split_lines(arena, oo_buffer_text(&text));
}

void oo_compare_models(oo_arena *arena, oo_comparison *found, oo_model *before, oo_model *after)
{
    found->interface = compare_interfaces(arena, before, after);
    oo_summary old = oo_summarize(arena, before);
    oo_summary fresh = oo_summarize(arena, after);
    found->operators = oo_compare_operators(arena, &old, &fresh);

    oo_arena *scratch = oo_arena_open(before->ctx);
    oo_text_lines old_lines = lines_of(scratch, before);
    lend_weights(found->weights, true);
    oo_text_lines fresh_lines = lines_of(scratch, after);
    lend_weights(found->weights, false);
    oo_buffer hunks = {.arena = arena};
    oo_append_line_diff(&hunks, old_lines, fresh_lines);
    found->graph = oo_buffer_text(&hunks);
    oo_arena_close(scratch);
}

int oo_count_differing_weights(oo_weight_pairs pairs)
{
    int count = 0;
    for (int i = 0; i < pairs.count; i++)
        count += !oo_weight_pair_passes(&pairs.items[i]);
    return count;
}

bool oo_found_no_difference(const oo_comparison *found)
{
    return !found->interface.count && !found->operators.count && !*found->graph &&
           !oo_count_differing_weights(found->weights);
}
