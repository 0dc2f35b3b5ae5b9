#include "pass.h"

bool controller_run(const struct controller_options *options, struct http_client *http, struct event_log *log,
		    struct error *err)
{
	const struct api api = { options, http };
	struct mirror *mirror = mirror_start(&api, log, err);

	if (!mirror)
		return false;
	event_say(log, REPORT_NOTICE, "started", "watching the Datasets of %s", options->server);
	for (struct family family = { 0 }; mirror_next(mirror, &family); family_release(&family))
		mirror_finish(mirror, &family, !pass_run(&api, mirror, log, &family, err));
	mirror_stop(mirror);
	return true;
}
