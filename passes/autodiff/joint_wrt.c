#include "passes/autodiff/joint_wrt.h"

#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/infer/infer.h"
#include "passes/analysis/activity.h"
#include "passes/analysis/interface.h"
#include "passes/analysis/weights/hidden_weights.h"
#include "passes/analysis/weights/module_names.h"
#include "passes/autodiff/joint_masks.h"
#include "passes/autodiff/joint_options.h"
#include "passes/autodiff/joint_summary.h"

#include <string.h>

typedef struct {
    oo_value *value;
    const char *name;
    oo_role role;
    const oo_hidden_weight *hidden; /* unless it is an input or initializer of the main graph */
} candidate;

typedef struct {
    oo_run *run;
    oo_weight_survey survey;
    OO_VEC(candidate) candidates;
    int source_count; /* they come first, and they alone have an index */
    /* Each candidate's own name, and then what the module may call some; and whose each is. */
    oo_names names;
    OO_VEC(int) owners;
} choice;

static void add_name(choice *c, int owner, const char *name)
{
    OO_PUSH(c->run->scratch, &c->names, name);
    OO_PUSH(c->run->scratch, &c->owners, owner);
}

static void add_candidate(choice *c, oo_value *value, const oo_hidden_weight *hidden)
{
    candidate entry = {value, hidden ? hidden->name : value->name,
                       oo_role_of_weight(&c->survey, value), hidden};
    add_name(c, c->candidates.count, entry.name);
    OO_PUSH(c->run->scratch, &c->candidates, entry);
}

static bool is_learnt(const choice *c, const candidate *item)
{
    return item->role == OO_ROLE_PARAMETER || c->survey.kinds[item->value->id] == OO_WEIGHT_BASE;
}

static choice list_candidates(oo_run *run)
{
    choice c = {.run = run, .survey = oo_survey_weights(run->scratch, run->model)};
    oo_values sources = oo_graph_sources(run->scratch, run->model->graph);
    c.source_count = sources.count;
    for (int i = 0; i < sources.count; i++)
        add_candidate(&c, sources.items[i], NULL);
    oo_hidden_weights hidden = oo_find_hidden_weights(run->scratch, &c.survey, OO_HIDDEN_INSIDE);
    for (int i = 0; i < hidden.count; i++)
        add_candidate(&c, hidden.items[i]->stored, hidden.items[i]);
    bool names_any = oo_argument_at(run, "wrt", 0) || oo_argument_at(run, "freeze", 0);
    for (int i = 0; names_any && i < c.candidates.count; i++) {
        if (!is_learnt(&c, &c.candidates.items[i]))
            continue;
        oo_names others = oo_module_names_of(&c.survey.module, c.candidates.items[i].value);
        for (int k = 0; k < others.count; k++)
            add_name(&c, i, others.items[k]);
    }
    return c;
}

static bool has_gradient(const oo_value *value)
{
    return oo_carries_gradient(value) && !value->sparse_initializer;
}

static void select_named(const choice *c, const oo_argument *argument, bool *chosen)
{
    const oo_run *run = c->run;
    bool *named = OO_NEW_ARRAY(run->scratch, bool, c->names.count);
    int count = argument->is_integer ? c->source_count : c->names.count;
    oo_select(run, argument, "initializer or input", c->names.items, count, named);
    /* bn1.* means the layer's weights, not its running statistics or its literals. */
    bool is_glob = !argument->quoted && strpbrk(argument->text, "*?");
    bool has_parameter = false, has_learnt = false, has_source = false;
    const oo_value *unfit = NULL;
    for (int i = 0; i < count; i++) {
        const candidate *item = &c->candidates.items[c->owners.items[i]];
        if (named[i] && !has_gradient(item->value)) {
            unfit = item->value;
            named[i] = false;
        }
        has_parameter |= named[i] && item->role == OO_ROLE_PARAMETER;
        has_learnt |= named[i] && is_learnt(c, item);
        has_source |= named[i] && !item->hidden;
    }
    bool any = false;
    for (int i = 0; i < count; i++) {
        const candidate *item = &c->candidates.items[c->owners.items[i]];
        bool is_meant = item->role == OO_ROLE_PARAMETER || item->role == OO_ROLE_USER_INPUT ||
                        !is_glob || (!has_parameter && is_learnt(c, item)) ||
                        (!has_learnt && (!item->hidden || !has_source));
        if (named[i] && is_meant)
            any = chosen[item->value->id] = true;
    }
    if (!any && unfit)
        oo_refuse_without_gradient(run, argument, unfit);
}

/* By value id. */
static bool *select_candidates(const choice *c, const char *key, bool parameters)
{
    const oo_run *run = c->run;
    bool *chosen = OO_NEW_ARRAY(run->scratch, bool, run->model->value_count);
    for (int i = 0; oo_argument_at(run, key, i); i++) {
        const oo_argument *argument = oo_argument_at(run, key, i);
        if (!argument->quoted && strcmp(argument->text, "@parameters") == 0)
            parameters = true;
        else
            select_named(c, argument, chosen);
    }
    for (int i = 0; parameters && i < c->candidates.count; i++) {
        const candidate *item = &c->candidates.items[i];
        chosen[item->value->id] |= item->role == OO_ROLE_PARAMETER && has_gradient(item->value);
    }
    return chosen;
}

/* An earlier joint's seeds are plain inputs of this one. */
static oo_role role_in_joint(const oo_value *value, oo_role role, bool chosen)
{
    bool from_user = role == OO_ROLE_USER_INPUT || role == OO_ROLE_SEED ||
                     (role == OO_ROLE_NONE && value->input);
    if (from_user)
        return OO_ROLE_USER_INPUT;
    if (chosen)
        return OO_ROLE_PARAMETER;
    return role == OO_ROLE_PARAMETER && !value->input ? OO_ROLE_NONE : role;
}

/* Returns the chosen values, as inputs. */
static oo_values expose(const choice *c, const bool *chosen)
{
    oo_values values = {0};
    for (int i = 0; i < c->candidates.count; i++) {
        const candidate *item = &c->candidates.items[i];
        bool is_chosen = chosen[item->value->id];
        if (item->hidden && !is_chosen)
            continue;
        oo_value *value =
            item->hidden ? oo_reveal_weight(c->run->model, item->hidden) : item->value;
        oo_role role = role_in_joint(value, item->role, is_chosen);
        if (is_chosen)
            OO_PUSH(c->run->scratch, &values, value);
        if (role == OO_ROLE_USER_INPUT)
            value->input->target = NULL;
        if (role)
            oo_expose_input(value, role);
    }
    return values;
}

static oo_ties find_ties(const choice *c)
{
    oo_values parameters = {0};
    for (int i = 0; oo_option_bool(c->run, "tie", true) && i < c->source_count; i++)
        if (is_learnt(c, &c->candidates.items[i]))
            OO_PUSH(c->run->scratch, &parameters, c->candidates.items[i].value);
    return oo_find_ties(c->run->scratch, &c->survey.module, parameters);
}

/* To name one copy of a weight is to name them all. */
static void spread(oo_ties ties, bool *named)
{
    for (int i = 0; i < ties.count; i++)
        named[ties.items[i].original->id] |= named[ties.items[i].copy->id];
    for (int i = 0; i < ties.count; i++)
        named[ties.items[i].copy->id] |= named[ties.items[i].original->id];
}

/* Returns those that are chosen. */
static oo_ties declare_ties(const oo_run *run, oo_ties ties, const bool *chosen)
{
    const oo_values inputs = run->model->graph->inputs;
    for (int i = 0; i < inputs.count; i++)
        oo_undeclare_tie(inputs.items[i]);
    oo_ties kept = {0};
    for (int i = 0; i < ties.count; i++) {
        oo_tie tie = ties.items[i];
        if (tie.original->input && tie.copy->input)
            oo_declare_tie(tie);
        if (chosen[tie.original->id])
            OO_PUSH(run->scratch, &kept, tie);
    }
    return kept;
}

static const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

static void report_ties(oo_run *run, oo_ties ties)
{
    oo_buffer pairs = {.arena = run->scratch};
    for (int i = 0; i < ties.count; i++)
        oo_appendf(&pairs, "%s%s to %s", i ? ", " : "",
                   oo_quoted(run->scratch, ties.items[i].copy->name),
                   oo_quoted(run->scratch, ties.items[i].original->name));
    if (ties.count)
        oo_report(run, "joint: tied, as copies of one weight: %s", oo_buffer_text(&pairs));
}

static _Noreturn void refuse_merged_layer(const oo_run *run, const oo_node *node)
{
    const char *layer = oo_layer_of(run->scratch, node);
    oo_raise(
        run->ctx,
        (oo_diagnostic){
            .status = OO_ERROR_PASS,
            .message =
                oo_format(run->scratch, "joint: the exporter has merged other weights into %s",
                          layer ? oo_quoted(run->scratch, layer) : "the module's own"),
            .why = "they were equal and were used alike, so the file cannot tell them apart",
            .hint = "export with optimize=False, or say wrt=@parameters to train them as one"});
}

oo_wrt oo_choose_wrt(oo_run *run)
{
    oo_model *model = run->model;
    oo_raise_ir_version(model, 4); /* below it, a default cannot be overridden */
    int recovered = oo_reveal_weights(model, OO_HIDDEN_BY_EXPORTER);
    choice c = list_candidates(run);
    bool *chosen = select_candidates(&c, "wrt", !oo_argument_at(run, "wrt", 0));
    bool *frozen = select_candidates(&c, "freeze", false);
    oo_ties ties = find_ties(&c);
    spread(ties, chosen);
    spread(ties, frozen);
    for (uint32_t id = 0; id < model->value_count; id++)
        chosen[id] = chosen[id] && !frozen[id];
    oo_left_out left_out = oo_describe_left_out(run->scratch, &c.survey, chosen, frozen);
    if (left_out.merged_layer && !oo_argument_at(run, "wrt", 0))
        refuse_merged_layer(run, left_out.merged_layer);
    oo_refuse_doubtful_zeros(run, &c.survey, chosen);

    oo_wrt wrt = {.values = expose(&c, chosen)};
    if (!wrt.values.count)
        oo_raise(run->ctx,
                 (oo_diagnostic){
                     .status = OO_ERROR_PASS,
                     .message = "joint: there is nothing to differentiate: no parameter was found "
                                "or left",
                     .hint = "name inputs or initializers with wrt=, as in joint(wrt=x)"});
    wrt.ties = declare_ties(run, ties, chosen);

    int parameters = 0;
    for (int i = 0; i < wrt.values.count; i++)
        parameters += wrt.values.items[i]->input->role == OO_ROLE_PARAMETER;
    int inputs = wrt.values.count - parameters;
    oo_report(run, "joint: %d parameter%s chosen, %d weight%s left out; %d input gradient%s",
              parameters, plural(parameters), left_out.count, plural(left_out.count), inputs,
              plural(inputs));
    if (recovered)
        oo_report(run,
                  "joint: recovered %d weight%s that the exporter had merged, dropped or folded",
                  recovered, plural(recovered));
    report_ties(run, wrt.ties);
    for (int i = 0; i < left_out.lines.count; i++)
        oo_report(run, "%s", left_out.lines.items[i]);
    if (left_out.warning && !oo_argument_at(run, "wrt", 0))
        oo_warn(run->ctx, "%s", left_out.warning);
    oo_infer_model(model);
    return wrt;
}
