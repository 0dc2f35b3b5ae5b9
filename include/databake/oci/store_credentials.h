/*
 * Credentials that a caller gives to a store, through store_options.credentials. Such a store looks for no others: it
 * reads no variable, auth file or client certificate, and runs no credential helper.
 *
 * The caller owns the object, and closes it after the stores that use it. Any thread may replace its content at any
 * time, and the next request of those stores uses the new credentials.
 */
#pragma once

#include "databake/base/memory.h"

struct store_credentials;

/* Starts empty, which makes requests anonymous. */
struct store_credentials *store_credentials_open(void);
void store_credentials_close(struct store_credentials *credentials);
DEFINE_AUTO(store_credentials, store_credentials_close)

/* Copies both. The user "<token>" marks the password as an identity token. */
void store_credentials_set_password(struct store_credentials *credentials, const char *user, const char *password);
/*
 * Takes the texts of pull secrets, each a .dockerconfigjson, a .dockercfg or NULL. A store tries those of their entries
 * that the kubelet would, text by text, and goes on to the next after a refusal. If a text is malformed, the old
 * content stays.
 */
bool store_credentials_set_configs(struct store_credentials *credentials, const char *const *texts, size_t count,
				   struct error *err);
/* From now on, a store that is refused with all of those tries without any. */
void store_credentials_end_anonymously(struct store_credentials *credentials);
