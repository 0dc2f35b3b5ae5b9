/* The endpoints are the URLs of MaxCompute's two services, the API and the tunnel. Nothing here connects to them. */
#pragma once

#include "databake/source/source.h"

/* Starts zeroed and owns its texts. The URLs have no final slash. */
struct endpoints {
	char *api;
	char *tunnel; /* NULL until the service has named it, unless the user did */
	char *region; /* NULL when nothing tells */
};
/* From the options and the environment. Failures are ERROR_USAGE. */
bool endpoints_resolve(struct endpoints *endpoints, const struct source_options *options,
		       const struct environment *environment, struct error *err);
/* Takes the service's answer for the tunnel, if signed requests and tokens may be sent there. */
bool endpoints_accept_tunnel(struct endpoints *endpoints, const char *answer, struct error *err);
void endpoints_release(struct endpoints *endpoints);
