#include "hosts_file.h"

#include <string.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/net/http.h"
#include "databake/net/url.h"
#include "databake/oci/manifest.h"
#include "toml.h"

#define FILE_LIMIT MiB
#define MIRRORS_LIMIT 32

/* Many keys take one value or an array of them. */
static const json_t *item_of(const json_t *value, size_t index)
{
	return json_is_array(value) ? json_array_get(value, index) : index == 0 ? value : NULL;
}

static char *path_of(const json_t *value, const char *dir)
{
	const char *path = json_string_value(value);

	return !path || !*path ? NULL : *path == '/' ? string_copy(path) : string_format("%s/%s", dir, path);
}

static bool parse_address(struct registry_host *host, const char *text, bool override_path, struct error *err)
{
	AUTO_FREE char *whole = string_format("%s%s", strstr(text, "://") ? "" : "https://", text);
	SCOPED(url) url = { 0 };

	if (!url_parse(&url, whole, err) || (strcmp(url.scheme, "http") != 0 && strcmp(url.scheme, "https") != 0))
		return error_set(err, "a host is not an http or https URL");
	for (char *end = strchr(url.path, '\0'); end > url.path && end[-1] == '/';)
		*--end = '\0';
	host->origin = string_format("%s://%s", url.scheme, url.authority);
	host->authority = string_copy(url.authority);
	host->path = string_format("%s%s", url.path, override_path || text_ends_with(url.path, "/v2") ? "" : "/v2");
	return true;
}

static bool parse_headers(struct registry_host *host, json_t *table, struct error *err)
{
	const char *name;
	const json_t *item;
	json_t *value;

	json_object_foreach(table, name, value)
	{
		for (size_t i = 0; (item = item_of(value, i)); i++) {
			if (!json_is_string(item))
				return error_set(err, "the header %s is not a string", name);
			AUTO_FREE char *header = string_format("%s: %s", name, json_string_value(item));

			if (!http_check_header(header, err))
				return false;
			strings_add(&host->headers, header);
		}
	}
	return true;
}

static bool parse_host(struct registry_host *host, const char *address, const json_t *table, const char *dir,
		       struct error *err)
{
	const json_t *client = item_of(json_object_get(table, "client"), 0), *item;

	for (size_t i = 0; (item = item_of(json_object_get(table, "ca"), i)); i++) {
		AUTO_FREE char *path = path_of(item, dir);

		if (path)
			strings_add(&host->ca_files, path);
	}
	/* One file may hold both. */
	host->certificate = path_of(item_of(client, 0), dir);
	if (!(host->key = path_of(item_of(client, 1), dir)))
		host->key = string_copy(host->certificate);
	host->skip_verify = json_is_true(json_object_get(table, "skip_verify"));
	return parse_headers(host, json_object_get(table, "header"), err) &&
	       (!address || !*address ||
		parse_address(host, address, json_is_true(json_object_get(table, "override_path")), err));
}

static bool can_pull(const json_t *table)
{
	const json_t *capabilities = json_object_get(table, "capabilities"), *item;

	for (size_t i = 0; (item = item_of(capabilities, i)); i++)
		if (json_is_string(item) && strcasecmp(json_string_value(item), "pull") == 0)
			return true;
	return !item_of(capabilities, 0);
}

bool registry_hosts_parse(struct registry_hosts *hosts, const char *text, const char *dir, struct error *err)
{
	AUTO_JSON json_t *root = toml_parse(text, err);
	const char *address;
	json_t *table;

	if (!root || !parse_host(&hosts->server, json_string_value(json_object_get(root, "server")), root, dir, err))
		return false;
	json_object_foreach(json_object_get(root, "host"), address, table)
	{
		if (!*address || !can_pull(table))
			continue;
		if (hosts->mirrors.count == MIRRORS_LIMIT)
			return error_set(err, "it has more than %d hosts", MIRRORS_LIMIT);
		LIST_PUSH(&hosts->mirrors, (struct registry_host){ 0 });
		if (!parse_host(&hosts->mirrors.items[hosts->mirrors.count - 1], address, table, dir, err))
			return false;
	}
	return true;
}

/* A directory for HOST:PORT may also be called HOST_PORT_. */
bool registry_hosts_read(struct registry_hosts *hosts, const char *hosts_dir, const char *registry, struct error *err)
{
	const char *colon = text_ends_with(registry, "]") ? NULL : strrchr(registry, ':');
	AUTO_FREE char *spelled =
		colon ? string_format("%.*s_%s_", (int)(colon - registry), registry, colon + 1) : NULL;
	const char *const names[] = { spelled ? spelled : registry, registry, "_default" };

	for (size_t i = 0; i < COUNT_OF(names); i++) {
		AUTO_FREE char *dir = string_format("%s/%s", hosts_dir, names[i]),
			       *path = string_format("%s/hosts.toml", dir);
		SCOPED(buffer) text = { 0 };

		if (access(dir, F_OK) != 0)
			continue;
		if (!file_read_text(path, &text, FILE_LIMIT, err))
			return err->kind == ERROR_MISSING;
		return registry_hosts_parse(hosts, buffer_text(&text), dir, err) || error_wrap(err, "%s", path);
	}
	return true;
}

static void host_release(struct registry_host *host)
{
	free(host->origin);
	free(host->authority);
	free(host->path);
	free(host->certificate);
	free(host->key);
	strings_release(&host->ca_files);
	strings_release(&host->headers);
}

void registry_hosts_release(struct registry_hosts *hosts)
{
	host_release(&hosts->server);
	for (size_t i = 0; i < hosts->mirrors.count; i++)
		host_release(&hosts->mirrors.items[i]);
	free(hosts->mirrors.items);
	*hosts = (struct registry_hosts){ 0 };
}
