/*
 * Access tokens of Google Cloud and Microsoft Entra, from the places and in the order that their own tools use. A token
 * is renewed before it expires. Any thread may call. No error shows a secret.
 */
#pragma once

#include "databake/net/http.h"

/* A file that holds one secret, trimmed. An absent one is ERROR_MISSING. The caller frees it. */
char *token_file_read(const char *path, struct error *err);

/* All of it is borrowed. */
struct token_settings {
	struct http_client *http;
	const struct environment *environment;
	const char *scope; /* Google's scope, or Entra's resource */
};

/* Owns its text, which is NULL where there are no credentials. */
struct access_token {
	char *text;
	double seconds;     /* that it lasts */
	const char *origin; /* for messages; static */
};
void access_token_release(struct access_token *token);

/* Each fills a zeroed token. Finding no credentials is no failure. */
typedef bool token_provider(const struct token_settings *settings, struct access_token *token, struct error *err);
token_provider google_token, azure_token;

/* Asks for nothing yet. */
struct token_cache *token_cache_open(token_provider *provider, const struct token_settings *settings);
/* Takes NULL. */
void token_cache_close(struct token_cache *cache);
/* Replaces *token with a copy of one that is good for a while yet. */
bool token_cache_get(struct token_cache *cache, struct access_token *token, struct error *err);
/* After a server has refused the token. */
void token_cache_expire(struct token_cache *cache, const struct access_token *token);

/* POSTs a form to a token service, and gives a copy of one field of its JSON. `seconds` may be NULL. */
char *token_exchange(struct http_client *http, const char *url, const struct buffer *form, const char *field,
		     double *seconds, struct error *err);
