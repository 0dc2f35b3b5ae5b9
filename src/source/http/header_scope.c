#include "databake/source/header_scope.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "../common/names.h"
#include "../common/remote.h"
#include "../kinds.h"
#include "databake/base/text.h"
#include "databake/net/url.h"
#include "link_list.h"

#define NAMED_IN_ERROR 4

/* The servers that the headers could go to, as far as an error needs them. */
struct servers {
	const char *chosen; /* by header_host, or NULL */
	bool has_chosen;
	struct strings names;
};

static void servers_release(struct servers *servers)
{
	strings_release(&servers->names);
}

static void add_server(struct servers *servers, const char *url)
{
	AUTO_FREE char *name = remote_server_of(url);

	servers->has_chosen |= servers->chosen && remote_is_header_host(servers->chosen, url);
	if (servers->names.count <= NAMED_IN_ERROR && !strings_contain(&servers->names, name))
		LIST_PUSH(&servers->names, TAKE(name));
}

static const char *first_credential(const struct strings *headers)
{
	for (size_t i = 0; i < headers->count; i++)
		if (remote_is_credential(headers->items[i]))
			return headers->items[i];
	return NULL;
}

static bool check_servers(const struct servers *servers, const char *credential, struct error *err)
{
	SCOPED(buffer) names = { 0 };

	if (!servers->names.count || (servers->chosen ? servers->has_chosen : servers->names.count == 1))
		return true;
	for (size_t i = 0; i < servers->names.count; i++)
		buffer_format(&names, "%s%s", i ? ", " : "", i < NAMED_IN_ERROR ? servers->names.items[i] : "and more");
	if (servers->chosen)
		error_of_kind(err, ERROR_USAGE, "--header-host names none of the sources' servers: %s", names.data);
	else
		error_of_kind(err, ERROR_USAGE,
			      "which server is --header %.*s for? It may hold a credential, and the sources are on %s",
			      (int)strcspn(credential, ":"), credential, names.data);
	return error_hint(err, "name one, as in --header-host %s; a recipe can give each source its own `header`",
			  servers->names.items[0]);
}

static void add_links(struct servers *servers, const struct links *links)
{
	for (size_t i = 0; i < links->count; i++)
		add_server(servers, links->items[i].url);
}

bool link_list_check_headers(const struct links *links, const struct source_options *options, struct error *err)
{
	const char *credential = first_credential(&options->headers);
	SCOPED(servers) servers = { 0 };

	if (!credential || options->header_host)
		return true;
	add_links(&servers, links);
	return check_servers(&servers, credential, err);
}

/* A list that is faulty or missing is left for its source to report. */
static void add_list(struct servers *servers, const struct source_options *source)
{
	AUTO_FREE char *path = source_local_path(source, source->from + strlen("urls:"));
	SCOPED(links) links = { 0 };
	struct error ignored;
	struct stat status;

	/* A pipe can be read only once, so it may name any server. */
	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
		LIST_PUSH(&servers->names, string_format("the hosts in %s", path));
		servers->has_chosen = true;
	} else if (link_list_load(path, &links, &ignored)) {
		add_links(servers, &links);
	}
}

static void drop_credentials(struct strings *headers)
{
	size_t kept = 0;

	for (size_t i = 0; i < headers->count; i++) {
		if (remote_is_credential(headers->items[i]))
			free(headers->items[i]);
		else
			headers->items[kept++] = headers->items[i];
	}
	headers->count = kept;
}

/* Braces in a host make several servers of one URL. */
static void add_source(struct servers *servers, struct source_options *source, const struct environment *environment)
{
	AUTO_FREE char *url = source_header_url(source, environment);
	SCOPED(strings) urls = { 0 };
	bool keeps = !source->header_host;
	struct error ignored;

	if (!strncasecmp(source->from, "urls:", 5))
		add_list(servers, source);
	if (!url || !braces_expand(url, &urls, &ignored))
		return;
	for (size_t i = 0; i < urls.count; i++) {
		add_server(servers, urls.items[i]);
		keeps = keeps || remote_is_header_host(source->header_host, urls.items[i]);
	}
	if (!keeps)
		drop_credentials(&source->headers);
}

bool header_scope_apply(struct source_options *sources, size_t count, const struct environment *environment,
			struct error *err)
{
	AUTO_FREE char *credential = string_copy(first_credential(&sources->headers));
	SCOPED(servers) servers = { .chosen = sources->header_host };

	if (!credential)
		return true;
	for (size_t i = 0; i < count; i++) {
		/* Items of a recipe may each name a host, which would send one credential to several. */
		if (!sources[i].header_host != !servers.chosen ||
		    (servers.chosen && strcmp(sources[i].header_host, servers.chosen) != 0))
			return error_of_kind(err, ERROR_USAGE,
					     "--header applies to every source, so give --header-host too");
		if (!remote_check_options(&sources[i], err))
			return false;
		add_source(&servers, &sources[i], environment);
	}
	return check_servers(&servers, credential, err);
}
