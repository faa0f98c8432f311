/* Signals to stop, while there are temporary files to remove first. */
#pragma once

#include <stdbool.h>

/* Between these, such a signal is only noted. The second then ends the process by it. */
void hold_interrupts(void);
void release_interrupts(void);
bool is_interrupted(void);
