/* A plugin that knows only the released header. It fails wherever the library surprises it. */
#include <onnxopt.h>
#include <string.h>

/* The array is laid out by this file's compiler, and read by the library's. */
static onnxopt_node *build_with_each_kind(onnxopt_node *old, const char *label)
{
    static const float floats[] = {0.5F, 1.5F};
    static const int64_t ints[] = {7, 8, 9};
    const onnxopt_attribute attributes[] = {
        {"f", ONNXOPT_ATTRIBUTE_FLOAT, 2.5F, 0, NULL, NULL, NULL, 0},
        {"i", ONNXOPT_ATTRIBUTE_INT, 0, -3, NULL, NULL, NULL, 0},
        {"s", ONNXOPT_ATTRIBUTE_STRING, 0, 0, label, NULL, NULL, 0},
        {"floats", ONNXOPT_ATTRIBUTE_FLOATS, 0, 0, NULL, floats, NULL, 2},
        {"ints", ONNXOPT_ATTRIBUTE_INTS, 0, 0, NULL, NULL, ints, 3},
    };
    onnxopt_value *inputs[] = {onnxopt_node_input(old, 0), onnxopt_node_input(old, 1)};
    return onnxopt_build_node(onnxopt_build_before(old), "com.acme.New", inputs, 2, attributes, 5,
                              1);
}

static bool reads_each_kind(const onnxopt_node *node, const char *label)
{
    static const char *const names[] = {"f", "i", "s", "floats", "ints"};
    onnxopt_attribute a[6] = {[5] = {.name = "fence"}};
    for (int i = 4; i >= 0; i--) /* backwards, so that writing too much would show */
        if (!onnxopt_node_attribute(node, names[i], &a[i]) || strcmp(a[i].name, names[i]) != 0)
            return false;
    return a[0].kind == ONNXOPT_ATTRIBUTE_FLOAT && a[0].f == 2.5F &&
           a[1].kind == ONNXOPT_ATTRIBUTE_INT && a[1].i == -3 &&
           a[2].kind == ONNXOPT_ATTRIBUTE_STRING && strcmp(a[2].s, label) == 0 &&
           a[3].kind == ONNXOPT_ATTRIBUTE_FLOATS && a[3].count == 2 && a[3].floats[1] == 1.5F &&
           a[4].kind == ONNXOPT_ATTRIBUTE_INTS && a[4].count == 3 && a[4].ints[2] == 9 &&
           strcmp(a[5].name, "fence") == 0;
}

static bool reads_an_unknown_kind(const onnxopt_node *node)
{
    onnxopt_attribute attribute;
    return onnxopt_node_attribute(node, "value", &attribute) ||
           onnxopt_node_attribute(node, "names", &attribute) ||
           onnxopt_node_attribute(node, "then_branch", &attribute);
}

static onnxopt_status probe(onnxopt_graph *graph, const onnxopt_options *options, void *pattern)
{
    const char *label = onnxopt_option(options, "label", 0);
    for (onnxopt_node *node = onnxopt_first_node(graph); node; node = onnxopt_next_node(node)) {
        if (onnxopt_match(pattern, node, NULL, NULL, 0))
            return onnxopt_fail(node, "the pass was shown a function's body");
        if (reads_an_unknown_kind(node))
            return onnxopt_fail(node, "the pass was given a kind that it does not know");
        if (!onnxopt_node_is(node, "com.acme.Old"))
            continue;
        onnxopt_node *fresh = build_with_each_kind(node, label);
        if (!reads_each_kind(fresh, label))
            return onnxopt_fail(node, "its attributes did not come back as they were given");
        onnxopt_replace_node(node, (onnxopt_value *[]){onnxopt_node_output(fresh, 0)}, 1);
    }
    return ONNXOPT_OK;
}

static void one_like(onnxopt_call *call, void *user)
{
    (void)user;
    size_t count = 0;
    const int64_t *list = onnxopt_argument_ints(call, 3, &count);
    if (onnxopt_argument_int(call, 1) == 4 && count == 2 && list[1] == 6 &&
        strcmp(onnxopt_argument_text(call, 4), "text") == 0)
        onnxopt_return_value(call, onnxopt_build_scalar(onnxopt_call_builder(call),
                                                        4 * onnxopt_argument_number(call, 2),
                                                        onnxopt_argument_value(call, 0)));
}

onnxopt_status onnxopt_plugin_init(onnxopt_context *context)
{
    static const char *const options[] = {"label", "a string for the new node", NULL};
    static const char rule[] =
        "rule sign exact { Softsign(x) => x / (Abs(x) + one_like(x, 4, 0.25, [5, 6], \"text\")) }";
    onnxopt_register_pass(context, "probe", "", options, probe,
                          onnxopt_pattern_new(context, "Relu(x)"));
    onnxopt_register_helper(context, "one_like", "vifLs", one_like, NULL);
    onnxopt_add_rules(context, "plugin", rule);
    return onnxopt_error(context) ? onnxopt_error(context)->status : ONNXOPT_OK;
}
