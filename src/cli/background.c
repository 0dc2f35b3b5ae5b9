#include "background.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"
#include "databake/mount/mount_log.h"
#include "databake/net/http.h"
#include "frame.h"

#define INHERITED_LIMIT 1024
#define POLL_MILLISECONDS 100

struct outcome {
	bool ok, detached;
	struct error err;
};

struct background {
	int parent; /* takes the outcome; -1 after that */
	bool inherited[INHERITED_LIMIT];
	const struct environment *environment;
	struct mount_log *log;
};

static void tell_parent(struct background *background, const struct outcome *outcome)
{
	struct error ignored;

	file_write_all(background->parent, outcome, sizeof(*outcome), &ignored);
	close(background->parent);
	background->parent = -1;
}

static char *log_dir(const struct environment *environment)
{
	const char *state = environment_get(environment, "XDG_STATE_HOME");
	const char *home = environment_get(environment, "HOME");

	if (state && *state == '/')
		return string_format("%s/databake", state);
	return home && *home == '/' ? string_format("%s/.local/state/databake", home) : NULL;
}

void background_detach(struct background *background, const char *label)
{
	AUTO_FREE char *dir = log_dir(background->environment);

	setsid();
	file_silence(STDIN_FILENO);
	file_silence(STDOUT_FILENO);
	if (label)
		background->log = mount_log_start(dir, label);
	/* Whoever waits for the end of a pipe that we inherited would wait for the unmount. */
	for (int fd = 0; fd < INHERITED_LIMIT; fd++)
		if (background->inherited[fd])
			close(fd);
	if (chdir("/") != 0)
		perror("chdir /");
	tell_parent(background, &(struct outcome){ .ok = true, .detached = true });
}

/* These are read after the process has left its directory: credentials when they expire, CAs at a first redirect. */
static void anchor_variables(void)
{
	static const char *const names[] = { "DOCKER_CONFIG", "REGISTRY_AUTH_FILE", "SSL_CERT_FILE", "CURL_CA_BUNDLE" };

	for (size_t i = 0; i < COUNT_OF(names); i++) {
		const char *value = getenv(names[i]);
		AUTO_FREE char *path = value && *value ? file_absolute(value) : NULL;

		if (path)
			setenv(names[i], path, 1);
	}
}

/* The parent's console has no thread now, so the child opens its own, and a client that reports to it. */
static _Noreturn void run_child(struct invocation *invocation, background_task *task, int parent)
{
	struct background background = { .parent = parent };
	const struct common_options *common = &invocation->common;
	AUTO_FREE char *ca_file = common->ca_file ? file_absolute(common->ca_file) : NULL;
	struct outcome outcome = { 0 };

	for (int fd = STDERR_FILENO + 1; fd < INHERITED_LIMIT; fd++)
		background.inherited[fd] = fcntl(fd, F_GETFD) == 0;
	/* Slurm can send it to all of a job's processes, as a warning that its time is nearly up. */
	signal(SIGUSR1, SIG_IGN);
	anchor_variables();
	background.environment = environment_open((const char *const *)environ);
	invocation->store.environment = invocation->environment = background.environment;
	invocation->store.report = invocation->report = console_open(common);
	invocation->store.http = http_client_open(
		&(struct http_options){ ca_file, common->skip_tls_verify, invocation->report, invocation->environment },
		&outcome.err);
	outcome.ok = invocation->store.http && task(invocation, &background, &outcome.err);
	console_close(invocation->report);
	if (background.parent >= 0)
		tell_parent(&background, &outcome);
	else if (!outcome.ok)
		console_print_error(&outcome.err);
	mount_log_finish(background.log);
	_exit(outcome.ok ? EXIT_DONE : EXIT_FAILED);
}

/* A signal from the terminal has reached the child too, and a second one of the same kind would end it at once. */
static bool await_outcome(pid_t child, int fd, struct outcome *outcome)
{
	bool told = false;

	while (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, POLL_MILLISECONDS) < 1)
		if (cancel_requested() && !told)
			told = kill(child, CANCEL_SIGNAL) == 0;
	return read(fd, outcome, sizeof(*outcome)) == sizeof(*outcome);
}

static void on_parent_cancelled(int number)
{
	(void)number;
	cancel_scope(cancel_root());
}

void background_catch_cancel_signal(void)
{
	sigaction(CANCEL_SIGNAL, &(struct sigaction){ .sa_handler = on_parent_cancelled }, NULL);
}

bool background_run(struct invocation *invocation, background_task *task, struct error *err)
{
	struct outcome outcome;
	int ends[2];

	background_catch_cancel_signal();
	if (pipe2(ends, O_CLOEXEC) != 0)
		return error_errno(err, "make a pipe");
	console_stop_ticking(invocation->report);
	pid_t child = fork();

	if (child == 0) {
		close(ends[0]);
		run_child(invocation, task, ends[1]);
	}
	AUTO_FD int from_child = ends[0];

	if (child < 0)
		error_errno(err, "start a process");
	close(ends[1]);
	if (child < 0)
		return false;
	if (!await_outcome(child, from_child, &outcome)) {
		outcome = (struct outcome){ 0 };
		error_set(&outcome.err, "the background process was killed");
	}
	if (!outcome.detached)
		waitpid(child, NULL, 0);
	*err = outcome.err;
	return outcome.ok;
}
