/* A challenge is a registry's WWW-Authenticate header, which says how a client must authenticate. */
#pragma once

enum challenge_scheme {
	CHALLENGE_NONE,
	CHALLENGE_BASIC,
	CHALLENGE_BEARER,
};

/* Owns its texts, each of which may be NULL. */
struct challenge {
	enum challenge_scheme scheme;
	char *realm, *service, *scope;
};

/* Picks Bearer over Basic, and skips other schemes. The header may be NULL. */
void challenge_parse(struct challenge *challenge, const char *header);
void challenge_release(struct challenge *challenge);
