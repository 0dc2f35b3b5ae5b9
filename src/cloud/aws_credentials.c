#include "databake/cloud/aws_credentials.h"

#include <pthread.h>
#include <string.h>

#include "aws_providers.h"
#include "databake/base/text.h"
#include "databake/cloud/tokens.h"

#define RENEW_EARLY_SECONDS (15 * 60)
#define RENEW_AGAIN_SECONDS 30
#define ROLE_DEPTH_LIMIT 8

struct credential_chain {
	struct credential_settings settings;
	pthread_mutex_t lock; /* held through a renewal, so that one thread does it for all */
	bool searched;
	struct access_key key;
	time_t renew_at;
	const char *origin;
};

/* A step of the chain. It leaves *key empty when it has nothing to say. */
typedef bool chain_step(const struct credential_settings *settings, struct access_key *key, struct error *err);

/* A value from a Kubernetes secret or a Windows .env file often ends in a line break. */
static char *copy_variable(const struct credential_settings *settings, const char *name)
{
	AUTO_FREE char *value = string_copy(environment_get(settings->environment, name));
	const char *trimmed = value ? text_trim(value) : "";

	return *trimmed ? string_copy(trimmed) : NULL;
}

static bool from_variables(const struct credential_settings *settings, const char *id, const char *secret,
			   const char *token, struct access_key *key, struct error *err)
{
	key->id = copy_variable(settings, id);
	if (!key->id)
		return true;
	key->secret = copy_variable(settings, secret);
	key->token = copy_variable(settings, token);
	return key->secret || error_set(err, "%s is set, but %s is not", id, secret);
}

/* We do not read those profiles, and any other key might be that of another account. */
static bool refuse_alibaba_profile(const struct credential_settings *settings, struct error *err)
{
	static const char *const variables[] = { "ALIBABA_CLOUD_PROFILE", "ALIBABACLOUD_PROFILE", "ALICLOUD_PROFILE" };

	for (size_t i = 0; i < COUNT_OF(variables); i++) {
		const char *profile = environment_get(settings->environment, variables[i]);

		if (!profile || environment_is_true(settings->environment, "ALIBABA_CLOUD_IGNORE_PROFILE"))
			continue;
		error_set(err, "%s names the profile \"%s\", and databake does not read Alibaba Cloud's profiles",
			  variables[i], profile);
		return error_hint(err, "unset it, and put the key in ALIBABA_CLOUD_ACCESS_KEY_ID and "
				       "ALIBABA_CLOUD_ACCESS_KEY_SECRET");
	}
	return true;
}

static bool from_alibaba(const struct credential_settings *settings, struct access_key *key, struct error *err)
{
	if (!settings->alibaba || settings->profile_is_given)
		return true;
	if (!refuse_alibaba_profile(settings, err))
		return false;
	if (settings->maxcompute && environment_get(settings->environment, "ODPS_STS_ACCESS_KEY_ID"))
		return from_variables(settings, "ODPS_STS_ACCESS_KEY_ID", "ODPS_STS_ACCESS_KEY_SECRET",
				      "ODPS_STS_TOKEN", key, err);
	if (!settings->maxcompute && environment_get(settings->environment, "OSS_ACCESS_KEY_ID"))
		return from_variables(settings, "OSS_ACCESS_KEY_ID", "OSS_ACCESS_KEY_SECRET", "OSS_SESSION_TOKEN", key,
				      err);
	return from_variables(settings, "ALIBABA_CLOUD_ACCESS_KEY_ID", "ALIBABA_CLOUD_ACCESS_KEY_SECRET",
			      "ALIBABA_CLOUD_SECURITY_TOKEN", key, err) &&
	       (key->id || provider_alibaba_uri(settings, key, err));
}

static bool from_aws_variables(const struct credential_settings *settings, struct access_key *key, struct error *err)
{
	const char *token = environment_get(settings->environment, "AWS_SESSION_TOKEN") ? "AWS_SESSION_TOKEN"
											: "AWS_SECURITY_TOKEN";

	return from_variables(settings, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", token, key, err);
}

static bool from_environment(const struct credential_settings *settings, struct access_key *key, struct error *err)
{
	return !settings->aws_keys || settings->profile_is_given || from_aws_variables(settings, key, err);
}

/* A token in the other file is another key's. */
static bool from_file(const struct profiles *profiles, enum profile_file file, const char *name, struct access_key *key,
		      struct error *err)
{
	const char *secret = profiles_get_from(profiles, file, name, "aws_secret_access_key");
	const char *token = profiles_get_from(profiles, file, name, "aws_session_token");

	key->id = string_copy(profiles_get_from(profiles, file, name, "aws_access_key_id"));
	if (!key->id)
		return true;
	key->secret = string_copy(secret ? secret : profiles_get(profiles, name, "aws_secret_access_key"));
	key->token = string_copy(token ? token : profiles_get_from(profiles, file, name, "aws_security_token"));
	return key->secret || error_set(err, "it has no aws_secret_access_key");
}

static bool from_own_settings(const struct credential_settings *settings, const struct profiles *profiles,
			      const char *name, struct access_key *key, struct error *err)
{
	const char *process = profiles_get(profiles, name, "credential_process");

	if (profiles_get(profiles, name, "sso_role_name"))
		return provider_sso(settings, profiles, name, key, err);
	if (!from_file(profiles, CREDENTIALS_FILE, name, key, err))
		return false;
	if (key->id)
		return true;
	if (profiles_get(profiles, name, "login_session"))
		return provider_login(settings, name, profiles_get(profiles, name, "login_session"), key, err);
	return process ? provider_process(settings, process, key, err)
		       : from_file(profiles, CONFIG_FILE, name, key, err);
}

static bool from_named_source(const struct credential_settings *settings, const char *source, struct access_key *key,
			      struct error *err)
{
	if (source && !strcmp(source, "Environment"))
		return from_aws_variables(settings, key, err);
	if (source && !strcmp(source, "EcsContainer"))
		return provider_container(settings, key, err);
	if (source && !strcmp(source, "Ec2InstanceMetadata"))
		return provider_instance(settings, key, err);
	return error_set(err, "role_arn needs a source_profile, or a credential_source of Environment, EcsContainer or "
			      "Ec2InstanceMetadata");
}

static bool from_named_profile(const struct credential_settings *settings, const struct profiles *profiles,
			       const char *name, unsigned depth, struct access_key *key, struct error *err)
{
	struct role role = { profiles_get(profiles, name, "role_arn"),
			     profiles_get(profiles, name, "role_session_name"),
			     profiles_get(profiles, name, "external_id"),
			     profiles_get(profiles, name, "duration_seconds") };
	const char *token_file = profiles_get(profiles, name, "web_identity_token_file");
	const char *parent = profiles_get(profiles, name, "source_profile");
	SCOPED(access_key) base = { 0 };

	/* A profile that lends its keys to a role, its own included, does not assume a role first. */
	if (!role.arn || (depth && profiles_get(profiles, name, "aws_access_key_id")))
		return from_own_settings(settings, profiles, name, key, err);
	if (token_file)
		return provider_web_identity(settings, &role, token_file, key, err);
	if (depth == ROLE_DEPTH_LIMIT)
		return error_set(err, "its source_profile settings form a loop");
	if (profiles_get(profiles, name, "mfa_serial")) {
		error_set(err, "its role asks for an MFA code");
		return error_hint(err,
				  "run `eval \"$(aws configure export-credentials --profile %s --format env)\"` first",
				  name);
	}
	if (parent && !profiles_require(profiles, parent, "source_profile", err))
		return false;
	if (!(parent ? from_named_profile(settings, profiles, parent, depth + 1, &base, err)
		     : from_named_source(settings, profiles_get(profiles, name, "credential_source"), &base, err)))
		return false;
	if (!base.id)
		return error_set(err, "there is no key to assume the role %s with", role.arn);
	return provider_assume_role(settings, &role, &base, key, err);
}

/* The files are read at each renewal, since agents rewrite them with fresh keys. */
static bool from_profile_if(const struct credential_settings *settings, const char *setting, struct access_key *key,
			    struct error *err)
{
	const char *name = settings->profile;
	SCOPED(profiles) profiles = { settings->environment };

	if (!settings->aws_keys)
		return true;
	if (!profiles_load(&profiles, err))
		return false;
	if (setting && !profiles_get(&profiles, name, setting))
		return true;
	return from_named_profile(settings, &profiles, name, 0, key, err) || error_wrap(err, "profile %s", name);
}

static bool from_role_profile(const struct credential_settings *settings, struct access_key *key, struct error *err)
{
	return from_profile_if(settings, "role_arn", key, err);
}

static bool from_profile(const struct credential_settings *settings, struct access_key *key, struct error *err)
{
	return from_profile_if(settings, NULL, key, err);
}

static bool from_web_identity(const struct credential_settings *settings, struct access_key *key, struct error *err)
{
	const char *file = environment_get(settings->environment, "AWS_WEB_IDENTITY_TOKEN_FILE");
	struct role role = { .arn = environment_get(settings->environment, "AWS_ROLE_ARN"),
			     .session_name = environment_get(settings->environment, "AWS_ROLE_SESSION_NAME") };

	if (!file || !settings->aws_roles || settings->profile_is_given)
		return true;
	if (!role.arn)
		return error_set(err, "AWS_WEB_IDENTITY_TOKEN_FILE is set, but AWS_ROLE_ARN is not");
	return provider_web_identity(settings, &role, file, key, err);
}

static bool from_container(const struct credential_settings *settings, struct access_key *key, struct error *err)
{
	return !settings->aws_roles || provider_container(settings, key, err);
}

static bool from_instance(const struct credential_settings *settings, struct access_key *key, struct error *err)
{
	return !settings->aws_roles || provider_instance(settings, key, err);
}

static const struct {
	chain_step *step;
	const char *origin;
} chain[] = {
	{ from_alibaba, "the Alibaba Cloud variables" },
	{ from_environment, "AWS_ACCESS_KEY_ID" },
	{ from_role_profile, "the AWS profile's role" },
	{ from_web_identity, "the web identity token" },
	{ from_profile, "the AWS profile" },
	{ from_container, "the container's agent" },
	{ from_instance, "instance metadata" },
};

/* Keeps the present key when it fails. */
static bool walk_chain(struct credential_chain *self, struct error *err)
{
	SCOPED(access_key) key = { 0 };
	size_t step = 0;

	for (; step < COUNT_OF(chain) && !key.id; step++) {
		if (chain[step].step(&self->settings, &key, err))
			continue;
		if (err->kind != ERROR_CANCELLED)
			err->kind = ERROR_FAILED;
		return error_wrap(err, "get credentials");
	}
	if (!key.id && self->key.id)
		return error_set(err, "the key from %s has expired, and there is no new one", self->origin);
	time_t now = time(NULL);

	access_key_release(&self->key);
	self->key = access_key_copy(&key);
	self->origin = key.id ? chain[step - 1].origin : "nowhere";
	/* Agents hand out the same key until close to its end: halving the time left keeps the questions few. */
	self->renew_at = MAX(key.expires - MIN(RENEW_EARLY_SECONDS, (key.expires - now) / 2), now + 1);
	self->searched = true;
	return true;
}

static bool keep_fresh(struct credential_chain *self, struct error *err)
{
	if (self->searched && (!self->key.expires || time(NULL) < self->renew_at))
		return true;
	if (walk_chain(self, err))
		return true;
	self->renew_at = MIN(time(NULL) + RENEW_AGAIN_SECONDS, self->key.expires);
	return time(NULL) < self->key.expires;
}

bool credential_chain_get(struct credential_chain *credentials, struct access_key *key, struct error *err)
{
	access_key_release(key);
	pthread_mutex_lock(&credentials->lock);
	bool ok = keep_fresh(credentials, err);

	if (ok)
		*key = access_key_copy(&credentials->key);
	pthread_mutex_unlock(&credentials->lock);
	return ok;
}

static bool same_key(const struct access_key *a, const struct access_key *b)
{
	return a->id && b->id && !strcmp(a->id, b->id) && !strcmp(a->secret, b->secret) &&
	       !strcmp(a->token ? a->token : "", b->token ? b->token : "");
}

bool credential_chain_renew(struct credential_chain *credentials, const struct access_key *stale)
{
	struct error ignored;

	pthread_mutex_lock(&credentials->lock);
	if (same_key(&credentials->key, stale))
		walk_chain(credentials, &ignored);
	bool renewed = stale->id && !same_key(&credentials->key, stale);

	pthread_mutex_unlock(&credentials->lock);
	return renewed;
}

const char *credential_chain_origin(struct credential_chain *credentials)
{
	pthread_mutex_lock(&credentials->lock);
	const char *origin = credentials->origin;

	pthread_mutex_unlock(&credentials->lock);
	return origin;
}

struct credential_chain *credential_chain_open(const struct credential_settings *settings)
{
	struct credential_chain *credentials = NEW(struct credential_chain);

	credentials->settings = *settings;
	credentials->origin = "nowhere";
	pthread_mutex_init(&credentials->lock, NULL);
	return credentials;
}

void credential_chain_close(struct credential_chain *credentials)
{
	if (!credentials)
		return;
	pthread_mutex_destroy(&credentials->lock);
	access_key_release(&credentials->key);
	free(credentials);
}

bool aws_registry_login(struct http_client *http, const struct environment *environment, const char *region,
			struct buffer *login, struct error *err)
{
	const char *variable = environment_get(environment, "AWS_PROFILE") ? "AWS_PROFILE" : "AWS_DEFAULT_PROFILE";
	const char *named = environment_get(environment, variable);
	struct credential_settings settings = { .http = http,
						.environment = environment,
						.profile = named ? named : "default",
						.region = region,
						.aws_keys = true,
						.aws_roles = true };
	SCOPED(profiles) profiles = { environment };
	SCOPED(access_key) key = { 0 };

	if (!profiles_load(&profiles, err) || (named && !profiles_require(&profiles, named, variable, err)))
		return false;
	settings.needs_metadata_token = profiles_switch(&profiles, settings.profile, "ec2_metadata_v1_disabled",
							"AWS_EC2_METADATA_V1_DISABLED");
	struct credential_chain *keys = credential_chain_open(&settings);
	bool searched = credential_chain_get(keys, &key, err);

	credential_chain_close(keys);
	return searched && (!key.id || provider_registry_login(&settings, &key, login, err));
}
