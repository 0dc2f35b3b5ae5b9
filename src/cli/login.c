#include "databake/oci/credentials.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "cli.h"
#include "databake/base/cancel.h"
#include "databake/base/text.h"

#define SECRET_LIMIT (64 * KiB)

struct login_options {
	char *username;
	bool password_stdin;
};

static const struct option login_option_table[] = {
	{ .name = "username",
	  .letter = 'u',
	  .type = OPTION_TEXT,
	  .offset = offsetof(struct login_options, username),
	  .value_name = "USER",
	  .help = "The user; \"<token>\" makes the password an identity token" },
	{ .name = "password-stdin",
	  .type = OPTION_SWITCH,
	  .offset = offsetof(struct login_options, password_stdin),
	  .help = "Read the password or token from stdin (at most 64 KiB)" },
	{ 0 },
};

static bool read_stdin(struct buffer *secret, bool one_line, struct error *err)
{
	while (cancel_check(err)) {
		char piece[1024];
		ssize_t got;

		if (poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 100) <= 0)
			continue;
		if ((got = read(STDIN_FILENO, piece, sizeof(piece))) < 0 && errno != EINTR)
			return error_errno(err, "read the password");
		buffer_add(secret, piece, (size_t)MAX(got, 0));
		if (secret->size > SECRET_LIMIT)
			return error_of_kind(err, ERROR_USAGE, "the password is longer than 64 KiB");
		if (got == 0 || (one_line && strchr(buffer_text(secret), '\n')))
			return true;
	}
	return false;
}

static bool ask_on_terminal(struct buffer *secret, struct error *err)
{
	struct termios before, hidden;
	bool done;

	if (tcgetattr(STDIN_FILENO, &before) != 0) {
		error_of_kind(err, ERROR_USAGE, "no password was given, and there is no terminal to ask on");
		return error_hint(err, "pipe it in with --password-stdin");
	}
	hidden = before;
	hidden.c_lflag &= ~(tcflag_t)ECHO;
	tcsetattr(STDIN_FILENO, TCSANOW, &hidden);
	fputs("Password: ", stderr);
	done = read_stdin(secret, true, err);
	tcsetattr(STDIN_FILENO, TCSANOW, &before);
	fputc('\n', stderr);
	return done;
}

/* Only the last line end goes: a cloud's key file is a password of many lines. */
static bool read_secret(const struct invocation *invocation, const char *host, struct buffer *secret, struct error *err)
{
	const struct login_options *options = invocation->options;
	const char *variable = credentials_are_withheld(host, &invocation->store)
				       ? NULL
				       : environment_get(invocation->environment, "DATABAKE_PASSWORD");

	if (!options->password_stdin && variable)
		buffer_add_string(secret, variable);
	else if (!(options->password_stdin ? read_stdin(secret, false, err) : ask_on_terminal(secret, err)))
		return false;
	if (!text_decode_file(secret, err))
		return error_wrap(err, "the password");
	while (secret->size && strchr("\r\n", secret->data[secret->size - 1]))
		buffer_truncate(secret, secret->size - 1);
	return secret->size || error_of_kind(err, ERROR_USAGE, "the password is empty");
}

static bool run_login(struct invocation *invocation, struct error *err)
{
	const struct login_options *options = invocation->options;
	const char *user =
		options->username ? options->username : environment_get(invocation->environment, "DATABAKE_USERNAME");
	AUTO_FREE char *host = reference_parse_host(invocation->operands.items[0], err);
	AUTO_FREE char *place = NULL;
	SCOPED(buffer) secret = { 0 };
	SCOPED(credentials) credentials = { 0 };
	bool needed;

	if (!host)
		return false;
	if (!user || !*user || strchr(user, ':')) {
		error_of_kind(err, ERROR_USAGE,
			      user && *user ? "a user name cannot hold a \":\"" : "no user was given");
		return error_hint(err, "run `databake login %s -u USER --password-stdin`", host);
	}
	if (!read_secret(invocation, host, &secret, err))
		return false;
	credentials_set(&credentials, user, secret.data);
	if (!credentials_check(&credentials, host, &invocation->store, &needed, err)) {
		/* Windows' `echo PASSWORD | ...` adds one. */
		if (strchr(" \t", secret.data[0]) || strchr(" \t", secret.data[secret.size - 1]))
			report_warning(invocation->report, "the password starts or ends with a space");
		return error_wrap(err, "login %s", host);
	}
	if (!(place = credentials_save(&credentials, host, invocation->environment, err)))
		return error_wrap(err, "login %s", host);
	if (!needed)
		report_notice(invocation->report, "%s did not ask for credentials, so these are unchecked", host);
	if (invocation->common.json) {
		AUTO_JSON json_t *result =
			json_pack("{s:s, s:o, s:o, s:b}", "registry", host, "username", json_of_name(user), "saved_in",
				  json_of_name(place), "checked", needed);

		print_json(result);
	} else {
		report_notice(invocation->report, "logged in to %s; the credentials are saved in %s", host, place);
	}
	return true;
}

const struct command command_login = {
	.name = "login",
	.operands = "HOST",
	.summary = "Check registry credentials and save them",
	.details =
		"The credentials go where Docker keeps its own: in ~/.docker/config.json, or in the credential helper\n"
		"that the file names.\n"
		"\n"
		"  echo \"$TOKEN\" | databake login ghcr.io -u USER --password-stdin",
	.min_operands = 1,
	.max_operands = 1,
	.groups = { { "Options", login_option_table } },
	.options_size = sizeof(struct login_options),
	.run = run_login,
};
