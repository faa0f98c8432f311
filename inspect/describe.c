#include "inspect/describe.h"

#include "ir/graph/signature.h"

const char *oo_tensor_type_text(oo_ctx *ctx, const oo_tensor *tensor)
{
    return oo_type_text(ctx->arena, oo_type_of_tensor(ctx, tensor));
}

static oo_row port_row(oo_ctx *ctx, const oo_value *value, const oo_info *info)
{
    return (oo_row){
        .name = value->name ? value->name : "",
        .type = oo_type_text(ctx->arena, info->type),
        .kind = oo_role_name(info->role),
        .target = info->target,
        .has_default = info == value->input && value->initializer,
    };
}

oo_rows oo_input_rows(const oo_model *model)
{
    oo_rows list = {0};
    for (int i = 0; i < model->graph->inputs.count; i++) {
        const oo_value *input = model->graph->inputs.items[i];
        if (model->ir_version >= 4 || !input->initializer) /* else it is a constant */
            OO_PUSH(model->ctx->arena, &list, port_row(model->ctx, input, input->input));
    }
    return list;
}

oo_rows oo_output_rows(const oo_model *model)
{
    oo_rows list = {0};
    for (int i = 0; i < model->graph->outputs.count; i++) {
        const oo_output *output = model->graph->outputs.items[i];
        OO_PUSH(model->ctx->arena, &list, port_row(model->ctx, output->use.value, &output->info));
    }
    return list;
}

oo_rows oo_tensor_rows(oo_ctx *ctx, oo_weights weights)
{
    oo_rows list = {0};
    for (int i = 0; i < weights.count; i++)
        OO_PUSH(ctx->arena, &list,
                (oo_row){.name = weights.items[i].name,
                         .type = oo_tensor_type_text(ctx, weights.items[i].tensor)});
    return list;
}

const char *oo_domain_name(const char *domain)
{
    return oo_is_default_domain(domain) ? "ai.onnx" : domain;
}

static void add_rows(oo_json *json, const char *key, oo_rows list)
{
    oo_json_value *entries = oo_json_add_array(json, json->root, key);
    for (int i = 0; i < list.count; i++) {
        oo_row item = list.items[i];
        oo_json_value *entry = oo_json_add_object(json, entries, NULL);
        oo_json_add_string(json, entry, "name", item.name);
        oo_json_add_string(json, entry, "type", item.type);
        if (item.has_default)
            oo_json_add_bool(json, entry, "has_default", true);
    }
}

static void add_totals(oo_json *json, const char *key, oo_weight_totals totals)
{
    oo_json_value *entries = oo_json_add_object(json, json->root, key);
    for (int i = 0; i < totals.count; i++) {
        oo_json_value *entry = oo_json_add_object(json, entries, totals.items[i].label);
        oo_json_add_int(json, entry, "tensors", totals.items[i].tensors);
        oo_json_add_int(json, entry, "elements", totals.items[i].elements);
        oo_json_add_number(json, entry, "bytes", (double)totals.items[i].bytes);
    }
}

static void add_model(oo_json *json, oo_model *model)
{
    oo_json_value *root = json->root;
    oo_json_add_int(json, root, "ir_version", model->ir_version);
    oo_json_value *opsets = oo_json_add_object(json, root, "opsets");
    for (int i = 0; i < model->opsets.count; i++)
        oo_json_add_int(json, opsets, oo_domain_name(model->opsets.items[i].domain),
                        model->opsets.items[i].version);
    oo_json_add_string(json, root, "producer_name", model->producer_name);
    oo_json_add_string(json, root, "producer_version", model->producer_version);
    add_rows(json, "inputs", oo_input_rows(model));
    add_rows(json, "outputs", oo_output_rows(model));
    if (model->has_signature)
        oo_signature_to_json(json, oo_json_add_object(json, root, "signature"), model);
    oo_summary summary = oo_summarize(model->ctx->arena, model);
    oo_json_add_int(json, root, "nodes", summary.nodes);
    oo_json_add_int(json, root, "functions", summary.functions);
    oo_json_value *operators = oo_json_add_object(json, root, "operators");
    for (int i = 0; i < summary.operators.count; i++)
        oo_json_add_int(json, operators, summary.operators.items[i].name,
                        summary.operators.items[i].count);
    add_totals(json, "weights", oo_totals_by_role(model->ctx->arena, model));
}

void oo_describe_file(oo_json *json, oo_model *model, oo_weights weights)
{
    if (model)
        add_model(json, model);
    else
        add_rows(json, "tensors", oo_tensor_rows(json->ctx, weights));
    add_totals(json, "stored", oo_totals_by_dtype(json->ctx->arena, weights));
}

static void add_summary(oo_json *json, const char *key, const oo_summary *summary)
{
    oo_json_value *entry = oo_json_add_object(json, json->root, key);
    oo_json_add_int(json, entry, "opset", summary->opset);
    oo_json_add_int(json, entry, "inputs", summary->inputs);
    oo_json_add_int(json, entry, "outputs", summary->outputs);
    oo_json_add_int(json, entry, "nodes", summary->nodes);
    oo_json_add_int(json, entry, "initializers", summary->initializers);
    oo_json_add_int(json, entry, "functions", summary->functions);
    oo_json_add_number(json, entry, "weight_bytes", (double)summary->weight_bytes);
    oo_json_value *operators = oo_json_add_object(json, entry, "operators");
    for (int i = 0; i < summary->operators.count; i++)
        oo_json_add_int(json, operators, summary->operators.items[i].name,
                        summary->operators.items[i].count);
}

void oo_describe_run(oo_json *json, const oo_tally *tally, const oo_summary *before,
                     const oo_summary *after)
{
    add_summary(json, "before", before);
    add_summary(json, "after", after);
    oo_json_value *rules = oo_json_add_object(json, json->root, "rules");
    for (int i = 0; i < tally->rule_counts.count; i++)
        oo_json_add_int(json, rules, tally->rule_counts.items[i]->rule,
                        tally->rule_counts.items[i]->count);
    oo_json_value *notes = oo_json_add_array(json, json->root, "notes");
    for (int i = 0; i < tally->reports.count; i++)
        oo_json_add_string(json, notes, NULL, tally->reports.items[i]);
}

static void add_weights(oo_json *json, oo_weight_pairs weights)
{
    oo_json_value *entries = oo_json_add_array(json, json->root, "weights");
    for (int i = 0; i < weights.count; i++) {
        const oo_weight_pair *pair = &weights.items[i];
        oo_json_value *entry = oo_json_add_object(json, entries, NULL);
        oo_json_add_string(json, entry, "name", oo_weight_pair_name(pair));
        oo_json_add_string(json, entry, "a",
                           pair->before ? oo_tensor_type_text(json->ctx, pair->before->tensor)
                                        : NULL);
        oo_json_add_string(json, entry, "b",
                           pair->after ? oo_tensor_type_text(json->ctx, pair->after->tensor)
                                       : NULL);
        if (pair->before && pair->after)
            oo_difference_to_json(json, entry, &pair->difference);
        else
            oo_json_add_bool(json, entry, "passes", false);
    }
}

void oo_describe_comparison(oo_json *json, const oo_comparison *found)
{
    oo_json_value *root = json->root;
    oo_json_add_bool(json, root, "same", oo_found_no_difference(found));
    oo_json_value *interface = oo_json_add_array(json, root, "interface");
    for (int i = 0; i < found->interface.count; i++) {
        oo_interface_change change = found->interface.items[i];
        oo_json_value *entry = oo_json_add_object(json, interface, NULL);
        oo_json_add_string(json, entry, "what", change.what);
        oo_json_add_string(json, entry, "name", change.name);
        oo_json_add_string(json, entry, "a", change.before);
        oo_json_add_string(json, entry, "b", change.after);
    }
    oo_json_value *operators = oo_json_add_object(json, root, "operators");
    for (int i = 0; i < found->operators.count; i++) {
        oo_json_value *entry = oo_json_add_object(json, operators, found->operators.items[i].name);
        oo_json_add_int(json, entry, "a", found->operators.items[i].before);
        oo_json_add_int(json, entry, "b", found->operators.items[i].after);
    }
    add_weights(json, found->weights);
    oo_json_add_string(json, root, "graph", found->graph);
}
