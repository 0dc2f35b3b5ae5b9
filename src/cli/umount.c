#include "cli.h"
#include "databake/mount/mount.h"

static bool run_umount(struct invocation *invocation, struct error *err)
{
	const char *dir = invocation->operands.items[0];
	AUTO_JSON json_t *result = json_pack("{s:o}", "folder", json_of_name(dir));

	if (!mount_remove(dir, invocation->environment, invocation->report, err))
		return false;
	if (invocation->common.json)
		print_json(result);
	return true;
}

const struct command command_umount = {
	.name = "umount",
	.operands = "DIR",
	.summary = "Take a mounted image away",
	.details =
		"Its process or loop devices go with it, and so does DIR if `databake mount` made it. The cache stays.",
	.min_operands = 1,
	.max_operands = 1,
	.run = run_umount,
};
