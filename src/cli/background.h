/* Runs a command in a process of its own, which can go on after the command has returned. */
#pragma once

#include <signal.h>

#include "cli.h"

/* It cancels the work of a process of ours. Users and schedulers send the ordinary signals for their own ends. */
#define CANCEL_SIGNAL (SIGRTMIN + 8)
void background_catch_cancel_signal(void);

struct background;
typedef bool background_task(struct invocation *invocation, struct background *background, struct error *err);

/*
 * Returns what the task returns, or true once the task has detached. Until then the task has the terminal, and signals
 * reach it. Call it before any work has started threads.
 */
bool background_run(struct invocation *invocation, background_task *task, struct error *err);
/*
 * Lets background_run() return, and gives up the terminal, the current directory and the inherited files. Messages then
 * go to the log, each after the time and `label`. With no label they still go to stderr.
 */
void background_detach(struct background *background, const char *label);
