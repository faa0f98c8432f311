/* Elapsed time, for reports and progress. No result may depend on it. */
#pragma once

#include <time.h>

/* Since some fixed moment. */
static inline double oo_seconds(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
