/* Git's programs on another host. Any thread may call. */
#pragma once

#include "address.h"
#include "databake/io/child.h"
#include "settings.h"

/* Runs `PROGRAM 'PATH' [ARGUMENT]` on the location's host, through the ssh that git would use. It never prompts. */
struct child *ssh_start(const struct git_settings *settings, const struct git_location *location, const char *program,
			const char *argument, double patience, struct error *err);
