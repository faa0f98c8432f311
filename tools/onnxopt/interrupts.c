#include "interrupts.h"

#include <signal.h>
#include <stdatomic.h>

#include "common.h"

enum {
    ECHO_MILLISECONDS = 100
};

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
static volatile sig_atomic_t held_signal;

static void hold_signal(int number)
{
    held_signal = number;
}

/* A signal that our parent ignores, as nohup does, stays ignored. */
static void swap_handlers(void (*from)(int), void (*to)(int))
{
    for (int i = 0; i < COUNT(stop_signals); i++) {
        struct sigaction action;
        if (sigaction(stop_signals[i], NULL, &action) == 0 && action.sa_handler == from) {
            action = (struct sigaction){.sa_handler = to};
            sigaction(stop_signals[i], &action, NULL);
        }
    }
}

void hold_interrupts(void)
{
    swap_handlers(SIG_DFL, hold_signal);
}

/* `timeout` sends its signal twice in a row, and means it once. */
static void hold_first_signal(int number)
{
    static atomic_llong first_millisecond;
    long long first = 0, now = (long long)(seconds_now() * 1e3) + 1;
    held_signal = number;
    if (atomic_compare_exchange_strong(&first_millisecond, &first, now) ||
        now - first < ECHO_MILLISECONDS)
        return;
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

void hold_first_interrupt(void)
{
    swap_handlers(SIG_DFL, hold_first_signal);
}

void release_interrupts(void)
{
    swap_handlers(hold_first_signal, SIG_DFL);
    swap_handlers(hold_signal, SIG_DFL);
    if (held_signal)
        raise(held_signal);
}

bool is_interrupted(void)
{
    return held_signal != 0;
}
