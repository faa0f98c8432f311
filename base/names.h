/* A list of names. */
#pragma once

#include "base/arena.h"

typedef OO_VEC(const char *) oo_names;
