/* A provider is a service or program that hands out temporary access keys. No error shows a secret. */
#pragma once

#include "databake/cloud/aws_credentials.h"

struct role {
	const char *arn;
	const char *session_name, *external_id, *duration; /* may be NULL */
};

/* Each fills an empty *key, which the caller releases after a failure too. */
bool provider_web_identity(const struct credential_settings *settings, const struct role *role, const char *token_file,
			   struct access_key *key, struct error *err);
bool provider_assume_role(const struct credential_settings *settings, const struct role *role,
			  const struct access_key *base, struct access_key *key, struct error *err);
/* Uses the token that `aws sso login` left in its cache. */
bool provider_sso(const struct credential_settings *settings, const struct profiles *profiles, const char *profile,
		  struct access_key *key, struct error *err);
/* The session that `aws login` has opened for a profile. */
bool provider_login(const struct credential_settings *settings, const char *profile, const char *session,
		    struct access_key *key, struct error *err);
bool provider_process(const struct credential_settings *settings, const char *command, struct access_key *key,
		      struct error *err);
/* These leave *key empty, and succeed, where there is no such service. */
bool provider_container(const struct credential_settings *settings, struct access_key *key, struct error *err);
bool provider_instance(const struct credential_settings *settings, struct access_key *key, struct error *err);
bool provider_alibaba_uri(const struct credential_settings *settings, struct access_key *key, struct error *err);

bool provider_registry_login(const struct credential_settings *settings, const struct access_key *key,
			     struct buffer *login, struct error *err);
