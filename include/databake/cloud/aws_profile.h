/* The profiles of ~/.aws/config and ~/.aws/credentials. Once loaded, any thread may read them. */
#pragma once

#include "databake/base/buffer.h"
#include "databake/base/environment.h"

struct profile_setting {
	const char *profile;
	const char *name; /* in lower case; "s3.addressing_style" for one nested under "s3 =" */
	const char *value;
};

/* Starts zeroed, but for `environment`. */
struct profiles {
	const struct environment *environment;
	struct profile_setting *items;
	size_t count, capacity;
	size_t from_config; /* how many of them, at the start */
	struct arena arena;
};

enum profile_file {
	CONFIG_FILE,
	CREDENTIALS_FILE,
};

/* Reads both files, from where the AWS_* variables say. An absent file is an empty one. */
bool profiles_load(struct profiles *profiles, struct error *err);
/* Cuts `text` up. Later settings win. An error gives the line's number, never its content, which may be a secret. */
bool profiles_parse(struct profiles *profiles, char *text, struct error *err);
bool profiles_contain(const struct profiles *profiles, const char *profile);
/* Fails unless it is there. `named_by` is the flag, variable or setting that names it. */
bool profiles_require(const struct profiles *profiles, const char *profile, const char *named_by, struct error *err);
/* NULL when it is unset or empty. */
const char *profiles_get(const struct profiles *profiles, const char *profile, const char *name);
const char *profiles_get_from(const struct profiles *profiles, enum profile_file file, const char *profile,
			      const char *name);
/* A setting of true or false, which its variable overrides. */
bool profiles_switch(const struct profiles *profiles, const char *profile, const char *name, const char *variable);
/*
 * Where the user sends a service such as "sts", or NULL: by its own `variable`, AWS_ENDPOINT_URL, or the profile. With
 * a NULL variable, by the profile alone.
 */
const char *profiles_endpoint(const struct profiles *profiles, const char *profile, const char *service,
			      const char *variable);
void profiles_release(struct profiles *profiles);
