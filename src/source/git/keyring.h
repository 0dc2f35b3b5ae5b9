/*
 * A keyring decides which credentials go to which host. A repository's author chooses the hosts of its submodules and
 * LFS objects, so credentials that do not name their host go only to the origin that the user gave, which is called the
 * home. Any thread may call.
 */
#pragma once

#include "databake/net/http.h"
#include "url.h"

struct keyring;

/* `headers` ("Name: value") are borrowed. An anonymous keyring holds only credentials that are written in URLs. */
struct keyring *keyring_open(const struct strings *headers, bool anonymous, const struct environment *environment);
void keyring_close(struct keyring *keyring);
/* Called once, before any request. */
void keyring_set_home(struct keyring *keyring, const struct git_location *location);
/* Remembers the credentials in an HTTP location, unless its origin has some. */
void keyring_add(struct keyring *keyring, const struct git_location *location);

/* Adds what belongs to the origin of request->url, unless the request has credentials. */
void keyring_sign(struct keyring *keyring, struct http_request *request);
/* After a 401 from `url`: looks for stored credentials. True when there are some. */
bool keyring_search(struct keyring *keyring, const char *url);
/* Sets the hint for a refusal by `url`. Returns false. */
bool keyring_hint(struct keyring *keyring, const char *url, struct error *err);
