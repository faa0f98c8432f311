/* For a runtime that stacks a Scan's results in place, so that nothing else may read them. */
#include "ir/build/builder.h"
#include "ir/graph/operand.h"
#include "passes/lower/legalize/legalizer.h"

static void copy_shared_outputs(oo_graph *body, void *scratch)
{
    const oo_node *scan = body->owner;
    if (!scan || scan->op != OO_OP_Scan)
        return;
    int64_t states = body->inputs.count - oo_get_int(scan, "num_scan_inputs", 0);
    oo_builder b = oo_builder_new(scratch, body, NULL);
    for (int i = 0; i < body->outputs.count; i++) {
        oo_use *output = &body->outputs.items[i]->use;
        if (i >= states && output->value->use_count > 1)
            oo_redirect_use(output, oo_build_node(&b, OO_OP_Identity, OO_NO_ATTRS,
                                                  OO_OPERANDS(output->value), 1)
                                        ->outputs[0]);
    }
    oo_builder_commit(&b);
}

void oo_separate_scan_outputs(oo_run *run)
{
    oo_visit_graphs(run->model->graph, copy_shared_outputs, run->scratch);
}
