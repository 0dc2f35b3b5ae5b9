/* Requests, and the redirects that they follow. libcurl would carry custom headers to any host, so we follow them. */
#include <openssl/evp.h>
#include <string.h>
#include <strings.h>

#include "databake/base/cancel.h"
#include "net.h"

#define REDIRECT_LIMIT 10
/* A server may go on counting a request for a moment after its reply. */
#define CROWDED_PAUSE_SECONDS 0.2

static bool header_is(const char *header, const char *name)
{
	size_t length = strlen(name);

	return strncasecmp(header, name, length) == 0 && header[length] == ':';
}

bool http_request_has_header(const struct http_request *request, const char *name)
{
	for (size_t i = 0; i < request->headers.count; i++)
		if (header_is(request->headers.items[i], name))
			return true;
	return false;
}

static void remove_header(struct strings *headers, const char *name)
{
	size_t kept = 0;

	for (size_t i = 0; i < headers->count; i++) {
		if (header_is(headers->items[i], name))
			free(headers->items[i]);
		else
			headers->items[kept++] = headers->items[i];
	}
	headers->count = kept;
}

void http_request_header(struct http_request *request, const char *name, const char *format, ...)
{
	AUTO_FREE char *value = NULL;
	va_list arguments;

	va_start(arguments, format);
	value = string_vformat(format, arguments);
	va_end(arguments);
	remove_header(&request->headers, name);
	LIST_PUSH(&request->headers, string_format("%s: %s", name, value));
}

char *http_basic_token(const char *user, const char *password)
{
	AUTO_FREE char *pair = string_format("%s:%s", user ? user : "", password ? password : "");
	char *encoded = memory_zeroed(strlen(pair) / 3 + 2, 4);

	EVP_EncodeBlock((unsigned char *)encoded, (const unsigned char *)pair, (int)strlen(pair));
	return encoded;
}

void http_request_basic(struct http_request *request, const char *user, const char *password)
{
	AUTO_FREE char *token = http_basic_token(user, password);

	http_request_header(request, "Authorization", "Basic %s", token);
}

void http_request_copy(struct http_request *copy, const struct http_request *request)
{
	*copy = *request;
	copy->url = string_copy(request->url);
	copy->headers = (struct strings){ 0 };
	for (size_t i = 0; i < request->headers.count; i++)
		strings_add(&copy->headers, request->headers.items[i]);
}

void http_request_release(struct http_request *request)
{
	free(request->url);
	strings_release(&request->headers);
	*request = (struct http_request){ 0 };
}

bool http_check_header(const char *header, struct error *err)
{
	size_t name = strspn(header, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~");

	if (name == 0 || header[name] != ':')
		return error_set(err, "a header is not written as \"Name: value\"");
	for (const unsigned char *c = (const unsigned char *)header; *c; c++)
		if ((*c < ' ' && *c != '\t') || *c == 0x7f)
			return error_set(err, "the header %.*s holds a line break or control character", (int)name,
					 header);
	return true;
}

double request_stall_seconds(const struct http_client *client, const struct http_request *request)
{
	return request->stall_seconds > 0 ? request->stall_seconds : client->stall_seconds;
}

static bool may_cross_origins(const char *header)
{
	static const char *const harmless[] = { "Accept",    "Accept-Encoding", "Content-Range",       "Content-Type",
						"If-Match",  "If-Range",        "If-Unmodified-Since", "Range",
						"User-Agent" };

	for (size_t i = 0; i < COUNT_OF(harmless); i++)
		if (header_is(header, harmless[i]))
			return true;
	return false;
}

void redirect_chain_release(struct redirect_chain *chain)
{
	url_release(&chain->first);
	url_release(&chain->now);
	free(chain->shown);
}

static bool is_first_origin(const struct redirect_chain *chain)
{
	return strcmp(chain->first.scheme, chain->now.scheme) == 0 &&
	       strcmp(chain->first.authority, chain->now.authority) == 0;
}

/* From http://HOST to https://HOST, on the usual ports: the same server, and safer. */
static bool is_upgrade(const struct redirect_chain *chain)
{
	return strcmp(chain->now.scheme, "https") == 0 && strcmp(chain->first.authority, chain->now.host) == 0 &&
	       strcmp(chain->now.authority, chain->now.host) == 0;
}

static void add_credentials(struct http_client *client, struct http_request *hop, const struct redirect_chain *chain,
			    bool trusted)
{
	const struct url *first = &chain->first, *now = &chain->now;
	const struct netrc_entry *entry;

	if (http_request_has_header(hop, "Authorization"))
		return;
	if (now->user || (trusted && first->user)) {
		const struct url *holder = now->user ? now : first;

		entry = hop->netrc && trusted && !holder->password
				? netrc_find(client, now->host, holder->user, !hop->no_netrc_default)
				: NULL;
		http_request_basic(hop, holder->user, entry ? entry->password : holder->password);
		return;
	}
	/*
	 * Another host gets only the credentials that the file gives for it by name, and never on a step down from TLS.
	 */
	if (!hop->netrc || (!trusted && strcmp(first->host, now->host) == 0) ||
	    (url_has_tls(first) && !url_has_tls(now)))
		return;
	if ((entry = netrc_find(client, now->host, NULL, trusted && !hop->no_netrc_default)))
		http_request_basic(hop, entry->login, entry->password);
}

static void note_secrets(struct http_response *response, const struct http_request *request,
			 const struct strings *headers)
{
	secrets_add_url(&response->secrets, request->url, response->shown);
	secrets_add_url(&response->secrets, response->url, response->shown);
	for (size_t i = 0; i < headers->count; i++)
		if (!may_cross_origins(headers->items[i]) && strchr(headers->items[i], ' '))
			strings_add(&response->secrets, strrchr(headers->items[i], ' ') + 1);
}

bool redirect_make_hop(struct http_client *client, const struct redirect_chain *chain,
		       const struct http_request *request, struct http_request *hop)
{
	bool trusted = is_first_origin(chain) || is_upgrade(chain);

	*hop = *request;
	hop->url = NULL;
	hop->headers = (struct strings){ 0 };
	for (size_t i = 0; i < request->headers.count; i++)
		if (trusted || may_cross_origins(request->headers.items[i]))
			strings_add(&hop->headers, request->headers.items[i]);
	if (!http_request_has_header(hop, "Accept-Encoding"))
		strings_add(&hop->headers, "Accept-Encoding: identity");
	add_credentials(client, hop, chain, trusted);
	hop->no_proxy = request->no_proxy && (trusted || url_is_loopback(chain->now.authority));
	if (chain->as_get) {
		hop->method = NULL;
		hop->body_reader = NULL;
		hop->body_size = 0;
	}
	return trusted;
}

static char *show_asked(const struct http_request *request)
{
	return request->secret_path ? url_redact_path(request->url) : url_redact(request->url);
}

static void note_redirect(struct redirect_chain *chain, const struct http_request *request, const char *target)
{
	AUTO_FREE char *asked = show_asked(request), *host = url_redact_path(target);

	free(chain->shown);
	chain->shown = string_format("%s (redirected to %s)", asked, host);
	chain->redirected = true;
}

static bool parse_http_url(struct url *url, const struct http_request *request, const char *text, struct error *err)
{
	AUTO_FREE char *shown = NULL;

	url_release(url);
	if (!url_parse(url, text, err))
		return false;
	if (strcmp(url->scheme, "http") == 0 || url_is_https(url) || (request->web_requests && url_is_ftp(url)))
		return true;
	shown = url_redact(text);
	return error_set(err, "%s is not an http or https URL", shown);
}

bool redirect_is_due(const struct http_request *request, const struct http_response *response)
{
	int status = response->status;

	/* A reader cannot be read twice. */
	return !request->no_redirects && !request->body_reader && http_header(response, "Location") &&
	       (status == 301 || status == 302 || status == 303 || status == 307 || status == 308);
}

bool redirect_follow(struct redirect_chain *chain, const struct http_request *request,
		     const struct http_response *response, struct error *err)
{
	AUTO_FREE char *target = url_resolve(response->url, http_header(response, "Location"));
	const char *shown = response->shown;

	if (++chain->hops > REDIRECT_LIMIT) {
		AUTO_FREE char *asked = show_asked(request);

		return error_set(err, "%s: more than %d redirects", asked, REDIRECT_LIMIT);
	}
	if (!target || !parse_http_url(&chain->now, request, target, err))
		return error_set(err, "%s redirects to something that is not an http or https URL", shown);
	note_redirect(chain, request, target);
	if (response->status == 303 && !(request->method && strcmp(request->method, "HEAD") == 0))
		chain->as_get = true;
	if (request->body_size && !chain->as_get && !is_first_origin(chain) && !is_upgrade(chain) &&
	    strcmp(request->method ? request->method : "GET", "POST") == 0)
		return error_set(err,
				 "%s redirects to %s, but a form may hold a secret and is not sent to another host",
				 shown, chain->now.authority);
	return true;
}

bool redirect_chain_begin(struct redirect_chain *chain, const struct http_request *request, struct error *err)
{
	for (size_t i = 0; i < request->headers.count; i++)
		if (!http_check_header(request->headers.items[i], err))
			return false;
	if (!parse_http_url(&chain->first, request, request->url, err) ||
	    !parse_http_url(&chain->now, request, request->shortcut ? request->shortcut : request->url, err))
		return false;
	if (request->shortcut)
		note_redirect(chain, request, request->shortcut);
	else
		chain->shown = show_asked(request);
	return true;
}

struct http_response *http_send(struct http_client *client, const struct http_request *request, struct error *err)
{
	SCOPED(redirect_chain) chain = { 0 };

	if (!redirect_chain_begin(&chain, request, err) || (request->netrc && !netrc_load(client, err)))
		return NULL;
	for (;;) {
		SCOPED(http_request) hop = { 0 };
		bool trusted = redirect_make_hop(client, &chain, request, &hop);
		AUTO(http_response) *response = transfer_start(client, &hop, &chain.now, chain.shown, trusted, err);

		if (!response)
			return NULL;
		/* Each such refusal lowers the bound, so this ends. The other statuses are retried as they always are.
		 */
		if (response->was_crowded && response->status == 403 && !request->jumps_queue) {
			http_text(response);
			if (!cancel_sleep(CROWDED_PAUSE_SECONDS, err))
				return NULL;
			continue;
		}
		if (response->status >= 300)
			note_secrets(response, request, &hop.headers);
		response->redirected = chain.redirected;
		response->other_origin = !trusted;
		if (!redirect_is_due(request, response))
			return TAKE(response);
		if (!redirect_follow(&chain, request, response, err))
			return NULL;
		http_text(response);
	}
}
