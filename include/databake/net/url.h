/*
 * This module parses and resolves URLs, and redacts them for messages. Any thread may call. Returned strings belong to
 * the caller.
 */
#pragma once

#include "databake/base/buffer.h"

/* Owns its texts. Starts zeroed. */
struct url {
	char *scheme;          /* in lower case */
	char *user, *password; /* decoded; NULL when absent */
	char *host;            /* in lower case; an IPv6 address keeps its brackets */
	char *authority;       /* the host, and the port unless it is the scheme's own: what a Host header holds */
	char *path;            /* still encoded, with "." and ".." left in; at least "/" */
	char *query;           /* still encoded, without the "?"; NULL when absent */
};

/* An absolute URL of any scheme. Spaces and bytes past ASCII in the path or query are encoded. */
bool url_parse(struct url *url, const char *text, struct error *err);
/* The URL without its user, password and fragment. */
char *url_format(const struct url *url);
void url_release(struct url *url);

/* What `target`, as a Location header holds it, means when read at `base`. NULL when that is no URL. */
char *url_resolve(const char *base, const char *target);
/* The rel="next" target of a Link header (which may be NULL), resolved. NULL when there is none. */
char *url_next_link(const char *base, const char *link_header);
/* Appends NAME=VALUE to a query or form, encoding the value. A NULL or empty value adds nothing. */
void url_add_field(struct buffer *form, const char *name, const char *value);
/* Adds NAME=VALUE to the query, encoding the value. */
char *url_with_query(const char *text, const char *name, const char *value);
/*
 * Fit for messages and records, not for requests: without user, password, ";" parameters, query and fragment. Where it
 * is unclear where credentials end, "..." stands for all that they could be. A text that looks like no URL stays.
 */
char *url_redact(const char *text);
/* How much of a path of `length` bytes comes before a mistyped query, as in /a&token=x and /a%3Ftoken=x. */
size_t url_path_length(const char *path, size_t length);
/* As url_redact(), but without the path, which in a URL that a server hands out may be the secret. */
char *url_redact_path(const char *text);
/* Puts `shown` wherever the error quotes `text`. */
void url_hide_in_error(struct error *err, const char *text, const char *shown);
/* Whether scheme, host and port are all equal. */
bool url_same_origin(const char *a, const char *b);
/* For HOST or HOST:PORT, which a path may follow. */
bool url_is_loopback(const char *authority);
/* A server's URL with a scheme (https, or http on loopback) and no final slash. */
char *url_base(const char *text);
