#include "url.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/tree/path.h"

#define PORT_LIMIT 65535

static bool parse_number(const char *name, const char *text, uint64_t min, uint64_t max, uint64_t *value,
			 struct error *err)
{
	if (!text || !text_to_u64(text, value) || *value < min || *value > max)
		return error_set(err, "%s must be a number from %llu to %llu", name, (unsigned long long)min,
				 (unsigned long long)max);
	return true;
}

/* Only a word before "=" is shown: anything else may be a pasted secret. */
static bool refuse_option(const char *name, const char *value, struct error *err)
{
	bool is_word = value && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz")];

	return error_set(err, "%s%s is not version, uid, gid, nfsport or mountport",
			 is_word ? "the option " : "an option", is_word ? name : "");
}

static bool parse_query(struct share_url *url, char *query, struct error *err)
{
	for (char *value; (value = strsep(&query, "&"));) {
		const char *name = strsep(&value, "=");
		bool ok = true;

		if (strcmp(name, "version") == 0 || strcmp(name, "vers") == 0)
			ok = parse_number(name, value, 3, 4, &url->version, err);
		else if (strcmp(name, "nfsport") == 0)
			ok = parse_number(name, value, 1, PORT_LIMIT, &url->port, err);
		else if (strcmp(name, "mountport") == 0)
			ok = parse_number(name, value, 1, PORT_LIMIT, &url->mount_port, err);
		else if (strcmp(name, "uid") == 0)
			ok = parse_number(name, value, 0, UINT32_MAX, &url->uid, err);
		else if (strcmp(name, "gid") == 0)
			ok = parse_number(name, value, 0, UINT32_MAX, &url->gid, err);
		else if (*name)
			ok = refuse_option(name, value, err);
		if (!ok)
			return false;
	}
	return true;
}

static bool parse_authority(struct share_url *url, char *authority, struct error *err)
{
	char *bracket = *authority == '[' ? strchr(authority, ']') : NULL;
	char *port = bracket ? bracket + 1 : authority;

	if (strchr(authority, '@'))
		return error_set(err, "NFS takes no credentials: choose the user with ?uid=N&gid=N");
	strsep(&port, ":");
	url->host = bracket ? string_copy_n(authority + 1, bracket - authority - 1) : string_copy(authority);
	if (!*url->host)
		return error_set(err, "the URL names no server");
	/* mount(8) spells it HOST:/PATH, so the colon may stand alone. */
	return !port || !*port || parse_number("the port", port, 1, PORT_LIMIT, &url->port, err);
}

static bool parse(struct share_url *url, const char *text, struct error *err)
{
	if (strncasecmp(text, "nfs://", strlen("nfs://")) != 0)
		return error_set(err, "the URL does not start with nfs://");

	AUTO_FREE char *copy = string_copy(text + strlen("nfs://"));
	char *query = copy, *path = strsep(&query, "?"), *authority = strsep(&path, "/");

	url->path = string_copy(path ? path : "");
	if (!text_percent_decode(url->path))
		return error_set(err, "the path holds a bad escape: write a percent sign as %%25");
	return parse_authority(url, authority, err) && parse_query(url, query, err) && path_clean(url->path, err);
}

bool share_url_parse(struct share_url *url, const char *text, struct error *err)
{
	url->version = url->port = url->mount_port = url->uid = url->gid = NFS_UNSET;
	if (parse(url, text, err))
		return true;
	err->kind = ERROR_USAGE;
	return error_hint(err,
			  "write it as nfs://HOST/EXPORT/DIR, or with options as nfs://HOST/EXPORT?version=4&uid=1000");
}

void share_url_release(struct share_url *url)
{
	free(TAKE(url->host));
	free(TAKE(url->path));
}
