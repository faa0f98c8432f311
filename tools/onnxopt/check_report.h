/* What --check tells the user. */
#pragma once

#include <stdio.h>

#include "runtime/check/check.h"

/* A line for each output, or where there are many, for the worst. */
void print_check(FILE *stream, oo_arena *arena, const oo_check *check);
/* Adds the member "check", with every output. */
void add_check(oo_json *json, const oo_check *check);
