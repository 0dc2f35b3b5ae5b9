#include "keyring.h"

#include <pthread.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/io/child.h"
#include "databake/net/url.h"

/* GitLab and Gitee want this name beside a token; GitHub takes any. */
#define TOKEN_USER "oauth2"
#define HELPER_SECONDS 60

struct origin_credentials {
	char *url;             /* any URL at its origin */
	char *user, *password; /* NULL while none is known */
	bool searched;
};

struct keyring {
	pthread_mutex_t lock;
	const struct strings *headers;
	const struct environment *environment;
	bool anonymous;
	char *home;
	struct {
		struct origin_credentials *items;
		size_t count, capacity;
	} known;
};

static const struct {
	const char *origin, *variable;
} host_tokens[] = {
	{ "https://github.com", "GH_TOKEN" },     { "https://github.com", "GITHUB_TOKEN" },
	{ "https://gitlab.com", "GITLAB_TOKEN" }, { "https://gitee.com", "GITEE_TOKEN" },
	{ "https://huggingface.co", "HF_TOKEN" },
};

struct keyring *keyring_open(const struct strings *headers, bool anonymous, const struct environment *environment)
{
	struct keyring *keyring = NEW(struct keyring);

	pthread_mutex_init(&keyring->lock, NULL);
	keyring->headers = headers;
	keyring->environment = environment;
	keyring->anonymous = anonymous;
	return keyring;
}

void keyring_close(struct keyring *keyring)
{
	for (size_t i = 0; i < keyring->known.count; i++) {
		free(keyring->known.items[i].url);
		free(keyring->known.items[i].user);
		free(keyring->known.items[i].password);
	}
	free(keyring->known.items);
	free(keyring->home);
	pthread_mutex_destroy(&keyring->lock);
	free(keyring);
}

static bool is_first_origin(const struct keyring *keyring, const char *url)
{
	return keyring->home && url_same_origin(keyring->home, url);
}

static struct origin_credentials *credentials_for(struct keyring *keyring, const char *url)
{
	for (size_t i = 0; i < keyring->known.count; i++)
		if (url_same_origin(keyring->known.items[i].url, url))
			return &keyring->known.items[i];
	LIST_PUSH(&keyring->known, (struct origin_credentials){ .url = string_copy(url) });
	return &keyring->known.items[keyring->known.count - 1];
}

/* A token that was saved to a file or a secret often ends in a newline. */
static void set_password(struct origin_credentials *credentials, const char *user, const char *password)
{
	AUTO_FREE char *copy = string_copy(password);

	free(credentials->user);
	free(credentials->password);
	credentials->user = string_copy(user);
	credentials->password = copy ? string_copy_n(copy, strcspn(copy, "\r\n")) : NULL;
}

void keyring_add(struct keyring *keyring, const struct git_location *location)
{
	if (location->protocol != PROTOCOL_HTTP || !location->user)
		return;
	pthread_mutex_lock(&keyring->lock);
	struct origin_credentials *credentials = credentials_for(keyring, location->url);

	if (!credentials->user)
		set_password(credentials, location->user, location->password);
	pthread_mutex_unlock(&keyring->lock);
}

void keyring_set_home(struct keyring *keyring, const struct git_location *location)
{
	if (location->protocol == PROTOCOL_LOCAL)
		return;
	bool web = location->protocol == PROTOCOL_HTTP;
	const char *token = environment_get(keyring->environment, "DATABAKE_GIT_TOKEN");
	const char *user = environment_get(keyring->environment, "DATABAKE_GIT_USERNAME");

	keyring->home = web ? string_copy(location->url) : string_format("https://%s", location->host);
	keyring_add(keyring, location);
	if (!user)
		user = web && location->user ? location->user : TOKEN_USER;
	if (token && !location->password && !keyring->anonymous)
		set_password(credentials_for(keyring, keyring->home), user, token);
}

/* In the URL, it gets the password that netrc has for it, or else an empty one. */
static void name_user(struct http_request *request, const char *user)
{
	const char *host = strstr(request->url, "://") + strlen("://");
	struct buffer url = { 0 };

	buffer_add(&url, request->url, (size_t)(host - request->url));
	text_add_percent_encoded(&url, user, "");
	buffer_format(&url, "@%s", host);
	free(request->url);
	request->url = buffer_take(&url);
}

void keyring_sign(struct keyring *keyring, struct http_request *request)
{
	if (http_request_has_header(request, "Authorization"))
		return;
	if (is_first_origin(keyring, request->url)) {
		request->netrc = !keyring->anonymous;
		for (size_t i = 0; i < keyring->headers->count; i++)
			strings_add(&request->headers, keyring->headers->items[i]);
	}
	pthread_mutex_lock(&keyring->lock);
	const struct origin_credentials *credentials = credentials_for(keyring, request->url);

	if (credentials->user && !credentials->password && request->netrc && !strchr(request->url, '@'))
		name_user(request, credentials->user);
	else if (credentials->user && !http_request_has_header(request, "Authorization"))
		http_request_basic(request, credentials->user, credentials->password);
	pthread_mutex_unlock(&keyring->lock);
}

static bool find_host_token(const struct keyring *keyring, struct origin_credentials *credentials)
{
	const char *server = environment_get(keyring->environment, "CI_SERVER_URL");
	const char *job_token = environment_get(keyring->environment, "CI_JOB_TOKEN");

	for (size_t i = 0; i < COUNT_OF(host_tokens); i++) {
		const char *token = environment_get(keyring->environment, host_tokens[i].variable);

		if (token && url_same_origin(host_tokens[i].origin, credentials->url)) {
			set_password(credentials, TOKEN_USER, token);
			return true;
		}
	}
	if (!server || !job_token || !url_same_origin(server, credentials->url))
		return false;
	set_password(credentials, "gitlab-ci-token", job_token);
	return true;
}

/* Without git, or without a helper that knows the host, there simply are no credentials. */
static void ask_credential_helpers(const struct keyring *keyring, struct origin_credentials *credentials)
{
	static const char *const arguments[] = {
		"env", "GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=never", "git", "credential", "fill", NULL,
	};
	const struct child_options options = { "git", HELPER_SECONDS, .environment = keyring->environment };
	struct error ignored;
	SCOPED(buffer) question = { 0 };
	SCOPED(buffer) answer = { 0 };
	AUTO(child) *git = child_start(arguments, &options, &ignored);

	buffer_format(&question, "url=%s\n", keyring->home);
	if (credentials->user && !strpbrk(credentials->user, "\r\n"))
		buffer_format(&question, "username=%s\n", credentials->user);
	if (!git || !child_write(git, question.data, question.size, &ignored) || !child_collect(git, &answer, &ignored))
		return;

	const char *user = NULL, *password = NULL;

	for (char *cursor = answer.data, *line; cursor && (line = text_next_line(&cursor));) {
		user = user ? user : text_after(line, "username=");
		password = password ? password : text_after(line, "password=");
	}
	if (user && password)
		set_password(credentials, user, password);
}

bool keyring_search(struct keyring *keyring, const char *url)
{
	pthread_mutex_lock(&keyring->lock);
	struct origin_credentials *credentials = credentials_for(keyring, url);

	if (!keyring->anonymous && !credentials->password && !credentials->searched) {
		credentials->searched = true;
		if (!find_host_token(keyring, credentials) && is_first_origin(keyring, url))
			ask_credential_helpers(keyring, credentials);
	}
	bool found = credentials->searched && credentials->password;

	pthread_mutex_unlock(&keyring->lock);
	return found;
}

bool keyring_hint(struct keyring *keyring, const char *url, struct error *err)
{
	pthread_mutex_lock(&keyring->lock);
	bool sent = credentials_for(keyring, url)->user != NULL;

	pthread_mutex_unlock(&keyring->lock);
	if (sent)
		return error_hint(err, "check the URL, and that the token is valid and may read this repository");
	if (is_first_origin(keyring, url))
		return error_hint(err, "check the URL; for a private repository, set DATABAKE_GIT_TOKEN");
	return error_hint(err, "the source's credentials go to no other host; give this one its own with "
			       "`git config --global url.https://USER:TOKEN@HOST/.insteadOf https://HOST/`");
}
