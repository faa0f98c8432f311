/* The `onnxopt.signature` metadata entry, which says what each input and output is for. */
#pragma once

#include "base/json.h"
#include "ir/graph/model.h"

#define OO_SIGNATURE_KEY "onnxopt.signature"

/* Metadata of an input that holds labels: "classes" or "next-token"; the number of classes, if it
 * is static; and the label that does not count. */
#define OO_LABELS_KEY "onnxopt.labels"
#define OO_CLASSES_KEY "onnxopt.classes"
#define OO_IGNORE_INDEX_KEY "onnxopt.ignore_index"

/* As the signature spells it; NULL for OO_ROLE_NONE. */
const char *oo_role_name(oo_role role);
/* The new value of a buffer or of a user's input, which the forward pass computes. */
bool oo_is_mutation_output(const oo_output *output);

/* Sets the role and target of the main graph's inputs and outputs, and has_signature, if the model
 * has the entry. Entries for values that another tool has since removed or renamed are ignored. */
void oo_signature_read(oo_model *model);
/* Brings the entry up to date if has_signature is set. Call it once the names are final. */
void oo_signature_write(oo_model *model);
/* Adds the signature's members, as the roles now stand, to a JSON object. */
void oo_signature_to_json(oo_json *json, oo_json_value *object, const oo_model *model);
