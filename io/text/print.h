/* The parts of the printer. */
#pragma once

#include "io/text/writer.h"

/* The standard syntax has a spelling for it, if perhaps a less precise one. */
bool oo_type_is_printable(const oo_type *type);
void oo_print_type(oo_writer *w, const oo_type *type);

void oo_print_tensor_type(oo_writer *w, const oo_tensor *tensor);
void oo_print_elements(oo_writer *w, const oo_tensor *tensor);
/* The annotation `tensor(...)`, with a name and notes, if there is either. */
void oo_print_tensor_notes(oo_writer *w, const char *name, const oo_notes *notes);
/* All of these, as in an attribute. */
void oo_print_tensor(oo_writer *w, const oo_tensor *tensor);
void oo_print_sparse(oo_writer *w, const oo_sparse *sparse);

/* As an annotation: on this line if they are short, else on the next ones. */
void oo_print_notes(oo_writer *w, const oo_notes *notes);
void oo_print_property(oo_writer *w, oo_property property);

/* `<names, attributes>`, with `spread` one to a line. Only a function has `names`. */
void oo_print_attrs(oo_writer *w, const char *const *names, int name_count, const oo_attr *attrs,
                    int count, bool spread);
void oo_print_node(oo_writer *w, const oo_node *node);
/* All that follows the name, up to the closing brace. */
void oo_print_graph(oo_writer *w, const oo_graph *graph);
