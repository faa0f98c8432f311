#include "passes/adapters/packed_layers.h"

#include "base/strings.h"
#include "ir/graph/operand.h"
#include "passes/adapters/layer_names.h"

#include <string.h>

enum {
    LONGEST_DETOUR = 4
};

typedef const char *const part_names[OO_MOST_PARTS];

static part_names of_llama = {"q_proj", "k_proj", "v_proj"};

static void set_parts(oo_layer *layer, part_names names, oo_ints sizes)
{
    int64_t offset = 0, out = layer->readers.items[0].out;
    for (int i = 0; i < sizes.count; offset += sizes.items[i++]) {
        if (sizes.items[i] < 1 || sizes.items[i] > out)
            return;
        layer->parts[i] = (oo_layer_part){names[i], offset, sizes.items[i]};
    }
    layer->part_count = offset == out ? sizes.count : 0;
}

static void split_by_heads(oo_layer *layer, part_names names, const oo_node *attention)
{
    int64_t out = layer->readers.items[0].out, heads = oo_get_int(attention, "num_heads", 0);
    int64_t shared = oo_get_int(attention, "kv_num_heads", heads);
    oo_ints sizes = oo_get_ints(attention, "qkv_hidden_sizes");
    if (sizes.count == OO_MOST_PARTS) {
        set_parts(layer, names, sizes);
    } else if (heads > 0 && shared > 0 && heads <= out && shared <= out) {
        int64_t size = out / (heads + 2 * shared);
        set_parts(layer, names, OO_INTS(heads * size, shared * size, shared * size));
    }
}

static void split_like(oo_layer *layer, part_names names, const oo_node *split)
{
    static part_names gated = {"gate_proj", "up_proj"};
    int64_t sizes[OO_MOST_PARTS];
    if (split->output_count < 2 || split->output_count > OO_MOST_PARTS)
        return;
    for (int i = 0; i < split->output_count; i++)
        sizes[i] = oo_static_dim(oo_result(split, i), -1);
    set_parts(layer, split->output_count == 2 ? gated : names,
              (oo_ints){sizes, split->output_count});
}

static void split_by_reader(oo_layer *layer, part_names names)
{
    const oo_projection *p = &layer->readers.items[0];
    if (oo_operator_of(p->node)->linear.use == OO_ATTENDS_TO_PRODUCT)
        split_by_heads(layer, names, p->node);
    const oo_value *value = p->result;
    for (int i = 0; value && i < LONGEST_DETOUR; i++) {
        const oo_node *reader = oo_sole_reader(value);
        if (!reader)
            return;
        if (reader->op == OO_OP_Split)
            split_like(layer, names, reader);
        else if (oo_find_attr(reader, "num_heads") && !oo_input(reader, 1))
            split_by_heads(layer, names, reader);
        /* With [heads, 3, size] as its last axes, the parts do not lie side by side. */
        value = oo_has_trait(reader, OO_ELEMENTWISE) ? oo_result(reader, 0) : NULL;
    }
}

/* The optimiser forgets the layers' names. The family shows in that of the projection after them.
 */
static void split_unnamed(oo_arena *arena, oo_layer *layer, const oo_layer *next)
{
    static const struct {
        const char *after, *holder;
        part_names names;
    } families[] = {
        {"output.dense", "self.", {"query", "key", "value"}},
        {"out_lin", "", {"q_lin", "k_lin", "v_lin"}},
        {"out_proj", "", {"q_proj", "k_proj", "v_proj"}},
        {"o_proj", "", {"q_proj", "k_proj", "v_proj"}},
    };
    const char *const *names = of_llama;
    layer->name = oo_format(arena, "%s.qkv", layer->weight->name);
    for (int i = 0; next && i < OO_COUNT(families); i++) {
        if (!oo_ends_with_words(next->name, families[i].after))
            continue;
        int parent = (int)(strlen(next->name) - strlen(families[i].after));
        layer->name = oo_format(arena, "%.*s%sqkv", parent, next->name, families[i].holder);
        names = families[i].names;
    }
    layer->was_packed = true;
    split_by_reader(layer, names);
    const oo_projection *p = &layer->readers.items[0];
    if (!layer->part_count && p->out / 3 == p->in) /* its Attention has been decomposed */
        set_parts(layer, names, OO_INTS(p->in, p->in, p->in));
}

static bool is_read_one_way(const oo_layer *layer)
{
    for (int i = 1; i < layer->readers.count; i++)
        if (layer->readers.items[i].outputs_are_rows != layer->readers.items[0].outputs_are_rows)
            return false;
    return true;
}

void oo_find_parts(oo_arena *arena, oo_layers layers)
{
    for (int i = 0; i < layers.count; i++) {
        oo_layer *layer = layers.items[i];
        if (layer->obstacle || !is_read_one_way(layer))
            continue;
        if (oo_is_optimizers_qkv(layer->weight->name)) {
            int next = i + 1;
            while (next < layers.count && layers.items[next]->is_table)
                next++;
            split_unnamed(arena, layer, next < layers.count ? layers.items[next] : NULL);
        } else if (strstr(layer->name, "qkv") || strstr(layer->name, "gate_up") ||
                   oo_operator_of(layer->readers.items[0].node)->linear.use ==
                       OO_ATTENDS_TO_PRODUCT) {
            split_by_reader(layer, of_llama);
            layer->was_packed = oo_is_from_builder(layer);
        }
    }
}
