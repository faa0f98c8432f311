/* The losses over classes. They read their options from the site's run. */
#pragma once

#include "passes/training/loss_site.h"

int oo_class_axis(const oo_loss_site *site);
oo_value *oo_build_cross_entropy(oo_loss_site *site);
oo_value *oo_build_next_token_loss(oo_loss_site *site);
