/* This module runs Git's programs on another host through ssh. Any thread may call. */
#pragma once

#include "databake/io/child.h"
#include "transport.h"
#include "url.h"

/* Runs `PROGRAM 'PATH' [ARGUMENT]` on the location's host, through the ssh that git would use. It never prompts. */
struct child *ssh_start(const struct git_session *session, const struct git_location *location, const char *program,
			const char *argument, struct error *err);
