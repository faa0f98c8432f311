/* Runs out of memory at each point of a job that uses the whole graph API. The job must then fail
 * for that reason and leak nothing, or give the very model that it gives with memory to spare. */
#include "api/api.h"
#include "tests/unit/api_examples.h"
#include "tests/unit/support.h"

#include <limits.h>
#include <stdlib.h>

enum {
    LAST_BLOCK = 128 << 10, /* room for all that the job keeps in the context's arena */
    PIECE = 64
};

static void edit_everything(const example *e)
{
    onnxopt_context *c = e->context;
    onnxopt_node *all = example_of_each_kind(e);
    onnxopt_attribute attribute = {0};
    for (size_t i = 0; onnxopt_node_attribute_at(all, i, &attribute); i++)
        if (attribute.kind != ONNXOPT_ATTRIBUTE_GRAPH && attribute.kind != ONNXOPT_ATTRIBUTE_GRAPHS)
            onnxopt_set_attribute(all, &attribute);
    onnxopt_remove_attribute(all, "graphs");
    onnxopt_graph_add_output(e->graph, onnxopt_node_output(all, 0), "all",
                             onnxopt_value_type(e->y));

    onnxopt_graph *yes = example_branch(e->b, "Neg", e->y);
    onnxopt_node *choice = example_if(e, yes, onnxopt_build_subgraph_copy(e->b, yes));
    onnxopt_replace_uses(e->y, onnxopt_node_output(choice, 0));
    example_branch(e->b, "Abs", e->x); /* which no node takes */

    const onnxopt_dim *n = onnxopt_dim_symbol(c, "N");
    const onnxopt_dim *dims[] = {
        onnxopt_dim_divide(c, onnxopt_dim_subtract(c, n, onnxopt_dim_constant(c, 5)),
                           onnxopt_dim_constant(c, 2)),
        onnxopt_value_symbolic_dim(e->x, 1)};
    onnxopt_graph_add_output(e->graph, onnxopt_build_shape(e->b, dims, 2), "sizes", NULL);
    onnxopt_value *z =
        onnxopt_graph_add_input(e->graph, "z", onnxopt_tensor_type(c, FLOAT, dims, 2));
    onnxopt_value *trips = onnxopt_build_dim(e->b, onnxopt_value_symbolic_dim(z, 0));
    onnxopt_attribute body = ATTRIBUTE("body", GRAPH, .graph = example_loop_body(e));
    onnxopt_build_node(e->b, "Loop", VALUES(trips, NULL, z), &body, 1, 1);

    onnxopt_function *function = example_function(e);
    onnxopt_function_add_attribute(function, &ATTRIBUTE("spare", STRING, .s = "text"));
    onnxopt_value *k =
        onnxopt_graph_add_initializer(e->graph, "k", onnxopt_value_initializer(e->w));
    onnxopt_set_initializer(e->w, example_floats(e, (float[]){7, 8, 9}, 3));
    onnxopt_node *call = onnxopt_build_call(e->b, function, &k, 1, NULL, 0);
    onnxopt_build_tensor(e->b, onnxopt_value_tensor(k));
    onnxopt_node_callee(call);
    onnxopt_node_captures(choice, NULL, 0);
    onnxopt_type_text(c, onnxopt_value_type(z));
}

typedef struct {
    long until_failure, live;
    size_t latest, most; /* sizes */
    bool failed;
} allocations;

static void *allocate(void *user, size_t size)
{
    allocations *a = user;
    a->latest = size;
    if (a->until_failure-- == 0 || size > a->most) {
        a->failed = true;
        return NULL;
    }
    a->live++;
    return malloc(size);
}

static void release(void *user, void *block)
{
    ((allocations *)user)->live--;
    free(block);
}

/* Counts what is allocated and freed from here on. */
static example start(allocations *a)
{
    example e = example_in(onnxopt_context_new());
    *a = (allocations){.until_failure = LONG_MAX, .most = SIZE_MAX};
    e.context->ctx->allocator = (oo_allocator){allocate, release, a};
    return e;
}

typedef struct {
    oo_bytes model;
    long live; /* negative, by the blocks from before the count began */
} outcome;

static outcome finish(const example *e, allocations *a)
{
    edit_everything(e);
    size_t size = 0;
    const void *bytes = onnxopt_save_memory(e->model, &size);
    ck_assert(a->failed || (bytes && !onnxopt_error(e->context)));
    ck_assert(!a->failed || onnxopt_error(e->context)->status == ONNXOPT_ERROR_MEMORY);
    oo_bytes model = {bytes ? oo_memdup(test_ctx->arena, bytes, size) : NULL, size};
    onnxopt_context_free(e->context);
    return (outcome){model, a->live};
}

static outcome with_memory_to_spare(void)
{
    allocations a;
    example e = start(&a);
    return finish(&e, &a);
}

static void compare(outcome actual, outcome expected)
{
    ck_assert_int_eq(actual.live, expected.live);
    if (actual.model.data) {
        ck_assert_uint_eq(actual.model.size, expected.model.size);
        ck_assert_mem_eq(actual.model.data, expected.model.data, actual.model.size);
    }
}

START_TEST(each_allocation_may_fail)
{
    outcome expected = with_memory_to_spare();
    allocations a = {.failed = true};
    long failing = 0;
    for (; a.failed; failing++) {
        example e = start(&a);
        a.until_failure = failing;
        compare(finish(&e, &a), expected);
    }
    ck_assert_int_gt(failing, 50);
}
END_TEST

/* An arena seldom allocates, so most calls would never see a failure above. Here the context's own
 * arena fills up, a little later each time. */
START_TEST(the_arena_may_fill_up_anywhere)
{
    outcome expected = with_memory_to_spare();
    allocations a = {.failed = true};
    size_t room = 2 * PIECE;
    for (; a.failed; room += 8) {
        ck_assert_uint_lt(room, LAST_BLOCK);
        example e = start(&a);
        oo_arena *arena = e.context->ctx->arena;
        while (a.latest < LAST_BLOCK)
            oo_alloc_raw(arena, PIECE);
        a.most = a.latest - 1;
        oo_alloc_raw(arena, LAST_BLOCK - room);
        compare(finish(&e, &a), expected);
    }
    ck_assert_uint_gt(room, 10000);
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF("api allocation", each_allocation_may_fail, the_arena_may_fill_up_anywhere);
}
