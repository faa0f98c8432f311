/* Pictures of models: Graphviz text, and a page that follows a model through a pipeline. */
#pragma once

#include "io/io.h"

void oo_write_dot(oo_model *model, oo_sink sink);

/* Adds the model, as it is now, as one more column of its page. `seconds` is negative for none. */
void oo_record_stage(oo_model *model, const char *title, double seconds);
/* Without recorded stages the page has one column. */
void oo_write_html(oo_model *model, oo_sink sink);
