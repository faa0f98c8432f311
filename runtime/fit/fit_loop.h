/* Training over a data file. */
#pragma once

#include "runtime/fit/fit_settings.h"

/* What onnxopt_fit_run does. */
onnxopt_fit_status oo_run_fit(const oo_fit_settings *settings);
