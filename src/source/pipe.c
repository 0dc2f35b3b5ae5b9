/* Standard input, or a named pipe: one file of unknown size that can be read once. */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"
#include "kinds.h"

#define POLL_MILLISECONDS 100

struct pipe_source {
	struct source source;
	struct reader reader;
	int fd;
	atomic_bool opened;
};

static ssize_t pipe_read(struct reader *self, void *data, size_t size, struct error *err)
{
	const struct pipe_source *pipe = (struct pipe_source *)((char *)self - offsetof(struct pipe_source, reader));

	/* A plain read would sleep through a failure or a signal that another thread took. */
	while (cancel_check(err)) {
		ssize_t got;

		if (poll(&(struct pollfd){ .fd = pipe->fd, .events = POLLIN }, 1, POLL_MILLISECONDS) <= 0)
			continue;
		got = read(pipe->fd, data, size);
		if (got >= 0)
			return got;
		if (errno != EINTR && errno != EAGAIN) {
			error_errno(err, "read");
			break;
		}
	}
	return -1;
}

static void pipe_reader_close(struct reader *self)
{
	(void)self;
}

static bool pipe_list(struct source *self, struct listing *into, struct error *err)
{
	return listing_add(into, &(struct entry){ .origin = "stdin", .source = self, .size = SIZE_UNKNOWN }, err);
}

static struct reader *pipe_open(struct source *self, const struct entry *entry, uint64_t offset, uint64_t length,
				struct error *err)
{
	struct pipe_source *pipe = (struct pipe_source *)self;

	(void)entry;
	if (!offset && length == SIZE_UNKNOWN && !atomic_exchange(&pipe->opened, true))
		return &pipe->reader;
	error_set(err, "a pipe can be read only once");
	error_hint(err, "save it to a file, and name that");
	return NULL;
}

static bool pipe_seekable(struct source *self, const struct entry *entry)
{
	(void)self;
	(void)entry;
	return false;
}

static void pipe_close(struct source *self)
{
	struct pipe_source *pipe = (struct pipe_source *)self;

	if (pipe->fd != STDIN_FILENO)
		file_release(&pipe->fd);
	free(pipe);
}

struct source *pipe_source_of(int fd, const char *name)
{
	static const struct source_ops ops = { pipe_list, pipe_open, pipe_close };
	struct pipe_source *pipe = NEW(struct pipe_source);

	pipe->source = (struct source){ .ops = &ops,
					.uri = string_copy(name),
					.lone = true,
					.local = true,
					.once = true,
					.seekable = pipe_seekable };
	pipe->reader = (struct reader){ pipe_read, pipe_reader_close };
	pipe->fd = fd;
	return &pipe->source;
}

struct source *stdin_source_open(const struct source_options *options, const struct source_context *context,
				 struct error *err)
{
	(void)options;
	(void)context;
	if (!isatty(STDIN_FILENO))
		return pipe_source_of(STDIN_FILENO, "stdin");
	error_of_kind(err, ERROR_USAGE, "the source - reads an archive from stdin, which is a terminal");
	error_hint(err, "pipe one in, as in `tar -cf - data | databake build - ...`");
	return NULL;
}
