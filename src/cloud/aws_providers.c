#include "aws_providers.h"

#include <jansson.h>
#include <openssl/sha.h>
#include <string.h>
#include <strings.h>

#include "databake/base/text.h"
#include "databake/io/child.h"
#include "databake/io/file.h"
#include "databake/markup/xml.h"
#include "databake/net/url.h"
#include "token_service.h"

#define REPLY_LIMIT MiB
/* In stall timeouts. It may wait for someone to sign in. */
#define MIN_LOGIN_SECONDS 60
#define PROCESS_STALLS 5
#define CONTAINER_HOST "169.254.170.2"
#define INSTANCE_HOST "169.254.169.254"

const char *aws_domain(const char *region)
{
	static const struct {
		const char *prefix, *domain;
	} partitions[] = {
		{ "cn-", "amazonaws.com.cn" },   { "eusc-", "amazonaws.eu" },      { "us-iso-", "c2s.ic.gov" },
		{ "us-isob-", "sc2s.sgov.gov" }, { "us-isof-", "csp.hci.ic.gov" }, { "eu-isoe-", "cloud.adc-e.uk" },
	};

	for (size_t i = 0; i < COUNT_OF(partitions); i++)
		if (text_after(region, partitions[i].prefix))
			return partitions[i].domain;
	return "amazonaws.com";
}

/* The services differ in the case of their members' names. */
static json_t *member(json_t *object, const char *wanted)
{
	const char *name;
	json_t *value;

	json_object_foreach(object, name, value)
	{
		if (!strcasecmp(name, wanted))
			return value;
	}
	return NULL;
}

static char *copy_member(json_t *object, const char *const *names)
{
	for (; *names; names++)
		if (json_string_length(member(object, *names)))
			return string_copy(json_string_value(member(object, *names)));
	return NULL;
}

static bool key_from_object(json_t *object, struct access_key *key, struct error *err)
{
	json_t *expiry = member(object, member(object, "expiresAt") ? "expiresAt" : "Expiration");

	key->id = copy_member(object, (const char *[]){ "AccessKeyId", NULL });
	key->secret = copy_member(object, (const char *[]){ "SecretAccessKey", "AccessKeySecret", NULL });
	key->token = copy_member(object, (const char *[]){ "Token", "SessionToken", "SecurityToken", NULL });
	key->expires = json_is_integer(expiry) ? (time_t)(json_integer_value(expiry) / 1000)
					       : text_to_time(json_string_value(expiry));
	return (key->id && key->secret) ||
	       error_set(err, "its answer is not JSON with AccessKeyId and SecretAccessKey");
}

static bool key_from_json(const struct buffer *text, struct access_key *key, struct error *err)
{
	json_auto_t *root = json_loadb(buffer_text(text), text->size, 0, NULL);

	return key_from_object(member(root, "roleCredentials") ? member(root, "roleCredentials") : root, key, err);
}

static bool explain_refusal(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	SCOPED(buffer) body = { 0 };

	(void)context;
	(void)earlier;
	buffer_add_string(&body, http_text(response));
	AUTO_FREE char *code = xml_find(&body, "Code"), *message = xml_find(&body, "Message");
	AUTO_FREE char *words =
		string_format("%s%s%s", code ? code : "no key was given", message ? ": " : "", message ? message : "");

	http_status_error(response, words, err);
	if (code && (!strcmp(code, "Throttling") || !strcmp(code, "IDPCommunicationError")))
		err->kind = ERROR_TRANSIENT;
	return false;
}

static bool call(const struct credential_settings *settings, struct http_request *request, struct buffer *reply,
		 struct error *err)
{
	struct http_plan plan = { .request = request, .refused = explain_refusal };

	request->no_redirects = true;
	request->tls = settings->tls;
	AUTO(http_response) *response = http_call(settings->http, &plan, reply, REPLY_LIMIT, err);

	return response && (response->status < 300 || http_status_error(response, "a redirect is not followed", err));
}

static bool call_for_key(const struct credential_settings *settings, struct http_request *request,
			 struct access_key *key, struct error *err)
{
	SCOPED(buffer) reply = { 0 };

	return call(settings, request, &reply, err) && key_from_json(&reply, key, err);
}

struct aws_service {
	const char *name, *variable;
	const char *host; /* before the region */
};

static char *service_url(const struct credential_settings *settings, const struct aws_service *service,
			 const char *region, struct error *err)
{
	SCOPED(profiles) profiles = { settings->environment };

	if (!profiles_load(&profiles, err))
		return NULL;

	const char *given = profiles_endpoint(&profiles, settings->profile, service->name, service->variable);

	return given ? url_base(given) : string_format("https://%s.%s.%s", service->host, region, aws_domain(region));
}

static bool call_sts(const struct credential_settings *settings, const struct role *role, struct buffer *form,
		     const struct access_key *base, struct access_key *key, struct error *err)
{
	static const struct aws_service sts = { "sts", "AWS_ENDPOINT_URL_STS", "sts" };
	AUTO_FREE char *service = service_url(settings, &sts, settings->region, err);
	SCOPED(http_request) request = { .method = "POST" };
	SCOPED(buffer) reply = { 0 };
	SCOPED(url) url = { 0 };

	if (!service || !url_parse(&url, service, err))
		return false;
	url_add_field(form, "Version", "2011-06-15");
	url_add_field(form, "RoleArn", role->arn);
	url_add_field(form, "RoleSessionName", role->session_name ? role->session_name : "databake");
	url_add_field(form, "DurationSeconds", role->duration);
	request.url = url_format(&url);
	request.body = form->data;
	request.body_size = form->size;
	http_request_header(&request, "Content-Type", "application/x-www-form-urlencoded");
	if (base)
		sigv4_sign(
			&(struct sigv4_request){ "POST", request.url, form->data, settings->region, "sts", time(NULL) },
			base, &request);
	if (!call(settings, &request, &reply, err))
		return error_wrap(err, "assume the role %s", role->arn);
	AUTO_FREE char *expiry = xml_find(&reply, "Expiration");

	*key = (struct access_key){ xml_find(&reply, "AccessKeyId"), xml_find(&reply, "SecretAccessKey"),
				    xml_find(&reply, "SessionToken"), text_to_time(expiry) };
	return (key->id && key->secret) || error_set(err, "assume the role %s: the reply holds no key", role->arn);
}

bool provider_registry_login(const struct credential_settings *settings, const struct access_key *key,
			     struct buffer *login, struct error *err)
{
	static const struct aws_service ecr = { "ecr", "AWS_ENDPOINT_URL_ECR", "api.ecr" };
	AUTO_FREE char *service = service_url(settings, &ecr, settings->region, err);
	SCOPED(http_request) request = { .method = "POST", .body = "{}", .body_size = 2 };

	if (!service)
		return false;
	request.url = string_format("%s/", service);
	http_request_header(&request, "Content-Type", "application/x-amz-json-1.1");
	http_request_header(&request, "X-Amz-Target", "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken");
	sigv4_sign(&(struct sigv4_request){ "POST", request.url, "{}", settings->region, "ecr", time(NULL) }, key,
		   &request);
	json_auto_t *reply = token_service_call(settings->http, &request, err);
	const char *token =
		token_field(json_array_get(json_object_get(reply, "authorizationData"), 0), "authorizationToken");

	return reply && ((token && base64_decode(login, token)) || error_set(err, "ECR's answer holds no login"));
}

bool provider_web_identity(const struct credential_settings *settings, const struct role *role, const char *token_file,
			   struct access_key *key, struct error *err)
{
	AUTO_FREE char *token = token_file_read(token_file, err);
	SCOPED(buffer) form = { 0 };

	if (!token)
		return error_wrap(err, "read the web identity token");
	url_add_field(&form, "Action", "AssumeRoleWithWebIdentity");
	url_add_field(&form, "WebIdentityToken", token);
	return call_sts(settings, role, &form, NULL, key, err);
}

bool provider_assume_role(const struct credential_settings *settings, const struct role *role,
			  const struct access_key *base, struct access_key *key, struct error *err)
{
	SCOPED(buffer) form = { 0 };

	url_add_field(&form, "Action", "AssumeRole");
	url_add_field(&form, "ExternalId", role->external_id);
	return call_sts(settings, role, &form, base, key, err);
}

/* The cache file is named by the SHA-1 of the session's name or, without one, of the start URL. */
static char *sso_token(const struct credential_settings *settings, const char *cache_key)
{
	uint8_t hash[SHA_DIGEST_LENGTH];
	char hex[2 * SHA_DIGEST_LENGTH + 1];

	SHA1((const uint8_t *)cache_key, strlen(cache_key), hash);
	text_to_hex(hex, hash, sizeof(hash));
	AUTO_FREE char *name = string_format("~/.aws/sso/cache/%s.json", hex);
	AUTO_FREE char *path = environment_expand_home(settings->environment, name);
	json_auto_t *cache = path ? json_load_file(path, 0, NULL) : NULL;

	return copy_member(cache, (const char *[]){ "accessToken", NULL });
}

bool provider_sso(const struct credential_settings *settings, const struct profiles *profiles, const char *profile,
		  struct access_key *key, struct error *err)
{
	static const struct aws_service sso = { "sso", "AWS_ENDPOINT_URL_SSO", "portal.sso" };
	const char *session = profiles_get(profiles, profile, "sso_session");
	AUTO_FREE char *section = session ? string_format("sso-session %s", session) : string_copy(profile);
	const char *start = profiles_get(profiles, section, "sso_start_url");
	const char *region = profiles_get(profiles, section, "sso_region");
	SCOPED(http_request) request = { 0 };
	SCOPED(buffer) query = { 0 };

	if (!start || !region)
		return error_set(err, "[%s] needs sso_start_url and sso_region", section);
	AUTO_FREE char *token = sso_token(settings, session ? session : start);
	AUTO_FREE char *service = service_url(settings, &sso, region, err);

	if (!service)
		return false;
	url_add_field(&query, "account_id", profiles_get(profiles, profile, "sso_account_id"));
	url_add_field(&query, "role_name", profiles_get(profiles, profile, "sso_role_name"));
	request.url = string_format("%s/federation/credentials?%s", service, buffer_text(&query));
	http_request_header(&request, "x-amz-sso_bearer_token", "%s", token ? token : "");
	if (token ? call_for_key(settings, &request, key, err) : error_set(err, "there is no single sign-on session"))
		return true;
	return error_hint(err, "run `aws sso login --profile %s`", profile);
}

static bool run_for_key(const struct credential_settings *settings, const char *name, const char *const *command,
			struct access_key *key, struct error *err)
{
	const struct child_options options = { name, PROCESS_STALLS * http_client_stall_seconds(settings->http),
					       .attended = true, .environment = settings->environment };
	AUTO(child) *process = child_start(command, &options, err);
	SCOPED(buffer) output = { 0 };

	if (!process || !child_collect(process, &output, err))
		return false;
	return key_from_json(&output, key, err) || error_wrap(err, "%s", name);
}

bool provider_process(const struct credential_settings *settings, const char *command, struct access_key *key,
		      struct error *err)
{
	return run_for_key(settings, "its credential_process", (const char *[]){ "/bin/sh", "-c", command, NULL }, key,
			   err);
}

/* The cached key lasts minutes. Its refresh token works once, so renewing it is left to the program that owns it. */
bool provider_login(const struct credential_settings *settings, const char *profile, const char *session,
		    struct access_key *key, struct error *err)
{
	const char *dir = environment_get(settings->environment, "AWS_LOGIN_CACHE_DIRECTORY");
	uint8_t hash[SHA256_DIGEST_LENGTH];
	char hex[2 * SHA256_DIGEST_LENGTH + 1];

	SHA256((const uint8_t *)session, strlen(session), hash);
	text_to_hex(hex, hash, sizeof(hash));
	AUTO_FREE char *name = string_format("%s/%s.json", dir ? dir : "~/.aws/login/cache", hex);
	AUTO_FREE char *path = environment_expand_home(settings->environment, name);
	json_auto_t *cache = path ? json_load_file(path, 0, NULL) : NULL;
	json_t *token = member(cache, "accessToken");

	if (text_to_time(json_string_value(member(token, "expiresAt"))) > time(NULL) + MIN_LOGIN_SECONDS
		    ? key_from_object(token, key, err)
		    : run_for_key(
			      settings, "aws",
			      (const char *[]){ "aws", "configure", "export-credentials", "--profile", profile, NULL },
			      key, err))
		return true;
	return error_hint(err, "run `aws login --profile %s`", profile);
}

/* The request carries a token in the clear, so it may only go where the AWS tools would send it. */
static bool check_container_url(const char *text, struct error *err)
{
	SCOPED(url) url = { 0 };

	if (!url_parse(&url, text, err))
		return false;
	return !strcmp(url.scheme, "https") || url_is_loopback(url.authority) || !strcmp(url.host, CONTAINER_HOST) ||
	       !strcmp(url.host, "169.254.170.23") || !strcmp(url.host, "[fd00:ec2::23]") ||
	       error_set(err, "%s is neither https, loopback nor the agent of ECS or EKS", url.host);
}

bool provider_container(const struct credential_settings *settings, struct access_key *key, struct error *err)
{
	const char *relative = environment_get(settings->environment, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
	const char *full = environment_get(settings->environment, "AWS_CONTAINER_CREDENTIALS_FULL_URI");
	const char *file = environment_get(settings->environment, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
	SCOPED(http_request) request = { .no_proxy = true };

	if (!relative && !full)
		return true;
	AUTO_FREE char *token =
		file ? token_file_read(file, err)
		     : string_copy(environment_get(settings->environment, "AWS_CONTAINER_AUTHORIZATION_TOKEN"));

	request.url = relative ? string_format("http://" CONTAINER_HOST "%s", relative) : string_copy(full);
	if (token)
		http_request_header(&request, "Authorization", "%s", token);
	return ((token || !file) && check_container_url(request.url, err) &&
		call_for_key(settings, &request, key, err)) ||
	       error_wrap(err, "container credentials");
}

/* One quick attempt, since most machines have no such service. Returns the status, or 0. */
static int ask_instance(const struct credential_settings *settings, const char *path, const char *token,
			struct buffer *reply)
{
	const char *given = environment_get(settings->environment, "AWS_EC2_METADATA_SERVICE_ENDPOINT");
	const char *timeout = environment_get(settings->environment, "AWS_METADATA_SERVICE_TIMEOUT");
	AUTO_FREE char *base = url_base(given ? given : "http://" INSTANCE_HOST);
	SCOPED(http_request) request = { .no_proxy = true, .no_redirects = true };
	uint64_t seconds = 1;
	struct error ignored;

	if (timeout)
		text_to_u64(timeout, &seconds);
	request.stall_seconds = (double)MAX(seconds, 1);
	request.url = string_format("%s/latest/%s", base, path);
	if (!token) {
		request.method = "PUT";
		http_request_header(&request, "X-aws-ec2-metadata-token-ttl-seconds", "60");
	} else if (*token) {
		http_request_header(&request, "X-aws-ec2-metadata-token", "%s", token);
	}
	AUTO(http_response) *response = http_send(settings->http, &request, &ignored);

	if (!response || !reader_all(&response->body, reply, REPLY_LIMIT, &ignored))
		return 0;
	if (response->status != 200)
		buffer_truncate(reply, 0);
	return response->status;
}

bool provider_instance(const struct credential_settings *settings, struct access_key *key, struct error *err)
{
	static const char roles[] = "meta-data/iam/security-credentials/";
	SCOPED(buffer) token = { 0 }, role = { 0 }, reply = { 0 };

	if (environment_is_true(settings->environment, "AWS_EC2_METADATA_DISABLED"))
		return true;
	/* Without a token the older protocol is tried: its reply also gets through to containers one hop away. */
	ask_instance(settings, "api/token", NULL, &token);
	if (!token.size && settings->needs_metadata_token)
		return true;
	if (ask_instance(settings, roles, buffer_text(&token), &role) != 200 || !role.size)
		return true;
	AUTO_FREE char *path = string_format("%s%.*s", roles, (int)strcspn(role.data, "\r\n"), role.data);

	if (ask_instance(settings, path, buffer_text(&token), &reply) != 200)
		return error_set(err, "instance metadata names a role, but gives no key for it");
	return key_from_json(&reply, key, err) || error_wrap(err, "instance metadata");
}

bool provider_alibaba_uri(const struct credential_settings *settings, struct access_key *key, struct error *err)
{
	SCOPED(http_request) request = { .no_proxy = true };

	request.url = string_copy(environment_get(settings->environment, "ALIBABA_CLOUD_CREDENTIALS_URI"));
	return !request.url || call_for_key(settings, &request, key, err) ||
	       error_wrap(err, "ALIBABA_CLOUD_CREDENTIALS_URI");
}
