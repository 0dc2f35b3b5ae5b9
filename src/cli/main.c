#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/net/http.h"
#include "databake/source/redact.h"
#include "frame.h"

static volatile sig_atomic_t caught_signal;

static void on_signal(int number)
{
	caught_signal = number;
	cancel_scope(cancel_root());
}

/* A file that got the number of a closed stderr would get our messages too. These stand-ins fail as closed ones do. */
static void occupy_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

/*
 * The portable tarball's launcher names the iconv modules of the C library that it brings. glibc reads GCONV_PATH once,
 * at the first iconv_open(); after that it is put back, or the host's programs that we start would load those modules.
 */
static void adopt_bundled_charsets(void)
{
	AUTO_FREE char *dir = string_copy(getenv("DATABAKE_GCONV_PATH"));
	AUTO_FREE char *before = string_copy(getenv("GCONV_PATH"));
	iconv_t converter;

	if (!dir)
		return;
	setenv("GCONV_PATH", dir, 1);
	converter = iconv_open("UTF-8", "ASCII");
	if ((intptr_t)converter != -1)
		iconv_close(converter);
	if (before)
		setenv("GCONV_PATH", before, 1);
	else
		unsetenv("GCONV_PATH");
	unsetenv("DATABAKE_GCONV_PATH");
}

static void prepare_process(void)
{
	static const int stoppers[] = { SIGINT, SIGTERM, SIGHUP };
	/* The first signal lets work be cleared up; a second ends the process at once. */
	struct sigaction stop = { .sa_handler = on_signal, .sa_flags = SA_RESETHAND }, before;
	struct rlimit files;

	occupy_closed_streams();
	adopt_bundled_charsets();
	for (size_t i = 0; i < COUNT_OF(stoppers); i++)
		if (stoppers[i] != SIGHUP || (sigaction(SIGHUP, NULL, &before) == 0 && before.sa_handler != SIG_IGN))
			sigaction(stoppers[i], &stop, NULL);
	/* Both are then ordinary errors of the write that met them. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = MAX(files.rlim_cur, MIN(files.rlim_max, 16384));
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

static bool run_command(const struct command *command, struct invocation *invocation, struct error *err)
{
	const struct common_options *common = &invocation->common;
	AUTO(http_client) *http = NULL;
	/* A mount lasts as long as it is wanted, and its age says nothing of the work that a failure would lose. */
	bool single_job = strcmp(command->name, "mount") != 0;
	bool ok;

	if (!arguments_check_count(command, invocation, err))
		return false;
	invocation->report = console_open(common);
	http = http_client_open(&(struct http_options){ common->ca_file, common->skip_tls_verify, invocation->report,
							invocation->environment, single_job },
				err);
	invocation->store = (struct store_options){ .report = invocation->report,
						    .http = http,
						    .plain_http = common->plain_http,
						    .environment = invocation->environment };
	ok = http && command->run(invocation, err);
	if (http)
		http_client_close(TAKE(http));
	console_close(invocation->report);
	return ok;
}

/* What may stand before a word of a command's name. */
static bool take_leading(char ***arguments, struct invocation *invocation, struct error *err)
{
	if (!arguments_parse_leading(arguments, invocation, err))
		return false;
	if (**arguments && strcmp(**arguments, "help") == 0) {
		invocation->common.help = true;
		++*arguments;
	}
	return true;
}

static bool dispatch(char **arguments, const struct command **command, struct invocation *invocation, struct error *err)
{
	const char *family = NULL;
	bool is_bare = !*arguments;

	if (*arguments && strcmp(*arguments, "__complete") == 0) {
		complete_words(arguments + 1);
		return true;
	}
	if (!take_leading(&arguments, invocation, err))
		return false;
	if (*arguments && command_is_family(*arguments)) {
		family = *arguments++;
		if (!take_leading(&arguments, invocation, err))
			return false;
	}
	if (*arguments) {
		*command = command_find(family, *arguments, err);
		if (!*command || !arguments_parse(*command, arguments + 1, invocation, err))
			return false;
	}
	if (invocation->common.version)
		print_line("databake %s", DATABAKE_VERSION);
	else if (invocation->common.help && *command)
		help_command(*command);
	else if (*command)
		return run_command(*command, invocation, err);
	else if (invocation->common.help || is_bare)
		help_overview(family);
	else
		return error_of_kind(err, ERROR_USAGE, "no command was given") || suggest_help(family, err);
	return true;
}

/* Any argument may be a URL that has slipped into the place of a command, a path or a flag's value. */
static void redact_arguments(char **arguments, struct error *err)
{
	for (; *arguments; arguments++) {
		const char *equals = strchr(*arguments, '=');

		error_redact(err, *arguments);
		if (**arguments == '-' && (*arguments)[1])
			error_redact(err, (*arguments)[1] == '-' && equals ? equals + 1 : *arguments + 2);
	}
}

int main(int count, char **arguments)
{
	struct invocation invocation = { 0 };
	const struct command *command = NULL;
	struct error err = { 0 };
	bool ok;

	prepare_process();

	AUTO(environment) *environment = environment_open((const char *const *)environ);

	invocation.environment = environment;
	ok = dispatch(arguments + (count > 0), &command, &invocation, &err) && print_flush(&err);
	arguments_release(command, &invocation);
	if (ok)
		return (int)invocation.exit_code;
	/* A shell that runs us in a loop stops only if it sees the signal; and `| head` is no failure worth a word. */
	if (caught_signal) {
		error_set(&err, "interrupted");
		console_print_error(&err);
		raise(caught_signal);
	}
	if (err.errnum == EPIPE) {
		signal(SIGPIPE, SIG_DFL);
		raise(SIGPIPE);
	}
	redact_arguments(arguments, &err);
	console_print_error(&err);
	if (invocation.exit_code != EXIT_DONE)
		return (int)invocation.exit_code;
	return err.kind == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILED;
}
