#include "databake/io/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/io/file.h"

#define OUTPUT_LIMIT MiB
#define COMPLAINT_LIMIT 1024
#define POLL_MILLISECONDS 100
#define KILLED 255

/* Pipes, not sockets: a script can open those again as /dev/stdin or /dev/stderr. */
struct child {
	struct child_options options;
	pid_t pid; /* 0 once it has been waited for */
	int status;
	int input, output, complaints;
	int its_input; /* kept open, so that writing to a dead program raises no SIGPIPE */
	struct buffer complaint;
};

static int spawn(struct child *child, const char *const *arguments, int output, int complaints)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;
	/* In a session of its own it has no terminal to prompt on, and it can be stopped with all that it starts. */
	int session = child->options.attended ? 0 : POSIX_SPAWN_SETSID;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, child->its_input, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	if (complaints >= 0)
		posix_spawn_file_actions_adddup2(&actions, complaints, STDERR_FILENO);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | session));

	int problem = posix_spawnp(&child->pid, arguments[0], &actions, &attributes, (char *const *)arguments,
				   environment_variables(child->options.environment));

	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	if (problem)
		child->pid = 0;
	return problem;
}

/* Returns the program's end, or -1. Ours never blocks. */
static int open_pipe(int *ours, bool we_write)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) != 0)
		return -1;
	*ours = ends[we_write];
	fcntl(*ours, F_SETFL, O_NONBLOCK);
	return ends[!we_write];
}

static void close_end(int *fd)
{
	file_release(fd);
	*fd = -1;
}

struct child *child_start(const char *const *arguments, const struct child_options *options, struct error *err)
{
	AUTO(child) *child = NEW(struct child);

	*child = (struct child){ *options, .status = -1, .input = -1, .output = -1, .complaints = -1 };
	child->its_input = open_pipe(&child->input, true);

	AUTO_FD int output = open_pipe(&child->output, false);
	AUTO_FD int complaints = options->attended ? -1 : open_pipe(&child->complaints, false);

	if (child->its_input >= 0 && output >= 0 && (options->attended || complaints >= 0))
		errno = spawn(child, arguments, output, complaints);
	if (!child->pid) {
		error_errno(err, "run %s", arguments[0]);
		return NULL;
	}
	return TAKE(child);
}

static bool take_complaint(struct child *child)
{
	char text[COMPLAINT_LIMIT];
	ssize_t got = child->complaints < 0 ? 0 : read(child->complaints, text, sizeof(text));

	if (got == 0)
		close_end(&child->complaints);
	/* The cause comes last, after any banner. */
	if (got > 0 && child->complaint.size > COMPLAINT_LIMIT) {
		memmove(child->complaint.data, child->complaint.data + child->complaint.size - COMPLAINT_LIMIT,
			COMPLAINT_LIMIT);
		buffer_truncate(&child->complaint, COMPLAINT_LIMIT);
	}
	for (ssize_t i = 0; i < got; i++)
		if (text[i] != '\r')
			buffer_add_char(&child->complaint, text[i] == '\n' ? ' ' : text[i]);
	return got > 0;
}

static bool has_ended(struct child *child)
{
	int status = 0;

	if (child->pid && waitpid(child->pid, &status, WNOHANG) != 0) {
		child->pid = 0;
		child->status = WIFEXITED(status) ? WEXITSTATUS(status) : KILLED;
	}
	return !child->pid;
}

static bool within_timeout(const struct child *child, double since, struct error *err)
{
	if (clock_seconds() - since > child->options.timeout)
		return error_of_kind(err, ERROR_TRANSIENT, "%s: no answer for %g seconds", child->options.name,
				     child->options.timeout);
	return cancel_check(err);
}

/* Until `fd` is ready or the program has ended. An agent that it started may hold its pipes open for good. */
static bool await(struct child *child, int fd, short event, struct error *err)
{
	for (double since = clock_seconds(); within_timeout(child, since, err);) {
		struct pollfd watched[] = { { fd, event, 0 }, { child->complaints, POLLIN, 0 } };

		poll(watched, COUNT_OF(watched), child->pid ? POLL_MILLISECONDS : 0);
		if (watched[1].revents)
			take_complaint(child);
		if (watched[0].revents || has_ended(child))
			return true;
	}
	return false;
}

static bool finish(struct child *child, struct error *err)
{
	for (double since = clock_seconds(); !has_ended(child); take_complaint(child))
		if (!within_timeout(child, since, err) || !cancel_sleep(0.002, err))
			return false;
	if (child->status == 0)
		return true;
	while (child->complaint.size <= COMPLAINT_LIMIT && take_complaint(child))
		continue;

	AUTO_FREE char *copy = string_copy(buffer_text(&child->complaint));
	const char *complaint = text_trim(copy);

	if (*complaint)
		error_set(err, "%s", complaint);
	else
		error_set(err, "%s ended with status %d", child->options.name, child->status);
	if (child->options.explain)
		child->options.explain(child->status, err);
	return false;
}

bool child_write(struct child *child, const void *data, size_t size, struct error *err)
{
	for (size_t done = 0; done < size;) {
		if (!await(child, child->input, POLLOUT, err))
			return false;

		ssize_t sent = write(child->input, (const char *)data + done, size - done);

		if (sent >= 0)
			done += sent;
		else if (!child->pid || (errno != EAGAIN && errno != EINTR))
			return finish(child, err) && error_set(err, "%s ended early", child->options.name);
	}
	return true;
}

ssize_t child_read(struct child *child, void *data, size_t size, struct error *err)
{
	while (await(child, child->output, POLLIN, err)) {
		ssize_t got = read(child->output, data, size);

		if (got > 0)
			return got;
		if (got == 0 || !child->pid || (errno != EAGAIN && errno != EINTR))
			return finish(child, err) ? 0 : -1;
	}
	return -1;
}

bool child_collect(struct child *child, struct buffer *output, struct error *err)
{
	char piece[4096];
	ssize_t got;

	close_end(&child->input);
	while ((got = child_read(child, piece, sizeof(piece), err)) > 0) {
		buffer_add(output, piece, got);
		if (output->size > OUTPUT_LIMIT)
			return error_set(err, "%s wrote more than %s", child->options.name,
					 text_of_size(OUTPUT_LIMIT).text);
	}
	return got == 0;
}

int child_status(const struct child *child)
{
	return child->status;
}

void child_close(struct child *child)
{
	file_release(&child->input);
	file_release(&child->its_input);
	file_release(&child->output);
	file_release(&child->complaints);
	if (child->pid) {
		kill(child->options.attended ? child->pid : -child->pid, SIGKILL);
		while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR)
			continue;
	}
	buffer_release(&child->complaint);
	free(child);
}
