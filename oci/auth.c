/* Answering a registry's challenge: with the credentials themselves, or with a token that is issued for them. */
#include <sched.h>
#include <string.h>

#include "auth_file.h"
#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/net/url.h"
#include "registry.h"

#define TOKEN_REPLY_LIMIT MiB
#define TOKEN_SECONDS 60.0
/* A token that lasts seconds can run out between its issue and its use, so a new one gets a second chance. */
#define RENEWALS 3
/* As many as struct http_plan allows in a row. */
#define REFUSALS 5
#define SHARED_FAILURE_SECONDS 0.5
/* A token that is this close to its renewal may be due by the time that it is added. */
#define KNOWN_TOKEN_SECONDS 0.1
#define LOCK_SECONDS 0.001

void auth_forget_tokens(struct registry *registry)
{
	for (size_t i = 0; i < registry->tokens.count; i++) {
		free(registry->tokens.items[i].scope);
		free(registry->tokens.items[i].value);
	}
	registry->tokens.count = 0;
}

void auth_release(struct registry *registry)
{
	auth_forget_tokens(registry);
	free(registry->tokens.items);
	free(registry->refresh_token);
	credentials_release(&registry->credentials);
	challenge_release(&registry->challenge);
}

bool auth_explain(struct registry *registry, struct error *err)
{
	pthread_mutex_lock(&registry->session_lock);
	login_explain(registry, err);
	pthread_mutex_unlock(&registry->session_lock);
	return false;
}

static bool credentials_refused(const struct registry *registry, struct error *err)
{
	err->kind = ERROR_FAILED;
	error_wrap(err, credentials_are_empty(&registry->credentials) ? "the registry wants credentials"
								      : "the registry refused the credentials");
	login_explain(registry, err);
	return login_await_renewal(registry, err);
}

struct token_request {
	struct registry *registry;
	const char *scope;
	bool despite_cancel;
	bool no_oauth; /* the server has no POST form */
	struct buffer form;
	double stall_seconds;
	struct login_attempt login;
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
	asking->login.number = registry->login.number;
	buffer_truncate(&asking->form, 0);
	if (registry->credentials.identity_token && !asking->no_oauth)
		ask_by_form(asking, request);
	else
		ask_by_query(asking, request);
	request->tls = registry->tls;
	request->despite_cancel = asking->despite_cancel;
	request->stall_seconds = asking->stall_seconds;
	request->min_progress = MIN_PROGRESS;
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
	bool replaced;

	if (registry->credentials.identity_token && !asking->no_oauth && (status == 404 || status == 405))
		return asking->no_oauth = true;
	if (status == 400 || status == 401 || status == 403 || status == 431) {
		if (earlier < REFUSALS && (!login_replace(registry, &asking->login, &replaced, err) || replaced))
			return replaced;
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
	call->login.fresh_token = true;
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

	call->login.fresh_token = false;
	if (registry->challenge.scheme != CHALLENGE_NONE && !login_refresh(registry, err))
		return false;
	if (registry->challenge.scheme == CHALLENGE_BEARER) {
		if (!(secret = current_token(call, err)))
			return false;
		http_request_header(request, "Authorization", "Bearer %s", secret);
	} else if (registry->challenge.scheme == CHALLENGE_BASIC && (secret = credentials->password)) {
		http_request_basic(request, credentials->user, credentials->password);
	}
	call->login.number = registry->login.number;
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

static bool needs_no_request(struct call *call)
{
	struct registry *registry = call->registry;
	AUTO_FREE char *scope = scope_of(call);
	const struct token *token = find_token(registry, scope);

	if (registry->challenge.scheme == CHALLENGE_NONE)
		return true;
	if (!login_is_current(registry))
		return false;
	return registry->challenge.scheme == CHALLENGE_BASIC || registry->credentials.registry_token ||
	       (token && clock_seconds() + KNOWN_TOKEN_SECONDS < token->renew_at);
}

/* Other threads hold the lock for a moment with each of their requests, but for long while they get a token. */
static bool lock_soon(pthread_mutex_t *lock)
{
	double until = clock_seconds() + LOCK_SECONDS;

	while (pthread_mutex_trylock(lock) != 0) {
		if (clock_seconds() > until)
			return false;
		sched_yield();
	}
	return true;
}

bool auth_add_known(struct registry *registry, struct http_request *request)
{
	SCOPED(call) call = { .registry = registry };
	struct error ignored;
	bool added;

	if (!lock_soon(&registry->session_lock))
		return false;
	added = needs_no_request(&call) && add_locked(&call, request, &ignored);
	pthread_mutex_unlock(&registry->session_lock);
	return added;
}

static void expire_token(struct registry *registry, const char *value)
{
	/* Another thread may have renewed it since. */
	for (size_t i = 0; i < registry->tokens.count; i++)
		if (auth_same_text(registry->tokens.items[i].value, value))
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

/* Leaves *err, which describes the refusal, alone unless it fails. */
static bool replace_login(struct call *call, bool *replaced, struct error *err)
{
	struct error failure;

	if (login_replace(call->registry, &call->login, replaced, &failure))
		return true;
	*err = failure;
	return false;
}

static void count_refusal(struct call *call, unsigned earlier)
{
	if (earlier == 0) {
		call->login.changes = 0;
		call->login.exhausted = false;
	}
}

static bool renew_locked(struct call *call, struct challenge *challenge, unsigned earlier, struct error *err)
{
	struct registry *registry = call->registry;
	struct challenge old = registry->challenge;
	bool new_scope = challenge->scope && !is_usual_scope(registry, challenge->scope) &&
			 !auth_same_text(challenge->scope, call->demanded_scope);
	bool replaced = false;

	if (new_scope) {
		free(call->demanded_scope);
		call->demanded_scope = TAKE(challenge->scope);
	} else {
		expire_token(registry, call->credential);
	}
	if (challenge->scheme != CHALLENGE_NONE) {
		registry->challenge = *challenge;
		*challenge = old;
	}
	if (registry->challenge.scheme == CHALLENGE_NONE)
		return credentials_refused(registry, err);
	/* The registry had not asked for a login before. */
	if (!registry->credentials_read && !registry->credentials_given && earlier == 0)
		return true;

	bool has_tokens = registry->challenge.scheme == CHALLENGE_BEARER && !registry->credentials.registry_token;
	/* An old token may only have run out. The refusal of a new one is the time to suspect the credentials. */
	bool suspect = !has_tokens || (!new_scope && (call->login.fresh_token || earlier > 0));

	if (suspect && !replace_login(call, &replaced, err))
		return false;
	if (registry->challenge.scheme == CHALLENGE_BASIC)
		replaced |= earlier == 0 && !auth_same_text(call->credential, registry->credentials.password);
	return (replaced && earlier < REFUSALS) || (has_tokens && earlier < RENEWALS) ||
	       credentials_refused(registry, err);
}

bool auth_renew(struct call *call, const struct http_response *response, unsigned earlier, struct error *err)
{
	AUTO_FREE char *header = http_header_list(response, "WWW-Authenticate");
	SCOPED(challenge) challenge = { 0 };
	bool again;

	challenge_parse(&challenge, header);
	pthread_mutex_lock(&call->registry->session_lock);
	count_refusal(call, earlier);
	again = renew_locked(call, &challenge, earlier, err);
	pthread_mutex_unlock(&call->registry->session_lock);
	return again;
}

bool auth_denied(struct call *call, unsigned earlier, struct error *err)
{
	struct registry *registry = call->registry;
	struct error ignored;
	bool replaced = false;

	pthread_mutex_lock(&registry->session_lock);
	count_refusal(call, earlier);
	if (registry->challenge.scheme != CHALLENGE_NONE && earlier < REFUSALS)
		login_replace(registry, &call->login, &replaced, &ignored);
	if (!replaced)
		login_await_renewal(registry, err);
	pthread_mutex_unlock(&registry->session_lock);
	return replaced;
}
