/* Signals to stop, while there are temporary files to remove first. */
#pragma once

#include <stdbool.h>

/* Between these, such a signal is only noted. The second then ends the process by it. */
void hold_interrupts(void);
void release_interrupts(void);
/* Like the first, for work that is slow to stop: a second signal ends the process at once. */
void hold_first_interrupt(void);
bool is_interrupted(void);
