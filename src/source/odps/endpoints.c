#include "endpoints.h"

#include <string.h>

#include "../common/remote.h"
#include "databake/base/text.h"
#include "databake/net/url.h"

#define REGION_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

/* Only MaxCompute has hosts under these. Under aliyuncs.com, any customer can. */
static bool is_maxcompute_host(const char *host)
{
	static const char *const domains[] = { ".maxcompute.aliyun.com", ".maxcompute.aliyun-inc.com",
					       ".odps.aliyun.com", ".odps.aliyun-inc.com" };

	for (size_t i = 0; i < COUNT_OF(domains); i++)
		if (text_ends_with(host, domains[i]))
			return true;
	return false;
}

static bool parse_plain(struct url *url, const char *text)
{
	struct error ignored;

	return url_parse(url, text, &ignored) && (!strcmp(url->scheme, "http") || !strcmp(url->scheme, "https")) &&
	       !url->query && !url->user;
}

static char *format_base(const struct url *url, const char *usual_path)
{
	return string_format("%s://%s%s", url->scheme, url->authority,
			     strcmp(url->path, "/") != 0 ? url->path : usual_path);
}

static bool parse_given(struct url *url, const char *text, const char *what, struct error *err)
{
	AUTO_FREE char *base = url_base(text);

	if (parse_plain(url, base))
		return true;
	error_of_kind(err, ERROR_USAGE, "the %s is not a plain http:// or https:// URL", what);
	return error_hint(err, "write it as https://HOST[:PORT][/PATH], with no credentials or query");
}

/* "cn-beijing" for service.cn-beijing-vpc.maxcompute.aliyun-inc.com; else NULL. */
static char *region_of_host(const char *host)
{
	static const char *const networks[] = { "-vpc", "-internal", "-intranet" };
	const char *start = is_maxcompute_host(host) ? text_after(host, "service.") : NULL;
	AUTO_FREE char *region = start ? string_copy_n(start, strcspn(start, ".")) : NULL;

	for (size_t i = 0; region && i < COUNT_OF(networks); i++)
		if (text_ends_with(region, networks[i]))
			region[strlen(region) - strlen(networks[i])] = '\0';
	return region && strchr(region, '-') ? TAKE(region) : NULL;
}

static const char *given_or_variable(const char *given, const struct environment *environment, const char *variable)
{
	return given && *given ? given : environment_get(environment, variable);
}

static bool resolve_region(struct endpoints *endpoints, const char *given, const char *host,
			   const struct environment *environment, struct error *err)
{
	AUTO_FREE char *implied = host ? region_of_host(host) : NULL;
	const char *region = given_or_variable(given && *given ? given : implied, environment, "ODPS_REGION_NAME");

	region = given_or_variable(region, environment, "ALIBABA_CLOUD_REGION_ID");
	if (region && region[strspn(region, REGION_LETTERS)])
		return error_of_kind(err, ERROR_USAGE, "\"%.*s\" is not the name of a region, as cn-hangzhou is",
				     (int)strcspn(region, ":?#;@"), region);
	endpoints->region = string_copy(region);
	if (region || host)
		return true;
	error_of_kind(err, ERROR_USAGE, "nothing says where the MaxCompute project is");
	return error_hint(err, "add --region, such as cn-hangzhou, or --endpoint; or set ODPS_ENDPOINT");
}

bool endpoints_resolve(struct endpoints *endpoints, const struct source_options *options,
		       const struct environment *environment, struct error *err)
{
	const char *api = given_or_variable(options->endpoint, environment, "ODPS_ENDPOINT");
	const char *tunnel = given_or_variable(options->tunnel_endpoint, environment, "ODPS_TUNNEL_ENDPOINT");
	SCOPED(url) api_url = { 0 }, tunnel_url = { 0 };

	if ((api && !parse_given(&api_url, api, "endpoint", err)) ||
	    (tunnel && !parse_given(&tunnel_url, tunnel, "tunnel endpoint", err)) ||
	    !resolve_region(endpoints, options->region, api_url.host, environment, err))
		return false;
	endpoints->api = api ? format_base(&api_url, is_maxcompute_host(api_url.host) ? "/api" : "")
			     : string_format("https://service.%s.maxcompute.aliyun.com/api", endpoints->region);
	endpoints->tunnel = tunnel ? format_base(&tunnel_url, "") : NULL;
	return true;
}

bool endpoints_accept_tunnel(struct endpoints *endpoints, const char *answer, struct error *err)
{
	AUTO_FREE char *copy = string_copy(answer), *text = NULL;
	const char *named = text_trim(copy);
	SCOPED(url) api = { 0 }, tunnel = { 0 };

	if (!url_parse(&api, endpoints->api, err))
		return false;
	text = strstr(named, "://") ? string_copy(named) : string_format("%s://%s", api.scheme, named);
	if (!*named || !parse_plain(&tunnel, text) || strcmp(tunnel.path, "/") != 0) {
		error_set(err, "the service's answer for its tunnel is not a host");
		return error_hint(err, "check --endpoint, or give --tunnel-endpoint");
	}
	if (!strcmp(api.scheme, "https") && strcmp(tunnel.scheme, "https") != 0)
		error_set(err, "the service names a tunnel without TLS, http://%s", tunnel.authority);
	else if (strcmp(api.host, tunnel.host) != 0 &&
		 !(is_maxcompute_host(api.host) && is_maxcompute_host(tunnel.host)))
		error_set(err, "the service names a tunnel on a foreign host, %s", tunnel.authority);
	else
		endpoints->tunnel = format_base(&tunnel, "");
	return endpoints->tunnel ||
	       error_hint(err, "nothing was sent there; if you trust it, add --tunnel-endpoint %s://%s", tunnel.scheme,
			  tunnel.authority);
}

void endpoints_release(struct endpoints *endpoints)
{
	free(endpoints->api);
	free(endpoints->tunnel);
	free(endpoints->region);
	*endpoints = (struct endpoints){ 0 };
}
