/* Answering a registry's challenge: with the credentials themselves, or with a token that is issued for them. */
#include <string.h>

#include "auth_file.h"
#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/net/url.h"
#include "login.h"
#include "registry.h"

#define TOKEN_REPLY_LIMIT MiB
#define TOKEN_SECONDS 60.0
/* A token that lasts seconds can run out between its issue and its use, so a new one gets a second chance. */
#define RENEWALS 3
#define SHARED_FAILURE_SECONDS 0.5

static bool same_text(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

static void forget_tokens(struct registry *registry)
{
	for (size_t i = 0; i < registry->tokens.count; i++) {
		free(registry->tokens.items[i].scope);
		free(registry->tokens.items[i].value);
	}
	registry->tokens.count = 0;
}

void auth_release(struct registry *registry)
{
	forget_tokens(registry);
	free(registry->tokens.items);
	free(registry->refresh_token);
	credentials_release(&registry->credentials);
	challenge_release(&registry->challenge);
}

/* A cloud's credentials last hours, a push longer. After a refusal they are read again, in case they are new. */
static bool read_credentials(struct registry *registry, bool *changed, struct error *err)
{
	const struct reference *name = &registry->store.reference;
	SCOPED(credentials) found = { 0 };
	struct credentials old = registry->credentials;
	unsigned version = store_credentials_version(registry->store.options.credentials);

	*changed = false;
	if (registry->credentials_given)
		return true;
	if (!credentials_find(&found, name->host, name->repository, &registry->store.options, err))
		return false;
	registry->credentials_read = true;
	registry->credentials_version = version;
	*changed = !same_text(old.user, found.user) || !same_text(old.password, found.password) ||
		   !same_text(old.identity_token, found.identity_token) ||
		   !same_text(old.registry_token, found.registry_token);
	if (*changed) {
		registry->credentials = found;
		found = old;
		free(TAKE(registry->refresh_token));
		forget_tokens(registry);
	}
	return true;
}

static bool explain(const struct registry *registry, struct error *err)
{
	const char *host = registry->store.reference.host, *origin = registry->credentials.origin;
	const char *hint = registry->vendor->repository_hint;

	if (registry->store.options.credentials || registry->credentials_given)
		return error_hint(err, "check the user name and the password or token");
	if (credentials_are_withheld(host, &registry->store.options))
		return error_hint(err,
				  "DATABAKE_PASSWORD goes to one registry, and was not sent to this one: set "
				  "DATABAKE_REGISTRY=%s if it is meant for it, or else run `databake login %s`",
				  host, host);
	if (credentials_are_empty(&registry->credentials))
		return error_hint(err, "run `databake login %s`, or set DATABAKE_USERNAME and DATABAKE_PASSWORD", host);
	return error_hint(err,
			  "check that the credentials from %s are current and may %s this repository, or run `databake "
			  "login %s`%s%s",
			  origin, registry->writing ? "push to" : "read", host, hint ? "; " : "", hint ? hint : "");
}

bool auth_explain(struct registry *registry, struct error *err)
{
	pthread_mutex_lock(&registry->session_lock);
	explain(registry, err);
	pthread_mutex_unlock(&registry->session_lock);
	return false;
}

static bool credentials_refused(const struct registry *registry, struct error *err)
{
	err->kind = ERROR_FAILED;
	error_wrap(err, credentials_are_empty(&registry->credentials) ? "the registry wants credentials"
								      : "the registry refused the credentials");
	return explain(registry, err);
}

struct token_request {
	struct registry *registry;
	const char *scope;
	bool despite_cancel;
	bool no_oauth; /* the server has no POST form */
	struct buffer form;
	double stall_seconds;
};

static void token_request_release(struct token_request *asking)
{
	buffer_release(&asking->form);
}

static void ask_by_form(struct token_request *asking, struct http_request *request)
{
	const struct registry *registry = asking->registry;
	struct buffer *form = &asking->form;

	url_add_field(form, "grant_type", "refresh_token");
	url_add_field(form, "refresh_token",
		      registry->refresh_token ? registry->refresh_token : registry->credentials.identity_token);
	url_add_field(form, "service", registry->challenge.service);
	url_add_field(form, "client_id", "databake");
	url_add_field(form, "scope", asking->scope);
	request->method = "POST";
	request->url = string_copy(registry->challenge.realm);
	request->body = form->data;
	request->body_size = form->size;
	http_request_header(request, "Content-Type", "application/x-www-form-urlencoded");
}

static void ask_by_query(struct token_request *asking, struct http_request *request)
{
	const struct credentials *credentials = &asking->registry->credentials;
	const char *realm = asking->registry->challenge.realm;
	AUTO_FREE char *scopes = string_copy(asking->scope);
	struct buffer *query = &asking->form;
	char *rest;

	url_add_field(query, "service", asking->registry->challenge.service);
	for (char *scope = strtok_r(scopes, " ", &rest); scope; scope = strtok_r(NULL, " ", &rest))
		url_add_field(query, "scope", scope);
	request->url = string_format("%s%s%s", realm,
				     !query->size         ? ""
				     : strchr(realm, '?') ? "&"
							  : "?",
				     buffer_text(query));
	if (credentials->password)
		http_request_basic(request, credentials->user, credentials->password);
	else if (credentials->identity_token)
		http_request_basic(request, "<token>", credentials->identity_token);
}

static bool prepare_token_request(void *context, struct http_request *request, struct error *err)
{
	struct token_request *asking = context;
	const struct registry *registry = asking->registry;
	SCOPED(url) realm = { 0 };

	if (!url_parse(&realm, registry->challenge.realm, err))
		return false;
	if (text_after(registry->origin, "https:") && strcmp(realm.scheme, "https") != 0)
		return error_set(
			err,
			"the registry uses TLS, but its token service at %s does not: no credentials are sent there",
			realm.authority);
	buffer_truncate(&asking->form, 0);
	if (registry->credentials.identity_token && !asking->no_oauth)
		ask_by_form(asking, request);
	else
		ask_by_query(asking, request);
	request->tls = registry->tls;
	request->despite_cancel = asking->despite_cancel;
	request->stall_seconds = asking->stall_seconds;
	request->no_proxy = url_is_loopback(realm.authority);
	return true;
}

static bool token_refused(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	struct token_request *asking = context;
	struct registry *registry = asking->registry;
	char code[1];
	AUTO_FREE char *words = refusal_words(http_text(response), code, sizeof(code));
	int status = response->status;
	bool changed = false;

	if (registry->credentials.identity_token && !asking->no_oauth && (status == 404 || status == 405))
		return asking->no_oauth = true;
	if (status == 400 || status == 401 || status == 403) {
		if (earlier < 2 && (!read_credentials(registry, &changed, err) || changed))
			return changed;
		http_status_error(response, words, err);
		return credentials_refused(registry, err);
	}
	http_status_error(response, words, err);
	if (err->kind == ERROR_MISSING)
		err->kind = ERROR_FAILED;
	return error_wrap(err, "get a token");
}

static const char *nonempty_member(const json_t *object, const char *name)
{
	const char *text = json_string_value(json_object_get(object, name));

	return text && *text ? text : NULL;
}

static bool fetch_token(const struct call *call, const char *scope, struct token *token, struct error *err)
{
	struct registry *registry = call->registry;
	SCOPED(token_request)
	asking = { registry, scope, call->request.despite_cancel, .stall_seconds = call->request.stall_seconds };
	const struct http_plan plan = { .prepare = prepare_token_request,
					.refused = token_refused,
					.context = &asking,
					/* One attempt: the call tries again, without the session's lock meanwhile. */
					.until = call->until > 0 ? clock_seconds() : 0 };
	SCOPED(buffer) body = { 0 };
	double asked = clock_seconds(), seconds;
	AUTO(http_response) *response = http_call(registry->store.options.http, &plan, &body, TOKEN_REPLY_LIMIT, err);
	AUTO_JSON json_t *reply = json_loadb(buffer_text(&body), body.size, 0, NULL);
	const char *value = nonempty_member(reply, "token"), *refresh = nonempty_member(reply, "refresh_token");

	if (!response)
		return false;
	if (!value && !(value = nonempty_member(reply, "access_token")))
		return error_set(err, "the token service at %s answered without a token", response->shown);
	if (refresh && registry->credentials.identity_token) {
		free(registry->refresh_token);
		registry->refresh_token = string_copy(refresh);
	}
	seconds = json_number_value(json_object_get(reply, "expires_in"));
	/* At half its life, so that a streamed body, which cannot be sent twice, never starts with a dying token. */
	*token = (struct token){ string_copy(scope), string_copy(value),
				 asked + (seconds > 0 ? seconds : TOKEN_SECONDS) / 2 };
	return true;
}

/* The registry's own demand goes first, since some token services read only one scope. */
static char *scope_of(const struct call *call)
{
	const struct registry *registry = call->registry;
	const char *repository = registry->store.reference.repository;
	SCOPED(buffer) scope = { 0 };

	if (call->demanded_scope)
		buffer_format(&scope, "%s ", call->demanded_scope);
	if (repository)
		buffer_format(&scope, "repository:%s:%s ", repository, registry->writing ? "pull,push" : "pull");
	if (call->scope)
		buffer_format(&scope, "%s ", call->scope);
	buffer_truncate(&scope, scope.size ? scope.size - 1 : 0);
	return buffer_take(&scope);
}

static struct token *find_token(struct registry *registry, const char *scope)
{
	for (size_t i = 0; i < registry->tokens.count; i++)
		if (strcmp(registry->tokens.items[i].scope, scope) == 0)
			return &registry->tokens.items[i];
	return NULL;
}

static const char *current_token(struct call *call, struct error *err)
{
	struct registry *registry = call->registry;
	AUTO_FREE char *scope = scope_of(call);
	struct token *token = find_token(registry, scope), fresh = { 0 };

	if (registry->credentials.registry_token)
		return registry->credentials.registry_token;
	if (token && clock_seconds() < token->renew_at)
		return token->value;
	/* Calls with a deadline share an attempt. In turn, the last would wait for a silent service once for each. */
	if (call->until > 0 && clock_seconds() < registry->token_failure_until) {
		*err = registry->token_failure;
		return NULL;
	}
	if (!fetch_token(call, scope, &fresh, err)) {
		registry->token_failure = *err;
		if (err->kind == ERROR_TRANSIENT)
			registry->token_failure_until = clock_seconds() + SHARED_FAILURE_SECONDS;
		return NULL;
	}
	if ((token = find_token(registry, scope))) {
		free(token->scope);
		free(token->value);
		*token = fresh;
	} else {
		LIST_PUSH(&registry->tokens, fresh);
	}
	return fresh.value;
}

static bool add_locked(struct call *call, struct http_request *request, struct error *err)
{
	struct registry *registry = call->registry;
	const struct credentials *credentials = &registry->credentials;
	const char *secret = NULL;
	bool stale = !registry->credentials_read ||
		     registry->credentials_version != store_credentials_version(registry->store.options.credentials);
	bool changed;

	if (registry->challenge.scheme != CHALLENGE_NONE && stale && !read_credentials(registry, &changed, err))
		return false;
	if (registry->challenge.scheme == CHALLENGE_BEARER) {
		if (!(secret = current_token(call, err)))
			return false;
		http_request_header(request, "Authorization", "Bearer %s", secret);
	} else if (registry->challenge.scheme == CHALLENGE_BASIC && (secret = credentials->password)) {
		http_request_basic(request, credentials->user, credentials->password);
	}
	free(call->credential);
	call->credential = string_copy(secret);
	return true;
}

bool auth_add(struct call *call, struct http_request *request, struct error *err)
{
	bool added;

	pthread_mutex_lock(&call->registry->session_lock);
	added = add_locked(call, request, err);
	pthread_mutex_unlock(&call->registry->session_lock);
	return added;
}

static void expire_token(struct registry *registry, const char *value)
{
	/* Another thread may have renewed it since. */
	for (size_t i = 0; i < registry->tokens.count; i++)
		if (same_text(registry->tokens.items[i].value, value))
			registry->tokens.items[i].renew_at = 0;
}

static bool is_usual_scope(const struct registry *registry, const char *scope)
{
	const char *repository = registry->store.reference.repository;
	AUTO_FREE char *prefix = string_format("repository:%s:", repository ? repository : "");
	const char *actions = text_after(scope, prefix);

	return actions && (strcmp(actions, "pull") == 0 || (registry->writing && (strcmp(actions, "pull,push") == 0 ||
										  strcmp(actions, "push,pull") == 0)));
}

static bool renew_locked(struct call *call, struct challenge *challenge, unsigned earlier, struct error *err)
{
	struct registry *registry = call->registry;
	const struct credentials *credentials = &registry->credentials;
	struct challenge old = registry->challenge;
	struct error refusal = *err;
	bool changed;

	if (challenge->scope && !is_usual_scope(registry, challenge->scope) &&
	    !same_text(challenge->scope, call->demanded_scope)) {
		free(call->demanded_scope);
		call->demanded_scope = TAKE(challenge->scope);
	} else {
		expire_token(registry, call->credential);
	}
	if (challenge->scheme != CHALLENGE_NONE) {
		registry->challenge = *challenge;
		*challenge = old;
	}
	if (registry->challenge.scheme == CHALLENGE_NONE || earlier >= RENEWALS)
		return credentials_refused(registry, err);
	/* The second refusal in a row is the time to suspect the credentials themselves. */
	if (registry->challenge.scheme == CHALLENGE_BEARER && !credentials->registry_token && earlier != 1)
		return true;
	if (!read_credentials(registry, &changed, err))
		return false;
	*err = refusal;
	if (registry->challenge.scheme == CHALLENGE_BASIC)
		changed |= !same_text(call->credential, credentials->password);
	else
		changed |= !credentials->registry_token || !same_text(call->credential, credentials->registry_token);
	return changed || credentials_refused(registry, err);
}

bool auth_renew(struct call *call, const struct http_response *response, unsigned earlier, struct error *err)
{
	AUTO_FREE char *header = http_header_list(response, "WWW-Authenticate");
	SCOPED(challenge) challenge = { 0 };
	bool again;

	challenge_parse(&challenge, header);
	pthread_mutex_lock(&call->registry->session_lock);
	again = renew_locked(call, &challenge, earlier, err);
	pthread_mutex_unlock(&call->registry->session_lock);
	return again;
}

static bool is_current(const struct registry *registry, const char *credential)
{
	for (size_t i = 0; i < registry->tokens.count; i++)
		if (same_text(registry->tokens.items[i].value, credential))
			return true;
	return same_text(registry->credentials.password, credential) ||
	       same_text(registry->credentials.registry_token, credential);
}

bool auth_was_replaced(const struct call *call)
{
	struct registry *registry = call->registry;
	struct error ignored;
	bool replaced;

	if (!call->credential)
		return false;
	pthread_mutex_lock(&registry->session_lock);
	/* Another thread may have met the same refusal first. */
	replaced = !is_current(registry, call->credential);
	if (!replaced)
		read_credentials(registry, &replaced, &ignored);
	pthread_mutex_unlock(&registry->session_lock);
	return replaced;
}

bool auth_denied(struct call *call, unsigned earlier, struct error *err)
{
	(void)err;
	return earlier == 0 && auth_was_replaced(call);
}
