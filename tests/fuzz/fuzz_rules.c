/* The input is a line with a pipeline, then a rule file, a NUL and a model for the rules. */
#include "passes/manager/explain.h"
#include "passes/manager/rule_groups.h"
#include "tests/fuzz/harness.h"

void fuzz_one(oo_session *session, oo_bytes input)
{
    oo_ctx *ctx = session->ctx;
    const char *steps = take_until(ctx, &input, '\n').data;
    const oo_pipeline *pipeline = parse_confined_pipeline(session, steps);
    oo_ruleset *rules = oo_session_rules(session);
    oo_ruleset_parse(rules, "input", take_until(ctx, &input, '\0').data, OO_USER_REWRITES);
    const oo_rule_list *parsed = oo_ruleset_all(rules);
    if (parsed->count)
        session->explained_rule = parsed->items[0]->name;
    transform(session, pipeline, oo_load_memory(ctx, input.data, input.size, "model", NULL));
    oo_report_explanation(session);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return mutate_tokens(data, size, capacity, seed);
}
