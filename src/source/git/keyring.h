/*
 * Which login goes to which web host. A repository's author chooses the hosts of its submodules and LFS objects, so
 * whatever is not tied to one host by its own nature goes only to the home: the origin that the user named. Any thread
 * may call.
 */
#pragma once

#include "address.h"
#include "databake/net/http.h"

struct keyring;

/* `headers` ("Name: value") are borrowed. An anonymous keyring holds only logins that are written in addresses. */
struct keyring *keyring_open(const struct strings *headers, bool anonymous, const struct environment *environment);
void keyring_close(struct keyring *keyring);
/* Called once, before any request. */
void keyring_set_home(struct keyring *keyring, const struct git_location *location);
/* Remembers the login in an HTTP location, unless its origin has one. */
void keyring_add(struct keyring *keyring, const struct git_location *location);

/* Adds what belongs to the origin of request->url, unless the request has a login. */
void keyring_sign(struct keyring *keyring, struct http_request *request);
/* After a 401 from `url`: looks for a stored login. True when there is one. */
bool keyring_search(struct keyring *keyring, const char *url);
/* Sets the hint for a refusal by `url`. Returns false. */
bool keyring_hint(struct keyring *keyring, const char *url, struct error *err);
