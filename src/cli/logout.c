#include "cli.h"
#include "databake/oci/credentials.h"

static bool run_logout(struct invocation *invocation, struct error *err)
{
	AUTO_FREE char *host = reference_parse_host(invocation->operands.items[0], err);
	AUTO_JSON json_t *result = NULL;
	SCOPED(strings) places = { 0 };
	json_t *removed;

	if (!host)
		return false;
	if (!credentials_remove(host, &places, invocation->environment, err))
		return error_wrap(err, "logout %s", host);
	removed = json_array();
	result = json_pack("{s:s, s:o}", "registry", host, "removed_from", removed);
	for (size_t i = 0; i < places.count; i++) {
		json_array_append_new(removed, json_of_name(places.items[i]));
		report_notice(invocation->report, "removed the credentials for %s from %s", host, places.items[i]);
	}
	if (places.count == 0)
		report_notice(invocation->report, "no credentials for %s were saved", host);
	if (invocation->common.json)
		print_json(result);
	return true;
}

const struct command command_logout = {
	.name = "logout",
	.operands = "HOST",
	.summary = "Forget saved registry credentials",
	.min_operands = 1,
	.max_operands = 1,
	.run = run_logout,
};
