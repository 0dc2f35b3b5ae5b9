/* ~/.netrc. libcurl's own reader would hand the `default` credentials to any host that a redirect names. */
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "databake/io/file.h"
#include "net.h"

#define WHITESPACE " \t\r\n"
#define NETRC_LIMIT MiB

static char *next_word(char **cursor)
{
	char *at = *cursor + strspn(*cursor, WHITESPACE), *word = at, *end = at;

	if (!*at)
		return NULL;
	if (*at == '"') {
		for (at++; *at && *at != '"'; *end++ = *at++)
			at += at[0] == '\\' && at[1];
	} else {
		end = at += strcspn(at, WHITESPACE);
	}
	*cursor = at + (*at != '\0');
	*end = '\0';
	return word;
}

/* A password may start with "#", so comments count only where a keyword is due. */
static char *next_keyword(char **cursor)
{
	while (*(*cursor += strspn(*cursor, WHITESPACE)) == '#')
		*cursor += strcspn(*cursor, "\r\n");
	return next_word(cursor);
}

static void skip_macro(char **cursor)
{
	char *at = *cursor;

	do {
		at += strcspn(at, "\n");
		at += *at != '\0';
	} while (at[strspn(at, " \t\r")] != '\n' && *at);
	*cursor = at;
}

static void set_field(char **field, const char *value)
{
	free(*field);
	*field = string_copy(value);
}

static char **field_named(struct netrc_entry *entry, const char *keyword)
{
	if (strcasecmp(keyword, "login") == 0 || strcasecmp(keyword, "user") == 0)
		return &entry->login;
	return strcasecmp(keyword, "password") == 0 ? &entry->password : NULL;
}

bool netrc_parse(struct netrc *netrc, char *text, struct error *err)
{
	/*
	 * An unknown word may be a mistyped `machine`, whose credentials must not replace that of the host before it.
	 */
	bool doubtful = false;

	for (char *word; (word = next_keyword(&text));) {
		char **field = netrc->count ? field_named(&netrc->items[netrc->count - 1], word) : NULL;
		bool is_default = strcasecmp(word, "default") == 0;

		if (is_default || strcasecmp(word, "machine") == 0) {
			if (!is_default && !(word = next_word(&text)))
				break;
			LIST_PUSH(netrc, (struct netrc_entry){ .machine = is_default ? NULL : string_copy(word) });
			doubtful = false;
		} else if (field) {
			word = next_word(&text);
			if (!doubtful || !*field)
				set_field(field, word);
		} else if (strcasecmp(word, "account") == 0) {
			next_word(&text);
		} else if (strcasecmp(word, "macdef") == 0) {
			skip_macro(&text);
		} else if (strstr(word, NO_BREAK_SPACE)) {
			error_set(err, "it has a no-break space (U+00A0)");
			return error_hint(err, "replace it with an ordinary space");
		} else {
			doubtful = true;
		}
	}
	return true;
}

void netrc_release(struct netrc *netrc)
{
	for (size_t i = 0; i < netrc->count; i++) {
		free(netrc->items[i].machine);
		free(netrc->items[i].login);
		free(netrc->items[i].password);
	}
	free(netrc->items);
	*netrc = (struct netrc){ 0 };
}

static bool read_users_file(struct http_client *client, struct error *err)
{
	const char *named = environment_get(client->options.environment, "NETRC");
	AUTO_FREE char *path = environment_expand_home(client->options.environment, named ? named : "~/.netrc");
	SCOPED(buffer) text = { 0 };

	netrc_release(&client->netrc);
	if (!path || access(path, F_OK) != 0)
		return true;
	if (file_read_text(path, &text, NETRC_LIMIT, err))
		return !text.size || netrc_parse(&client->netrc, text.data, err) || error_wrap(err, "%s", path);
	/* Another user's file, as `sudo` leaves one, must not stop a public download. */
	if (err->errnum == EACCES)
		report_warning(client->options.report, "ignoring the netrc file: %s", err->message);
	return err->errnum == EACCES;
}

bool netrc_load(struct http_client *client, struct error *err)
{
	bool loaded;

	pthread_mutex_lock(&client->lock);
	loaded = client->netrc_read = client->netrc_read || read_users_file(client, err);
	pthread_mutex_unlock(&client->lock);
	return loaded;
}

const struct netrc_entry *netrc_find(struct http_client *client, const char *host, const char *user, bool or_default)
{
	const struct netrc_entry *fallback = NULL;

	for (size_t i = 0; i < client->netrc.count; i++) {
		const struct netrc_entry *entry = &client->netrc.items[i];

		if ((!entry->login && !entry->password) || (user && (!entry->login || strcmp(entry->login, user) != 0)))
			continue;
		if (entry->machine && strcasecmp(entry->machine, host) == 0)
			return entry;
		if (!entry->machine && or_default && !fallback)
			fallback = entry;
	}
	return fallback;
}
