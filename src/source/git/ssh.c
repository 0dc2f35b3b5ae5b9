#include "ssh.h"

#include <stdlib.h>
#include <string.h>

#define SSH_FAILED 255
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/@+"

static void explain(int status, struct error *err)
{
	if (status != SSH_FAILED)
		return;
	if (strstr(err->message, "Host key verification failed"))
		error_hint(err,
			   "check the host's key and put it in ~/.ssh/known_hosts, as connecting once with ssh does");
	else if (strstr(err->message, "Permission denied"))
		error_hint(err, "load a key with ssh-add, or name one: GIT_SSH_COMMAND='ssh -i KEY'");
	else if (strstr(err->message, "Connection reset") || strstr(err->message, "closed by") ||
		 strstr(err->message, "Broken pipe"))
		err->kind = ERROR_TRANSIENT;
}

static char *remote_command(const char *program, const char *path, const char *argument)
{
	SCOPED(buffer) command = { 0 };

	/* Servers are written for the real clients: git always quotes the path, and git-lfs never does. */
	if (argument && !path[strspn(path, PLAIN_CHARACTERS)])
		return string_format("%s %s %s", program, path, argument);
	buffer_format(&command, "%s '", program);
	for (; *path; path++) {
		if (*path == '\'' || *path == '!')
			buffer_format(&command, "'\\%c'", *path);
		else
			buffer_add_char(&command, *path);
	}
	buffer_format(&command, "'%s%s", argument ? " " : "", argument ? argument : "");
	return buffer_take(&command);
}

struct child *ssh_start(const struct git_session *session, const struct git_location *location, const char *program,
			const char *argument, struct error *err)
{
	const struct environment *environment = session->context->environment;
	const struct child_options options = { "ssh", http_client_stall_seconds(session->context->http),
					       .explain = explain, .environment = environment };
	const char *custom = environment_get(environment, "GIT_SSH_COMMAND");
	const char *plain = environment_get(environment, "GIT_SSH");

	if (!custom)
		custom = git_settings_get(&session->settings, "core.sshcommand");

	AUTO_FREE char *script = custom ? string_format("%s \"$@\"", custom) : NULL;
	AUTO_FREE char *command = remote_command(program, location->path, argument);
	AUTO_FREE char *host =
		location->user ? string_format("%s@%s", location->user, location->host) : string_copy(location->host);
	const char *arguments[10] = { "/bin/sh", "-c", script };
	size_t count = script ? 3 : 0;

	arguments[count++] = !script && plain ? plain : "ssh";
	if (location->port) {
		arguments[count++] = "-p";
		arguments[count++] = location->port;
	}
	arguments[count++] = host;
	arguments[count++] = command;
	arguments[count] = NULL;

	struct child *child = child_start(arguments, &options, err);

	if (!child)
		error_hint(err, "install OpenSSH's client, or use the repository's https URL");
	return child;
}
