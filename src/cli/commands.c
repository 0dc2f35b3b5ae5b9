/* The table of commands, and how words on the command line name one. */
#include <string.h>

#include "databake/base/text.h"
#include "frame.h"

/* One on each line, in the order of --help. */
/* clang-format off */
#define COMMANDS(X) \
	X(build) \
	X(assemble) \
	X(push) \
	X(pull) \
	X(copy) \
	X(tag) \
	X(rm) \
	X(prune) \
	X(inspect) \
	X(ls) \
	X(cat) \
	X(diff) \
	X(verify) \
	X(cache_info) \
	X(cache_prune) \
	X(list) \
	X(mount) \
	X(umount) \
	X(k8s_attach) \
	X(k8s_preload) \
	X(k8s_check) \
	X(k8s_build_job) \
	X(k8s_crd) \
	X(k8s_controller) \
	X(node_driver) \
	X(node_mounter) \
	X(node_check) \
	X(login) \
	X(logout) \
	X(completion) \
	X(manual)
/* clang-format on */

#define DECLARE(name) extern const struct command command_##name;
#define ROW(name) &command_##name,

COMMANDS(DECLARE)
const struct command *const commands[] = { COMMANDS(ROW) NULL };

const char *command_within(const struct command *command, const char *family)
{
	const char *rest = family ? text_after(command->name, family) : command->name;

	if (!family || !rest)
		return rest;
	return *rest == ' ' ? rest + 1 : NULL;
}

bool command_is_family(const char *word)
{
	for (size_t i = 0; commands[i]; i++)
		if (command_within(commands[i], word))
			return true;
	return false;
}

const struct command *command_find(const char *family, const char *word, struct error *err)
{
	for (size_t i = 0; commands[i]; i++) {
		const char *name = command_within(commands[i], family);

		if (name && strcmp(name, word) == 0)
			return commands[i];
	}
	error_of_kind(err, ERROR_USAGE, "\"%s%s%s\" is not a command", family ? family : "", family ? " " : "", word);
	suggest_command(family, word, err);
	return NULL;
}
