/* Opens a volume's repository with the logins that came with it, and with no others. */
#include <string.h>

#include "databake/base/text.h"
#include "databake/oci/credentials.h"
#include "mounter.h"

/* A prefix ends where a part of the name does, so that team/a does not take in team/ab. */
static bool domain_has(const char *prefixes, const char *repository)
{
	for (size_t length; *prefixes; prefixes += length + (prefixes[length] == ',')) {
		length = strcspn(prefixes, ",");
		if (length && strncmp(repository, prefixes, length) == 0 &&
		    (prefixes[length - 1] == '/' || repository[length] == '/' || !repository[length]))
			return true;
	}
	return false;
}

/* No repository's name holds a space. */
static char *domain_of(const struct strings *domains, const struct reference *reference)
{
	AUTO_FREE char *repository = reference_format(reference, NULL, NULL);

	for (size_t i = 0; i < domains->count; i++)
		if (domain_has(domains->items[i], repository))
			return string_format("domain %s", domains->items[i]);
	return TAKE(repository);
}

static bool is_plain(const struct strings *hosts, const char *host)
{
	for (size_t i = 0; i < hosts->count; i++)
		if (strcasecmp(hosts->items[i], host) == 0)
			return true;
	return false;
}

/* The pull secrets come first, those of the oldest volumes foremost, and then the node's own logins. */
bool remote_set_logins(struct remote *remote, json_t *logins, struct error *err)
{
	static const char *const kinds[] = { "secret", "node" };
	AUTO(store_credentials) *trial = store_credentials_open();
	SCOPED(strings) texts = { 0 };
	bool all_valid = true;
	const char *volume;
	json_t *login;

	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		json_object_foreach(logins, volume, login)
		{
			const char *text = text_field(login, kinds[i]);

			if (!*text || strings_contain(&texts, text))
				continue;
			if (store_credentials_set_configs(trial, &text, 1, err))
				strings_add(&texts, text);
			else
				all_valid = false;
		}
	}
	return store_credentials_set_configs(remote->credentials, (const char *const *)texts.items, texts.count, err) &&
	       all_valid;
}

bool remote_open(struct remote *remote, const struct mounter *mounter, const json_t *body, struct error *err)
{
	const struct mounter_options *options = mounter->options;
	const char *name = text_field(body, "reference");
	bool is_mount = field_is(body, "type", "mount");

	event_log_derive(&remote->log, mounter->process->log, json_pack("{s:s}", "image", name));
	remote->credentials = store_credentials_open();
	if (!reference_parse(&remote->reference, name, err))
		return false;
	if (remote->reference.layout)
		return error_of_kind(err, ERROR_USAGE, "a volume cannot be a layout");
	/* A mount is shared, so one volume's bad secret must not lock out those that need none. */
	if (is_mount)
		store_credentials_end_anonymously(remote->credentials);
	if (!remote_set_logins(remote, json_object_get(body, "logins"), err) && !is_mount)
		return false;
	remote->domain = domain_of(&options->trust_domains, &remote->reference);
	remote->store = store_open(
		&remote->reference,
		&(struct store_options){ .report = &remote->log.report,
					 .http = mounter->http,
					 .plain_http = is_plain(&options->plain_http_hosts, remote->reference.host),
					 .credentials = remote->credentials,
					 .hosts_dir = options->hosts_dir },
		err);
	if (remote->store && is_mount)
		credentials_expect_renewal(remote->store);
	return remote->store != NULL;
}

void remote_release(struct remote *remote)
{
	store_close(remote->store);
	if (remote->credentials)
		store_credentials_close(remote->credentials);
	event_log_release(&remote->log);
	reference_release(&remote->reference);
	free(remote->domain);
}
