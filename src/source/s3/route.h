/* A route holds a bucket's endpoint and region, and makes the URLs of its objects. One thread at a time may use it. */
#pragma once

#include "databake/cloud/aws_profile.h"
#include "databake/net/url.h"
#include "databake/source/source.h"

/* Starts zeroed and owns its texts. */
struct route {
	char *bucket, *region;
	struct url endpoint;
	bool is_oss;
	bool is_given;     /* the user named the endpoint */
	bool virtual_host; /* the bucket is part of the host's name, not of the path */
};

/* Splits s3://BUCKET/KEY or oss://BUCKET/KEY. `key` points into `from`. Failures are ERROR_USAGE. */
bool route_parse(struct route *route, const char *from, const char **key, struct error *err);
/* Settles endpoint and region from the options, the environment and the profile, in that order. */
bool route_resolve(struct route *route, const struct source_options *options, const struct profiles *profiles,
		   const char *profile, struct error *err);
/* The URL of a key, or with "" of the bucket. `query` is encoded already, or NULL. The caller frees it. */
char *route_url(const struct route *route, const char *key, const char *query);

/* These follow what a refusal said, and return whether anything changed. They take NULL and nonsense. */
bool route_move_region(struct route *route, const char *region);
bool route_move_oss_endpoint(struct route *route, const char *authority);
bool route_use_virtual_host(struct route *route);

void route_release(struct route *route);
