#include "ir/graph/signature.h"

#include "base/strings.h"

#include <inttypes.h>
#include <string.h>

enum {
    SIGNATURE_VERSION = 1
};

static const struct {
    const char *name;
    bool of_inputs, of_outputs;
} roles[] = {
    [OO_ROLE_PARAMETER] = {"parameter", true, false},
    [OO_ROLE_BUFFER] = {"buffer", true, false},
    [OO_ROLE_CONSTANT] = {"constant", true, false},
    [OO_ROLE_USER_INPUT] = {"user_input", true, false},
    [OO_ROLE_SEED] = {"seed", true, false},
    [OO_ROLE_OPTIMIZER_STATE] = {"optimizer_state", true, true},
    [OO_ROLE_SAVED] = {"saved", true, true},
    [OO_ROLE_BUFFER_MUTATION] = {"buffer_mutation", false, true},
    [OO_ROLE_USER_INPUT_MUTATION] = {"user_input_mutation", false, true},
    [OO_ROLE_USER_OUTPUT] = {"user_output", false, true},
    [OO_ROLE_LOSS_OUTPUT] = {"loss_output", false, true},
    [OO_ROLE_GRADIENT_TO_PARAMETER] = {"gradient_to_parameter", false, true},
    [OO_ROLE_GRADIENT_TO_USER_INPUT] = {"gradient_to_user_input", false, true},
    [OO_ROLE_PARAMETER_MUTATION] = {"parameter_mutation", false, true},
};

const char *oo_role_name(oo_role role)
{
    return roles[role].name;
}

bool oo_is_mutation_output(const oo_output *output)
{
    return output->info.role == OO_ROLE_BUFFER_MUTATION ||
           output->info.role == OO_ROLE_USER_INPUT_MUTATION;
}

/* The inputs or the outputs of the main graph, seen alike. */
typedef struct {
    const char *name;
    oo_info *info;
} port;

typedef struct {
    const char *key;
    bool is_inputs;
    OO_VEC(port) ports;
} side;

static side list_side(oo_arena *arena, const oo_model *model, bool is_inputs)
{
    const oo_graph *graph = model->graph;
    side listed = {.key = is_inputs ? "inputs" : "outputs", .is_inputs = is_inputs};
    for (int i = 0; is_inputs && i < graph->inputs.count; i++) {
        oo_value *input = graph->inputs.items[i];
        if (model->ir_version >= 4 || !input->initializer)
            OO_PUSH(arena, &listed.ports, (port){input->name ? input->name : "", input->input});
    }
    for (int i = 0; !is_inputs && i < graph->outputs.count; i++) {
        oo_output *output = graph->outputs.items[i];
        const char *name = output->use.value->name;
        OO_PUSH(arena, &listed.ports, (port){name ? name : "", &output->info});
    }
    return listed;
}

static const char *kind_of(const side *ports, const port *entry)
{
    if (entry->info->role != OO_ROLE_NONE)
        return oo_role_name(entry->info->role);
    return oo_role_name(ports->is_inputs ? OO_ROLE_USER_INPUT : OO_ROLE_USER_OUTPUT);
}

/* Reading. */

static _Noreturn void fail_malformed(oo_ctx *ctx, const char *problem)
{
    oo_raise(ctx, (oo_diagnostic){
                      .status = OO_ERROR_MODEL,
                      .message = "the metadata entry \"" OO_SIGNATURE_KEY "\" is malformed",
                      .why = problem,
                      .hint = "remove the entry, or make the model again from its source",
                  });
}

static void check_version(oo_ctx *ctx, const oo_json_value *root)
{
    int64_t version = 0;
    if (!oo_json_is_int(oo_json_get(root, "version"), &version) || version < 1)
        fail_malformed(ctx, "it has no \"version\"");
    if (version > SIGNATURE_VERSION)
        oo_fail(ctx, OO_ERROR_MODEL,
                "the model's signature has version %" PRId64
                ", and this onnxopt reads version %d: use a newer onnxopt",
                version, SIGNATURE_VERSION);
}

static oo_role read_role(oo_arena *arena, const side *ports, const char *kind)
{
    for (int role = OO_ROLE_NONE + 1; role < OO_COUNT(roles); role++) {
        bool fits = ports->is_inputs ? roles[role].of_inputs : roles[role].of_outputs;
        if (fits && strcmp(roles[role].name, kind) == 0)
            return (oo_role)role;
    }
    fail_malformed(oo_arena_ctx(arena),
                   oo_format(arena, "%s is no kind of %s", oo_quoted(arena, kind), ports->key));
}

/* Adds the side's ports to a map from the spelling of their names. */
static void index_ports(oo_map *index, const side *ports)
{
    for (int i = ports->ports.count - 1; i >= 0; i--) {
        port *entry = &ports->ports.items[i];
        *oo_map_name_slot(index, oo_json_spelling(index->arena, entry->name)) = entry;
    }
}

static void read_side(oo_arena *arena, const oo_json_value *root, const side *ports,
                      const oo_map *targets)
{
    oo_ctx *ctx = oo_arena_ctx(arena);
    const oo_json_value *entries = oo_json_get(root, ports->key);
    if (!oo_json_is_array(entries))
        fail_malformed(ctx, oo_format(arena, "it has no list \"%s\"", ports->key));
    oo_map index = {.arena = arena};
    index_ports(&index, ports);
    for (int position = 0; position < oo_json_count(entries); position++) {
        const oo_json_value *entry = oo_json_item(entries, position);
        const char *name = oo_json_get_string(entry, "name");
        const char *kind = oo_json_get_string(entry, "kind");
        if (!name || !kind)
            fail_malformed(ctx, "an entry lacks its \"name\" or \"kind\"");
        oo_role role = read_role(arena, ports, kind);
        /* One value can be listed as two outputs; then the position tells them apart. */
        const port *found = oo_map_get_name(&index, name);
        if (position < ports->ports.count && strcmp(ports->ports.items[position].name, name) == 0)
            found = &ports->ports.items[position];
        if (!found)
            continue;
        const char *target = oo_json_get_string(entry, "target");
        const port *named = target ? oo_map_get_name(targets, target) : NULL;
        found->info->role = role;
        found->info->target = named ? named->name : oo_strdup(ctx->arena, target);
    }
}

void oo_signature_read(oo_model *model)
{
    const char *text = oo_notes_get(model->notes, OO_SIGNATURE_KEY);
    if (!text)
        return;
    oo_arena *arena = oo_arena_open(model->ctx);
    oo_json json;
    const oo_json_value *root = oo_json_parse(&json, model->ctx, text, strlen(text));
    if (!root)
        fail_malformed(model->ctx, "it is not JSON");
    check_version(model->ctx, root);

    side inputs = list_side(arena, model, true);
    side outputs = list_side(arena, model, false);
    oo_map targets = {.arena = arena};
    index_ports(&targets, &outputs);
    index_ports(&targets, &inputs);
    read_side(arena, root, &inputs, &targets);
    read_side(arena, root, &outputs, &targets);
    model->has_signature = true;
    oo_json_close(&json);
    oo_arena_close(arena);
}

/* Writing. */

static void write_side(oo_json *json, oo_json_value *object, side ports)
{
    oo_json_value *entries = oo_json_add_array(json, object, ports.key);
    for (int i = 0; i < ports.ports.count; i++) {
        const port *item = &ports.ports.items[i];
        oo_json_value *entry = oo_json_add_object(json, entries, NULL);
        oo_json_add_string(json, entry, "name", item->name);
        oo_json_add_string(json, entry, "kind", kind_of(&ports, item));
        oo_json_add_string(json, entry, "target", item->info->target);
    }
}

void oo_signature_to_json(oo_json *json, oo_json_value *object, const oo_model *model)
{
    oo_arena *arena = oo_arena_open(model->ctx);
    oo_json_add_int(json, object, "version", SIGNATURE_VERSION);
    write_side(json, object, list_side(arena, model, true));
    write_side(json, object, list_side(arena, model, false));
    oo_arena_close(arena);
}

static bool same_entries(const oo_json_value *a, const oo_json_value *b)
{
    static const char *const members[] = {"name", "kind", "target"};
    if (!oo_json_is_array(a) || oo_json_count(a) != oo_json_count(b))
        return false;
    for (int at = 0; at < oo_json_count(a); at++)
        for (int i = 0; i < OO_COUNT(members); i++)
            if (!oo_same_text(oo_json_get_string(oo_json_item(a, at), members[i]),
                              oo_json_get_string(oo_json_item(b, at), members[i])))
                return false;
    return true;
}

static bool says_the_same(oo_ctx *ctx, const char *text, const oo_json_value *current)
{
    oo_json json;
    const oo_json_value *root = text ? oo_json_parse(&json, ctx, text, strlen(text)) : NULL;
    if (!root)
        return false;
    bool same = same_entries(oo_json_get(root, "inputs"), oo_json_get(current, "inputs")) &&
                same_entries(oo_json_get(root, "outputs"), oo_json_get(current, "outputs"));
    oo_json_close(&json);
    return same;
}

void oo_signature_write(oo_model *model)
{
    if (!model->has_signature)
        return;
    oo_ctx *ctx = model->ctx;
    oo_json json;
    oo_json_value *root = oo_json_open(&json, ctx);
    oo_signature_to_json(&json, root, model);
    if (!says_the_same(ctx, oo_notes_get(model->notes, OO_SIGNATURE_KEY), root))
        model->notes =
            oo_notes_with(ctx, model->notes, OO_SIGNATURE_KEY, oo_json_text(ctx->arena, root));
    oo_json_close(&json);
}
