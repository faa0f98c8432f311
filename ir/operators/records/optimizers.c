/* The operators of ai.onnx.preview.training. */
#include "ir/infer/shape_rule.h"

/* The inputs are R, T, n tensors, their n gradients, and their state. The outputs are the tensors
 * and the state again. */
static void optimizer(oo_site *site)
{
    const oo_node *node = site->node;
    int tensors = (node->input_count - 2) / (node->op == OO_OP_Adam ? 4 : 3);
    for (int i = 0; i < node->output_count; i++)
        oo_yield_type(site, i, oo_input_type(site, 2 + i + (i < tensors ? 0 : tensors)));
}

static void gradient(oo_site *site)
{
    for (int i = 0; i < site->node->output_count; i++)
        oo_yield_type(site, i, oo_input_type(site, i));
}

const oo_operator oo_operator_Adagrad = {OO_STANDARD(Adagrad), .infer = optimizer};

const oo_operator oo_operator_Adam = {OO_STANDARD(Adam), .infer = optimizer};

const oo_operator oo_operator_Gradient = {OO_STANDARD(Gradient), .infer = gradient};

const oo_operator oo_operator_Momentum = {OO_STANDARD(Momentum), .infer = optimizer};
