/* `mount IMAGE DIR -- COMMAND`. Call it as background_run(), in place of that. */
#pragma once

#include "background.h"

/*
 * Runs the task, which mounts and detaches, and then the operands after the second as a command. Sets the exit code to
 * the command's, or ends the process with the signal that ended the command.
 */
bool run_with_mount(struct invocation *invocation, background_task *task, struct error *err);
