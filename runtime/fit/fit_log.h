/* The file with a row for each step. Each row is written whole and at once. */
#pragma once

#include "runtime/fit/fit_settings.h"

typedef struct oo_fit_log oo_fit_log;

/* Changes nothing in the file yet, and fails if another run is writing it. A failure closes it;
 * otherwise the caller does. With `path` NULL it gives NULL, which the other functions accept. */
oo_fit_log *oo_open_fit_log(oo_arena *arena, const char *path);
bool oo_fit_log_is_empty(const oo_fit_log *log);
/* Keeps the rows of the steps below `step`, and drops all else. Only the first call counts, and new
 * rows wait in memory until then. */
void oo_cut_fit_log(oo_fit_log *log, int64_t step);
void oo_log_step(oo_fit_log *log, const onnxopt_fit_status *status, bool has_validation);
void oo_sync_fit_log(oo_fit_log *log);
void oo_close_fit_log(oo_fit_log *log);
