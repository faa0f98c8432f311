#include "passes/lower/decompose/recurrent_activations.h"

static const oo_activation known_activations[] = {
    {"sigmoid", OO_OP_Sigmoid, 0, 0, 0},
    {"tanh", OO_OP_Tanh, 0, 0, 0},
    {"relu", OO_OP_Relu, 0, 0, 0},
    {"softsign", OO_OP_Softsign, 0, 0, 0},
    {"softplus", OO_OP_Softplus, 0, 0, 0},
    {"leakyrelu", OO_OP_LeakyRelu, 1, 0.01F, 0},
    {"thresholdedrelu", OO_OP_ThresholdedRelu, 1, 1, 0},
    {"elu", OO_OP_Elu, 1, 1, 0},
    {"hardsigmoid", OO_OP_HardSigmoid, 2, 0.2F, 0.5F},
    {"affine", OO_OP_Mul, 2, 1, 0},
    {"scaledtanh", OO_OP_Tanh, 2, 1, 1},
};

static bool is_spelled(oo_bytes text, const char *lower)
{
    size_t i = 0;
    while (i < text.size && lower[i] && (text.data[i] | ('a' ^ 'A')) == lower[i])
        i++;
    return i == text.size && !lower[i];
}

static bool find_activation(oo_bytes name, oo_activation *found)
{
    for (int i = 0; i < OO_COUNT(known_activations); i++) {
        *found = known_activations[i];
        if (is_spelled(name, found->name))
            return true;
    }
    return false;
}

/* Each activation that has a parameter takes the next one in that list. */
bool oo_read_activations(const oo_node *node, int count, int directions, oo_activation *found)
{
    const oo_attr *names = oo_find_attr(node, "activations");
    const oo_attr *alphas = oo_find_attr(node, "activation_alpha");
    const oo_attr *betas = oo_find_attr(node, "activation_beta");
    int next_alpha = 0;
    int next_beta = 0;
    for (int i = 0; i < directions * count; i++) {
        oo_activation *f = &found[i];
        bool is_gate = count > 1 && i % count == 0;
        *f = known_activations[is_gate ? 0 : 1];
        if (names && names->count && (i >= names->count || !find_activation(names->strings[i], f)))
            return false;
        if (f->parameters > 0 && alphas && next_alpha < alphas->count)
            f->alpha = alphas->floats[next_alpha++];
        if (f->parameters > 1 && betas && next_beta < betas->count)
            f->beta = betas->floats[next_beta++];
    }
    return true;
}

oo_value *oo_build_activation(oo_builder *b, const oo_activation *f, oo_value *x)
{
    if (f->parameters && (f->op == OO_OP_Mul || f->op == OO_OP_Tanh)) {
        oo_value *alpha = oo_build_scalar_like(b, f->alpha, x);
        oo_value *beta = oo_build_scalar_like(b, f->beta, x);
        if (f->op == OO_OP_Mul)
            return OO_EMIT(b, Add, OO_EMIT(b, Mul, x, alpha), beta);
        return OO_EMIT(b, Mul, OO_EMIT(b, Tanh, OO_EMIT(b, Mul, x, beta)), alpha);
    }
    if (f->op == OO_OP_ThresholdedRelu) /* an operator only since opset 10 */
        return OO_EMIT(b, Where, OO_EMIT(b, Greater, x, oo_build_scalar_like(b, f->alpha, x)), x,
                       oo_build_scalar_like(b, 0, x));
    const oo_attr parameters[] = {oo_attr_float("alpha", f->alpha), oo_attr_float("beta", f->beta)};
    return oo_build_value(b, f->op, (oo_attrs){parameters, f->parameters}, &x, 1);
}
