#include "passes/autodiff/partition/min_cut.h"
#include "tests/unit/support.h"

enum {
    VERTICES = 9,
    EDGES = 20,
    LONG_CHAIN = 200000
};

static int64_t cost_of(const oo_cut_edge *edges, unsigned with_sink)
{
    int64_t cost = 0;
    for (int i = 0; i < EDGES; i++)
        if (!(with_sink >> edges[i].from & 1) && (with_sink >> edges[i].to & 1))
            cost += edges[i].capacity;
    return cost;
}

static int below(uint64_t *state, int limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int)((*state >> 33) % (uint64_t)limit);
}

PROTECTED_TEST(no_cut_is_cheaper_or_has_less_on_the_sinks_side)
{
    uint64_t state = 1;
    for (int round = 0; round < 500; round++) {
        oo_cut_edge edges[EDGES];
        for (int i = 0; i < EDGES; i++) {
            edges[i].from = below(&state, VERTICES);
            edges[i].to = (edges[i].from + 1 + below(&state, VERTICES - 1)) % VERTICES;
            edges[i].capacity = 1 + below(&state, 5);
        }
        const bool *sides = oo_min_cut(test_ctx->arena, VERTICES, edges, EDGES);
        unsigned found = 0;
        for (int v = 0; v < VERTICES; v++)
            found |= (unsigned)sides[v] << v;
        ck_assert_uint_eq(found & 3, 1U << OO_CUT_SINK);
        bool best = true;
        for (unsigned other = 1U << OO_CUT_SINK; other < 1U << VERTICES; other += 4) {
            int64_t excess = cost_of(edges, other) - cost_of(edges, found);
            best &= excess > 0 || (excess == 0 && (other & found) == found);
        }
        ck_assert(best);
    }
}

/* Every path has a length of its own, which is the worst case of augmenting paths. */
PROTECTED_TEST(a_long_chain_with_a_drain_at_every_link)
{
    OO_VEC(oo_cut_edge) edges = {0};
    int end = OO_CUT_FIRST_VERTEX + LONG_CHAIN;
    OO_PUSH(test_ctx->arena, &edges,
            (oo_cut_edge){OO_CUT_SOURCE, OO_CUT_FIRST_VERTEX, LONG_CHAIN + 1});
    for (int v = OO_CUT_FIRST_VERTEX; v < end; v++) {
        OO_PUSH(test_ctx->arena, &edges, (oo_cut_edge){v, OO_CUT_SINK, 1});
        OO_PUSH(test_ctx->arena, &edges, (oo_cut_edge){v, v + 1, OO_CUT_NEVER});
    }
    const bool *sides = oo_min_cut(test_ctx->arena, end + 1, edges.items, edges.count);
    int with_sink = 0;
    for (int v = 0; v <= end; v++)
        with_sink += sides[v];
    ck_assert_int_eq(with_sink, 1);
}

Suite *test_suite(void)
{
    return SUITE_OF("min_cut", no_cut_is_cheaper_or_has_less_on_the_sinks_side,
                    a_long_chain_with_a_drain_at_every_link);
}
