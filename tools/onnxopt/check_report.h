/* What --check tells the user. */
#pragma once

#include "console.h"

/* To `c->err`: a line for each output, or where there are many, for the worst. */
void print_check(console *c, const onnxopt_check_result *check);
