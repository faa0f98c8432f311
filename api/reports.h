/* What a pipeline's latest run did, and what its check found. */
#pragma once

#include "api/api.h"
#include "passes/manager/explain.h"
#include "runtime/check/check_record.h"

const onnxopt_check_result *oo_publish_check(oo_ctx *ctx, const oo_check *check, bool passed,
                                             double seconds);
const onnxopt_explanation *oo_publish_explanation(oo_ctx *ctx, const oo_rule_account *account);
