/* Uses of the public graph API that several tests share. None checks its calls, since a failed
 * edit makes those that follow do nothing. */
#pragma once

#include "include/onnxopt.h"

enum {
    FLOAT = 1,
    INT64 = 7,
    STRING = 8,
    BOOL = 9
};

#define VALUES(...) (onnxopt_value *[]){__VA_ARGS__}, OO_COUNT(((onnxopt_value *[]){__VA_ARGS__}))
#define ATTRIBUTE(name, kind, ...)                                                                 \
    ((onnxopt_attribute){(name), ONNXOPT_ATTRIBUTE_##kind, __VA_ARGS__})

/* g (float[N,3] x, bool c) => (float[N,3] y), where y = Mul (x, w), with a builder at its end. */
typedef struct {
    onnxopt_context *context;
    onnxopt_model *model;
    onnxopt_graph *graph;
    onnxopt_builder *b;
    onnxopt_value *x, *c, *w, *y;
} example;

example example_in(onnxopt_context *context);
const onnxopt_tensor *example_floats(const example *e, const float *items, int64_t count);
/* A new subgraph that returns `op` of a value from outside. */
onnxopt_graph *example_branch(onnxopt_builder *b, const char *op, onnxopt_value *operand);
onnxopt_node *example_if(const example *e, onnxopt_graph *yes, onnxopt_graph *no);
/* A body that adds w to what it carries. */
onnxopt_graph *example_loop_body(const example *e);
/* local.Leak <slope> (v), whose slope has no default. */
onnxopt_function *example_function(const example *e);
/* com.acme.All (x), with one attribute of each kind, named after the kind. */
onnxopt_node *example_of_each_kind(const example *e);
