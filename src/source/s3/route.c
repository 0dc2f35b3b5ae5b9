#include "route.h"

#include <string.h>

#include "../common/remote.h"
#include "databake/base/text.h"
#include "databake/cloud/aws_credentials.h"

#define LABEL_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define NAME_LETTERS LABEL_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_."

static bool consists_of(const char *text, const char *letters)
{
	return text && *text && strlen(text) < 256 && !text[strspn(text, letters)];
}

static bool set_endpoint(struct route *route, const char *text, struct error *err)
{
	AUTO_FREE char *base = url_base(text);
	struct url *url = &route->endpoint;

	url_release(url);
	if (url_parse(url, base, err) && (!strcmp(url->scheme, "http") || !strcmp(url->scheme, "https")) &&
	    !url->query && !url->user)
		return true;
	error_of_kind(err, ERROR_USAGE, "the endpoint is not a plain http:// or https:// URL");
	return error_hint(err, "write it as https://HOST[:PORT], with no credentials or query");
}

bool route_parse(struct route *route, const char *from, const char **key, struct error *err)
{
	const char *mark = strstr(from, "://"), *name = mark ? mark + 3 : "";
	size_t length = strcspn(name, "/");

	route->is_oss = *from == 'o' || *from == 'O';
	route->bucket = string_copy_n(name, length);
	*key = name + length + (name[length] == '/');
	if (!consists_of(route->bucket, NAME_LETTERS) || *route->bucket == '.') {
		error_of_kind(err, ERROR_USAGE, "%.*s is not followed by the name of a bucket", (int)(name - from),
			      from);
		return error_hint(err,
				  "write %s://BUCKET/PREFIX; a server goes in --endpoint, and keys in the environment",
				  route->is_oss ? "oss" : "s3");
	}
	/* Alibaba's tools also write oss://BUCKET.ENDPOINT/KEY. */
	char *dot = strchr(route->bucket, '.');

	if (!route->is_oss || !dot || !text_ends_with(dot, ".aliyuncs.com"))
		return true;
	*dot = '\0';
	return set_endpoint(route, dot + 1, err);
}

static const char *first_set(const char *const *values, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (values[i] && *values[i])
			return values[i];
	return NULL;
}
#define FIRST_SET(...) first_set((const char *[]){ __VA_ARGS__ }, COUNT_OF(((const char *[]){ __VA_ARGS__ })))

/* "cn-beijing" for oss-cn-beijing-internal.aliyuncs.com or s3.oss-cn-beijing.aliyuncs.com; else NULL. */
static char *region_of_oss_host(const char *host)
{
	const char *start = text_after(text_after(host, "s3.") ? host + 3 : host, "oss-");
	char *region = start ? string_copy_n(start, strcspn(start, ".")) : NULL;

	if (region && text_ends_with(region, "-internal"))
		region[strlen(region) - strlen("-internal")] = '\0';
	return region;
}

static bool set_usual_endpoint(struct route *route, struct error *err)
{
	AUTO_FREE char *host = route->is_oss ? string_format("oss-%s.aliyuncs.com", route->region)
					     : string_format("s3.%s.%s", route->region, aws_domain(route->region));

	return set_endpoint(route, host, err);
}

bool route_use_virtual_host(struct route *route)
{
	const char *host = route->endpoint.host;

	/* A dot in the bucket's name would not match the server's wildcard certificate. */
	if (route->virtual_host || !consists_of(route->bucket, LABEL_LETTERS) || *host == '[' ||
	    consists_of(host, "0123456789."))
		return false;
	return route->virtual_host = true;
}

bool route_resolve(struct route *route, const struct source_options *options, const struct profiles *profiles,
		   const char *profile, struct error *err)
{
	const struct environment *environment = profiles->environment;
	const char *style = profiles_get(profiles, profile, "s3.addressing_style");
	const char *endpoint =
		route->is_oss ? FIRST_SET(options->endpoint,
					  route->endpoint.host ? NULL : environment_get(environment, "OSS_ENDPOINT"),
					  options->profile ? profiles_endpoint(profiles, profile, "s3", NULL) : NULL)
			      : FIRST_SET(options->endpoint,
					  profiles_endpoint(profiles, profile, "s3", "AWS_ENDPOINT_URL_S3"));

	if (endpoint && !set_endpoint(route, endpoint, err))
		return false;
	route->is_given = route->endpoint.host;
	AUTO_FREE char *implied = route->is_given ? region_of_oss_host(route->endpoint.host) : NULL;
	const char *region = route->is_oss
				     ? FIRST_SET(options->region, implied, environment_get(environment, "OSS_REGION"),
						 environment_get(environment, "ALIBABA_CLOUD_REGION_ID"), "cn-hangzhou")
				     : FIRST_SET(options->region, implied, environment_get(environment, "AWS_REGION"),
						 environment_get(environment, "AWS_DEFAULT_REGION"),
						 profiles_get(profiles, profile, "region"), "us-east-1");

	if (!consists_of(region, NAME_LETTERS) || strchr(region, '.'))
		return error_of_kind(err, ERROR_USAGE, "\"%.*s\" is not the name of a region",
				     (int)strcspn(region, ":?#;@"), region);
	route->region = string_copy(route->is_oss && text_after(region, "oss-") ? region + 4 : region);
	if (!route->is_given && !set_usual_endpoint(route, err))
		return false;
	if (style ? !strcmp(style, "virtual") || (!route->is_given && strcmp(style, "path") != 0)
		  : !route->is_given || implied)
		route_use_virtual_host(route);
	return true;
}

char *route_url(const struct route *route, const char *key, const char *query)
{
	const struct url *endpoint = &route->endpoint;
	const char *base = strcmp(endpoint->path, "/") ? endpoint->path : "";
	struct buffer url = { 0 };

	if (route->virtual_host)
		buffer_format(&url, "%s://%s.%s%s/", endpoint->scheme, route->bucket, endpoint->authority, base);
	else
		buffer_format(&url, "%s://%s%s/%s%s", endpoint->scheme, endpoint->authority, base, route->bucket,
			      *key ? "/" : "");
	text_add_percent_encoded(&url, key, "/");
	if (query)
		buffer_format(&url, "?%s", query);
	return buffer_take(&url);
}

bool route_move_region(struct route *route, const char *region)
{
	struct error ignored;

	if (!consists_of(region, LABEL_LETTERS "_") || !strcmp(region, route->region))
		return false;
	free(route->region);
	route->region = string_copy(region);
	return route->is_given || route->is_oss || set_usual_endpoint(route, &ignored);
}

/* Signed requests will follow, so the server may only name a sibling: another first label under the same domain. */
bool route_move_oss_endpoint(struct route *route, const char *authority)
{
	const char *present = route->endpoint.authority, *domain = strchr(present, '.');
	struct error ignored;

	if (!authority || !domain || !text_after(authority, "oss-") || !text_after(present, "oss-") ||
	    strcmp(authority + strspn(authority, LABEL_LETTERS), domain) != 0 || !strcmp(authority, present))
		return false;
	AUTO_FREE char *moved = string_format("%s://%s", route->endpoint.scheme, authority);

	free(route->region);
	route->region = region_of_oss_host(authority);
	return set_endpoint(route, moved, &ignored);
}

void route_release(struct route *route)
{
	free(route->bucket);
	free(route->region);
	url_release(&route->endpoint);
	*route = (struct route){ 0 };
}
