/* A child is another program, which we talk to over its standard input and output. One thread at a time may use it. */
#pragma once

#include <sys/types.h>

#include "databake/base/buffer.h"
#include "databake/base/environment.h"

/* Copied by child_start(); `name` outlives the child. */
struct child_options {
	const char *name; /* for messages */
	double timeout;   /* seconds of silence that end a wait, as ERROR_TRANSIENT */
	/* It shares our terminal and standard error, so it can ask for a passphrase. Else it can never prompt. */
	bool attended;
	/* May be NULL. Amends the error for an exit status that is not 0. */
	void (*explain)(int status, struct error *err);
	const struct environment *environment; /* that the program gets */
};

/* Every wait ends when the run is cancelled. */
struct child;

/* `arguments` ends with NULL; its first is looked up on PATH. An absent program is ERROR_MISSING. */
struct child *child_start(const char *const *arguments, const struct child_options *options, struct error *err);
/* Never raises SIGPIPE. Bytes that fit the pipe count as written even if the program does not read them. */
bool child_write(struct child *child, const void *data, size_t size, struct error *err);
/* From its standard output. At the end that gives 0 if the program succeeded, else -1 and what it complained of. */
ssize_t child_read(struct child *child, void *data, size_t size, struct error *err);
/* Ends its input, and takes all its output, up to 1 MiB. After a failure `output` has what came before it. */
bool child_collect(struct child *child, struct buffer *output, struct error *err);
/* The exit status, 255 for death by a signal, or -1 while it has not been seen to end. */
int child_status(const struct child *child);
/* Stops it if it still runs. */
void child_close(struct child *child);
DEFINE_AUTO(child, child_close)
