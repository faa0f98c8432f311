/* Adds the backward pass, so that one graph returns the loss and every gradient. */
#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "ir/target/target.h"
#include "passes/analysis/interface.h"
#include "passes/autodiff/borrowed_shapes.h"
#include "passes/autodiff/cotangent.h"
#include "passes/autodiff/embedding_settings.h"
#include "passes/autodiff/joint_options.h"
#include "passes/autodiff/joint_wrt.h"
#include "passes/autodiff/late_weights.h"
#include "passes/autodiff/tape.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/lower/decompose/classical_models.h"
#include "passes/lower/decompose/decompose.h"
#include "passes/lower/decompose/unblocking.h"
#include "passes/lower/inline.h"
#include "passes/manager/session.h"
#include "targets/built_in_targets.h"

extern const oo_pass oo_pass_fold;

enum {
    MOST_NAMED_IN_WARNING = 8
};

static void find_structure(oo_graph *graph, void *found)
{
    OO_FOR_EACH_NODE (node, graph)
        *(bool *)found |= node->has_subgraphs || (oo_result(node, 0) && node->outputs[0]->type &&
                                                  node->outputs[0]->type->kind == OO_TYPE_SEQUENCE);
}

/* Exporters write sequences and branches that need not be there, and whose gradients would be far
 * slower than those of the tensors that they stand for. Constants stay as they are. */
static void dissolve_structure(oo_run *run)
{
    static const oo_argument skipped[] = {
        {.key = "skip", .text = "fold_constant", .item_count = -1},
        {.key = "skip", .text = "fold_shape", .item_count = -1},
    };
    bool found = false;
    oo_visit_graphs(run->model->graph, find_structure, &found);
    if (found)
        oo_run_part(run, &oo_pass_fold, skipped, OO_COUNT(skipped));
    oo_infer_model(run->model);
}

/* Backward functions are kept whole, but an earlier joint's calls of them are ordinary code. */
static void inline_backward_calls(oo_graph *graph, void *user)
{
    oo_run *run = user;
    for (oo_node *node = graph->first; node;) {
        const oo_function *callee = node->op ? NULL : oo_callee(node);
        bool ordinary =
            callee && !oo_has_own_gradient(run, callee) && !oo_inline_obstacle(run->scratch, node);
        node = ordinary ? oo_inline_call(node) : node->next;
    }
}

static void find_scan(oo_graph *graph, void *found)
{
    OO_FOR_EACH_NODE (node, graph)
        *(bool *)found |= node->op == OO_OP_Scan;
}

/* In opset 8, Scan had a batch axis and could not give its outputs in reverse. */
static void leave_batched_scan(oo_run *run)
{
    bool found = false;
    if (oo_graph_opset(run->model->graph) == 8)
        oo_visit_graphs(run->model->graph, find_scan, &found);
    if (!found)
        return;
    oo_raise_opset(run, 9);
    oo_warn(run->ctx, "joint raised the opset from 8 to 9, which the gradient of Scan needs");
}

static void leave_channel_blocks(oo_run *run)
{
    const char *why = oo_unblock_channels(run, 0);
    if (why)
        oo_warn(run->ctx, "joint cannot lower the operators of com.microsoft.nchwc: %s", why);
}

static oo_value *add_seed(oo_map *taken, const oo_output *output)
{
    const oo_value *value = output->use.value;
    const oo_type *type = oo_declarable_type(oo_graph_ctx(output->graph), value->type);
    oo_value *seed = oo_add_input(
        output->graph, NULL, oo_rank(value) < 0 && output->info.type ? output->info.type : type);
    seed->name = oo_claim_name(taken, oo_format(taken->arena, "%s.grad", value->name), seed);
    /* It has that shape, also where no name could say so. */
    seed->type = oo_gradient_type(oo_graph_ctx(output->graph), value->type);
    seed->input->role = OO_ROLE_SEED;
    seed->input->target = value->name;
    return seed;
}

static void seed_outputs(oo_run *run, oo_tape *tape, oo_builder *b, oo_map *taken)
{
    const oo_output *loss = oo_choose_loss(run);
    const bool *seeded = oo_choose_seeded(run);
    for (int i = 0; i < b->graph->outputs.count; i++) {
        oo_output *output = b->graph->outputs.items[i];
        oo_value *value = output->use.value;
        if (seeded[i] || (output == loss && oo_rank(value) != 0))
            oo_tape_seed(tape, value, add_seed(taken, output));
        else if (output == loss)
            oo_tape_seed(tape, value, oo_build_scalar_like(b, 1, value));

        /* An earlier joint's loss and gradients are plain outputs of this one. */
        if (output->info.role != OO_ROLE_BUFFER_MUTATION &&
            output->info.role != OO_ROLE_USER_INPUT_MUTATION) {
            output->info.role = output == loss ? OO_ROLE_LOSS_OUTPUT : OO_ROLE_USER_OUTPUT;
            output->info.target = NULL;
        }
    }
}

static void warn_of_zeros(oo_run *run, oo_values unreached)
{
    oo_buffer names = {.arena = run->scratch};
    for (int i = 0; i < unreached.count && i < MOST_NAMED_IN_WARNING; i++)
        oo_appendf(&names, "%s%s", i ? ", " : "",
                   oo_quoted(run->scratch, unreached.items[i]->name));
    if (unreached.count > MOST_NAMED_IN_WARNING)
        oo_appendf(&names, " and %d more", unreached.count - MOST_NAMED_IN_WARNING);
    if (unreached.count)
        oo_warn(run->ctx, "the loss does not depend on %s, so %s zero", oo_buffer_text(&names),
                unreached.count == 1 ? "its gradient is" : "their gradients are");
}

static oo_value *transposed_if(oo_builder *b, bool transposed, oo_value *matrix)
{
    return matrix && transposed ? OO_EMIT(b, Transpose, matrix) : matrix;
}

/* A weight and its copies all get the sum of their gradients, so that they stay equal. */
static void share_gradients(oo_builder *b, oo_map *gradients, oo_ties ties)
{
    for (int i = 0; i < ties.count; i++) {
        oo_tie tie = ties.items[i];
        b->notes = oo_notes_with(b->ctx, NULL, OO_FORWARD_KEY, tie.original->name);
        oo_value *part = transposed_if(b, tie.transposed, oo_map_get_pointer(gradients, tie.copy));
        void **total = oo_map_pointer_slot(gradients, tie.original);
        if (part)
            *total = *total ? oo_build_gradient_sum(b, *total, part) : part;
    }
    for (int i = 0; i < ties.count; i++) {
        oo_tie tie = ties.items[i];
        b->notes = oo_notes_with(b->ctx, NULL, OO_FORWARD_KEY, tie.copy->name);
        *oo_map_pointer_slot(gradients, tie.copy) =
            transposed_if(b, tie.transposed, oo_map_get_pointer(gradients, tie.original));
    }
}

static void add_gradient_outputs(oo_run *run, oo_tape *tape, oo_builder *b, oo_map *taken,
                                 oo_wrt wrt)
{
    oo_map shared = {.arena = run->scratch};
    for (int i = 0; i < wrt.ties.count; i++) {
        oo_value *pair[] = {wrt.ties.items[i].original, wrt.ties.items[i].copy};
        for (int k = 0; k < OO_COUNT(pair); k++)
            *oo_map_pointer_slot(&shared, pair[k]) = oo_tape_gradient(tape, pair[k]);
    }
    share_gradients(b, &shared, wrt.ties);
    oo_values unreached = {0};
    for (int i = 0; i < wrt.values.count; i++) {
        oo_value *value = wrt.values.items[i];
        oo_value *gradient = oo_map_get_pointer(&shared, value);
        if (!gradient)
            gradient = oo_tape_gradient(tape, value);
        b->notes = oo_notes_with(run->ctx, NULL, OO_FORWARD_KEY, value->name);
        if (!gradient) {
            gradient = oo_build_zero_gradient(b, value);
            OO_PUSH(run->scratch, &unreached, value);
        }
        oo_output *output =
            oo_add_named_output(b, taken, oo_format(run->scratch, "%s.grad", value->name), gradient,
                                value->input->type);
        output->info.role = value->input->role == OO_ROLE_PARAMETER
                                ? OO_ROLE_GRADIENT_TO_PARAMETER
                                : OO_ROLE_GRADIENT_TO_USER_INPUT;
        output->info.target = value->name;
    }
    warn_of_zeros(run, unreached);
}

static void note_half_defaults(oo_run *run)
{
    const char *advice = oo_target_advice(run->ctx, OO_OCCASION_float16_input_with_default);
    OO_FOR_EACH_INITIALIZER (value, run->model->graph) {
        if (!advice || !value->input || oo_dtype_of(value) != OO_FLOAT16)
            continue;
        oo_report(run, "joint: %s", advice);
        return;
    }
}

static void note_runtimes_that_need_target(oo_run *run)
{
    /* Only a trainer watches the passes, and it runs the result itself. */
    if (run->ctx->target->is_chosen || run->session->watcher)
        return;
    oo_names names = oo_built_in_targets_with(run->scratch, OO_QUIRK_defaults_cannot_be_fed);
    oo_buffer list = {.arena = run->scratch};
    for (int i = 0; i < names.count; i++)
        oo_appendf(&list, "%s%s", !i ? "" : i + 1 < names.count ? ", " : " or ", names.items[i]);
    oo_report(run, "joint: to run the result on %s, make it with --target", oo_buffer_text(&list));
}

static void joint(oo_run *run)
{
    oo_model *model = run->model;
    oo_leave_legacy_opset(run);
    oo_function_set custom = oo_functions_with_gradients(run);
    oo_inline_functions(run, &custom);
    if (custom.list.count)
        oo_visit_graphs(model->graph, inline_backward_calls, run);
    leave_batched_scan(run);
    leave_channel_blocks(run);
    oo_lower_weight_holders(run);
    oo_assign_names(model);
    oo_infer_model(model);
    oo_choose_loss(run); /* a wrong loss= is reported before anything is said of parameters */
    oo_wrt wrt = oo_choose_wrt(run);
    oo_mark_detached(run);
    dissolve_structure(run);
    oo_apply_embedding_settings(run);

    oo_map taken = oo_collect_names(run->scratch, model->graph);
    oo_builder b = oo_builder_new(run->scratch, model->graph, NULL);
    b.share_nodes = true;
    oo_tape *tape = oo_tape_new(run, &b);
    for (int i = 0; i < wrt.values.count; i++)
        oo_tape_watch(tape, wrt.values.items[i]);
    seed_outputs(run, tape, &b, &taken);
    oo_tape_run(tape);
    add_gradient_outputs(run, tape, &b, &taken, wrt);
    oo_builder_commit(&b);

    oo_remove_embedding_settings(run);
    oo_unmark_detached(run);
    oo_expand_weights_late(model);
    oo_borrow_shapes(model->graph);
    oo_order_interface(model);
    note_half_defaults(run);
    note_runtimes_that_need_target(run);
}

const oo_pass oo_pass_joint = {
    .name = "joint",
    .summary = "add the backward pass, in standard operators",
    .details = "The result returns the original outputs and NAME.grad for each parameter. "
               "Parameters become\n"
               "inputs whose initializers are defaults. A loss that is not of rank 0 gains an "
               "input LOSS.grad,\n"
               "the gradient arriving there. The metadata entry onnxopt.signature says what each "
               "input and\n"
               "output is for. --rules adds gradients.",
    .options =
        (const oo_option[]){
            {.name = "loss",
             .kind = OO_OPTION_NAME,
             .summary = "the output to differentiate (default: the first float one)"},
            {.name = "seed",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .summary = "a further output, which gains an input NAME.grad"},
            {.name = "wrt",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .summary = "an initializer or input to differentiate by (default: @parameters)"},
            {.name = "freeze",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .summary = "one to leave out"},
            {.name = "detach",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .summary = "a value at which the gradient stops"},
            {.name = "tie",
             .kind = OO_OPTION_BOOL,
             .summary = "train the stored copies of a tied weight as one (default: true)"},
            {0},
        },
    .run = joint,
};
