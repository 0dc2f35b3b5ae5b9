/* Runs a command in a process of its own, which can go on after the command has returned. */
#pragma once

#include "cli.h"

struct background;
typedef bool background_task(struct invocation *invocation, struct background *background, struct error *err);

/*
 * Returns what the task returns, or true once the task has detached. Until then the task has the terminal, and signals
 * reach it. Call it before any work has started threads.
 */
bool background_run(struct invocation *invocation, background_task *task, struct error *err);
/*
 * Lets background_run() return, and gives up the terminal, the current directory and the inherited files. Messages then
 * go to the log, each after the time and `label`.
 */
void background_detach(struct background *background, const char *label);
