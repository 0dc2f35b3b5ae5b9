/* This module builds and signs requests to MaxCompute. Any thread may call. */
#pragma once

#include "databake/cloud/sigv4.h"
#include "databake/net/http.h"

#define ODPS_PARAMETER_LIMIT 8

/* Borrows its texts. */
struct odps_request {
	const char *method;
	const char *path; /* after the endpoint's own; needs no escaping */
	/* In any order. One whose value is NULL is left out, and "" gives the bare name. */
	struct odps_parameter {
		const char *name, *value;
	} parameters[ODPS_PARAMETER_LIMIT];
	bool to_tunnel;
	bool compressed; /* the reply may be */
};

struct odps_signer {
	const struct access_key *key; /* without an id, the request goes unsigned */
	const char *region;           /* gives a V4 signature; NULL gives V2 */
	time_t now;
};

/* Fills an empty *out. It follows no redirect. */
void odps_sign(const struct odps_request *request, const char *endpoint, const struct odps_signer *signer,
	       struct http_request *out);
