/* A pass that turns small whole powers into products, for a back end without Pow. */
#include <onnxopt.h>
#include <stdlib.h>

static onnxopt_status expand_powers(onnxopt_graph *graph, const onnxopt_options *options,
                                    void *pattern)
{
    const char *most = onnxopt_option(options, "most", 0);
    float limit = most ? strtof(most, NULL) : 4;

    for (onnxopt_node *node = onnxopt_first_node(graph); node; node = onnxopt_next_node(node)) {
        onnxopt_value *found[2];
        float exponent = 0;
        if (!onnxopt_match(pattern, node, (const char *[]){"x", "n"}, found, 2) ||
            onnxopt_value_read(found[1], &exponent, sizeof exponent) != ONNXOPT_OK)
            continue;
        if (!(exponent >= 2 && exponent <= limit) || exponent != (float)(int)exponent)
            continue;

        onnxopt_builder *builder = onnxopt_build_before(node);
        onnxopt_value *product = found[0];
        for (int i = 1; i < (int)exponent; i++)
            product = onnxopt_build(builder, "Mul", (onnxopt_value *[]){product, found[0]}, 2);
        onnxopt_replace_node(node, &product, 1);
    }
    return ONNXOPT_OK; /* a failed edit fails the pass by itself */
}

onnxopt_status onnxopt_plugin_init(onnxopt_context *context)
{
    static const char *const options[] = {"most", "the largest exponent (default: 4)", NULL};
    onnxopt_pattern *power = onnxopt_pattern_new(
        context, "Pow(x, n) where is_constant(n), rank(n) == 0, dtype(n) == float");
    if (!power)
        return onnxopt_error(context)->status;
    return onnxopt_register_pass(context, "expand-powers", "turn small whole powers into products",
                                 options, expand_powers, power);
}
