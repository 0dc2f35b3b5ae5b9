/*
 * The public keys whose signatures a user trusts: ECDSA or RSA, in the PEM files that cosign writes. The caller
 * owns them. Once they are loaded, any thread may call.
 */
#pragma once

#include "databake/base/buffer.h"

/* Starts zeroed. */
struct public_keys {
	struct evp_pkey_st **items;
	size_t count, capacity;
};

/* Adds the keys of these files. A file without one, or with anything else in PEM, is an error. */
bool public_keys_load(struct public_keys *keys, const struct strings *paths, struct error *err);
/* The same for the text of one file. */
bool public_keys_parse(struct public_keys *keys, const char *pem, struct error *err);
/* Whether any of the keys made this signature of the message. */
bool public_keys_verify(const struct public_keys *keys, const struct buffer *message, const struct buffer *signature);
void public_keys_release(struct public_keys *keys);
