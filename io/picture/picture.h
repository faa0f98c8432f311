/* Pictures of models: Graphviz text, and a page that follows a model through a pipeline. */
#pragma once

#include "ir/model.h"

void oo_save_dot(oo_model *model, const char *path);

/* Adds the model, as it is now, as one more column of its page. `seconds` is negative for none. */
void oo_record_stage(oo_model *model, const char *title, double seconds);
/* Without recorded stages the page has one column. */
void oo_save_html(oo_model *model, const char *path);
