/* The operators that a context knows, by domain and name. */
#pragma once

#include "ir/operators/generated/standard.h"

/* What a user has declared, else a built-in record; NULL if there is none. */
const oo_operator *oo_find_operator(const oo_ctx *ctx, const char *domain, const char *name);
/* NULL, "" and "ai.onnx". */
bool oo_is_default_domain(const char *domain);
/* Where the tables end; zero for a domain that they lack. */
int oo_newest_known_opset(const char *domain);
/* As rules spell it: "Relu" or "com.acme.Warp". */
const char *oo_full_name(oo_arena *arena, const char *domain, const char *name);
const char *oo_operator_label(oo_arena *arena, const oo_operator *record);

/* Standard operators have ids, so that code can name them and index by them. */

/* The record of OO_OP_UNKNOWN is empty. */
extern const oo_operator *const oo_standard_operators[OO_OP_COUNT];
/* OO_OP_UNKNOWN if the standard has none. */
oo_op oo_op_named(const char *domain, const char *name);
const char *oo_op_name(oo_op op);
/* The version in force at `opset`; NULL if the operator is newer, or the tables are older. */
const oo_schema *oo_schema_at(oo_op op, int64_t opset);
const oo_schema *oo_schema_newest(oo_op op);

/* A runtime's own operators have a built-in record and one schema, but no id. So passes leave their
 * nodes alone, as they do unknown ones, and yet know their shapes and can lower them. */

/* NULL past the end. */
const oo_operator *oo_runtime_operator(int index);
/* NULL if there is none. Without a name, any of that domain. */
const oo_operator *oo_find_runtime_operator(const char *domain, const char *name);
/* It holds such operators, and no standard ones. */
bool oo_is_runtime_domain(const char *domain);

/* Operators that a user declares. */

/* The context's own record of an operator outside the standard, to be filled in. At first it is a
 * copy of the built-in one, or empty. The strings must last as long as the context. */
oo_operator *oo_declare_operator(oo_ctx *ctx, const char *domain, const char *name);
/* In the order of their first declaration; NULL past the end. */
const oo_operator *oo_declared_operator(const oo_ctx *ctx, int index);
/* It grows with every declaration, after which inference may find more. */
int oo_declaration_count(const oo_ctx *ctx);
