#include "tests/unit/api_examples.h"

#include "tests/unit/support.h"

example example_in(onnxopt_context *context)
{
    static const char text[] =
        "<ir_version: 7, opset_import: [\"\" : 18]>"
        "g (float[N,3] x, bool c) => (float[N,3] y) <float[3] w = {1, 2, 3}> { y = Mul (x, w) }";
    example e = {.context = context,
                 .model = onnxopt_load_memory(context, text, sizeof text - 1, NULL)};
    e.graph = onnxopt_model_graph(e.model);
    e.b = onnxopt_build_at_end(e.graph);
    e.x = onnxopt_graph_input(e.graph, 0);
    e.c = onnxopt_graph_input(e.graph, 1);
    e.w = onnxopt_first_initializer(e.graph);
    e.y = onnxopt_graph_output(e.graph, 0);
    return e;
}

const onnxopt_tensor *example_floats(const example *e, const float *items, int64_t count)
{
    return onnxopt_tensor_new(e->context, FLOAT, &count, 1, items, count * sizeof *items);
}

onnxopt_graph *example_branch(onnxopt_builder *b, const char *op, onnxopt_value *operand)
{
    onnxopt_graph *branch = onnxopt_build_subgraph(b, op);
    onnxopt_value *result = onnxopt_build(onnxopt_build_at_end(branch), op, &operand, 1);
    onnxopt_graph_add_output(branch, result, NULL, NULL);
    return branch;
}

onnxopt_node *example_if(const example *e, onnxopt_graph *yes, onnxopt_graph *no)
{
    const onnxopt_attribute branches[] = {ATTRIBUTE("then_branch", GRAPH, .graph = yes),
                                          ATTRIBUTE("else_branch", GRAPH, .graph = no)};
    return onnxopt_build_node(e->b, "If", &e->c, 1, branches, 2, 1);
}

onnxopt_graph *example_loop_body(const example *e)
{
    onnxopt_graph *body = onnxopt_build_subgraph(e->b, "body");
    onnxopt_graph_add_input(body, "i", onnxopt_tensor_type(e->context, INT64, NULL, 0));
    onnxopt_value *going = onnxopt_graph_add_input(body, NULL, onnxopt_value_type(e->c));
    onnxopt_value *sum = onnxopt_graph_add_input(body, "sum", onnxopt_value_type(e->x));
    onnxopt_graph_add_output(body, going, NULL, NULL);
    sum = onnxopt_build(onnxopt_build_at_end(body), "Add", VALUES(sum, e->w));
    onnxopt_graph_add_output(body, sum, "next", NULL);
    return body;
}

onnxopt_function *example_function(const example *e)
{
    onnxopt_function *function = onnxopt_add_function(e->model, "local", "Leak");
    onnxopt_function_add_attribute(function, &(onnxopt_attribute){.name = "slope"});
    onnxopt_graph *body = onnxopt_function_body(function);
    onnxopt_value *v = onnxopt_graph_add_input(body, "v", NULL);
    onnxopt_attribute alpha =
        ATTRIBUTE("alpha", REFERENCE, .s = "slope", .i = ONNXOPT_ATTRIBUTE_FLOAT);
    onnxopt_node *leak =
        onnxopt_build_node(onnxopt_build_at_end(body), "LeakyRelu", &v, 1, &alpha, 1, 1);
    onnxopt_graph_add_output(body, onnxopt_node_output(leak, 0), "r", NULL);
    return function;
}

onnxopt_node *example_of_each_kind(const example *e)
{
    const onnxopt_tensor *tensor = example_floats(e, (float[]){4, 5}, 2);
    const onnxopt_tensor *indices =
        onnxopt_tensor_new(e->context, INT64, (int64_t[]){2}, 1, (int64_t[]){1, 3}, 16);
    const onnxopt_bytes strings[] = {{"a\0b", 3}, {NULL, 0}};
    const onnxopt_tensor *texts =
        onnxopt_tensor_new(e->context, STRING, (int64_t[]){2}, 1, strings, sizeof strings);
    const onnxopt_sparse *sparse =
        onnxopt_sparse_new(e->context, tensor, indices, (int64_t[]){2, 2}, 2);
    const onnxopt_type *type = onnxopt_sequence_type(e->context, onnxopt_value_type(e->x));
    const onnxopt_type *optional = onnxopt_optional_type(e->context, type);
    onnxopt_graph *one = example_branch(e->b, "Neg", e->x);
    onnxopt_graph *other = example_branch(e->b, "Abs", e->y);
    const onnxopt_attribute attributes[] = {
        ATTRIBUTE("float", FLOAT, .f = 0.5F),
        ATTRIBUTE("int", INT, .i = 6),
        ATTRIBUTE("string", STRING, .s = "text"),
        ATTRIBUTE("tensor", TENSOR, .tensor = tensor),
        ATTRIBUTE("graph", GRAPH, .graph = one),
        ATTRIBUTE("floats", FLOATS, .floats = (float[]){1.5F}, .count = 1),
        ATTRIBUTE("ints", INTS, .ints = (int64_t[]){7}, .count = 1),
        ATTRIBUTE("strings", STRINGS, .strings = strings, .count = 2),
        ATTRIBUTE("tensors", TENSORS, .tensors = &texts, .count = 1),
        ATTRIBUTE("graphs", GRAPHS, .graphs = &other, .count = 1),
        ATTRIBUTE("sparse", SPARSE, .sparse = sparse),
        ATTRIBUTE("sparses", SPARSES, .sparses = &sparse, .count = 1),
        ATTRIBUTE("type", TYPE, .type = type),
        ATTRIBUTE("types", TYPES, .types = &optional, .count = 1),
        ATTRIBUTE("bytes", BYTES, .s = "x\0y", .count = 3),
    };
    return onnxopt_build_node(e->b, "com.acme.All", &e->x, 1, attributes, OO_COUNT(attributes), 1);
}
