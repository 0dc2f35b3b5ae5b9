/* A token of Google Cloud, from Application Default Credentials: a file, or else the metadata server. */
#include <openssl/pem.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/net/url.h"
#include "token_service.h"

#define FILE_LIMIT MiB
#define TOKEN_URL "https://oauth2.googleapis.com/token"
#define METADATA_HOST "metadata.google.internal"
#define ALL_SCOPES "https://www.googleapis.com/auth/cloud-platform"
#define ASSERTION_SECONDS 3600

/* JSON Web Tokens have the alphabet for URLs, and no padding. */
static void add_part(struct buffer *out, const void *data, size_t size)
{
	size_t start = out->size;

	base64_add(out, data, size);
	buffer_truncate(out, start + strcspn(out->data + start, "="));
	for (char *at = out->data + start; (at = strpbrk(at, "+/"));)
		*at = *at == '+' ? '-' : '_';
}

static bool add_signature(struct buffer *jwt, const char *pem)
{
	BIO *text = BIO_new_mem_buf(pem, -1);
	EVP_PKEY *key = PEM_read_bio_PrivateKey(text, NULL, NULL, (void *)"");
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	uint8_t signature[2048];
	size_t size = sizeof(signature);
	bool is_signed = key && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
			 EVP_DigestSign(context, signature, &size, (const uint8_t *)jwt->data, jwt->size) == 1;

	buffer_add_char(jwt, '.');
	add_part(jwt, signature, is_signed ? size : 0);
	EVP_MD_CTX_free(context);
	EVP_PKEY_free(key);
	BIO_free(text);
	return is_signed;
}

static bool ask_as_service_account(const json_t *file, const char *scope, struct buffer *form, struct error *err)
{
	static const char header[] = "{\"alg\":\"RS256\",\"typ\":\"JWT\"}";
	json_int_t now = time(NULL);
	json_auto_t *claims = json_pack("{s:s, s:s, s:s, s:I, s:I}", "iss", token_field(file, "client_email"), "scope",
					scope, "aud", TOKEN_URL, "iat", now, "exp", now + ASSERTION_SECONDS);
	AUTO_FREE char *text = claims ? json_dumps(claims, JSON_COMPACT) : NULL;
	SCOPED(buffer) jwt = { 0 };

	if (!text || !token_field(file, "private_key"))
		return error_set(err, "it lacks client_email or private_key");
	add_part(&jwt, header, strlen(header));
	buffer_add_char(&jwt, '.');
	add_part(&jwt, text, strlen(text));
	if (!add_signature(&jwt, token_field(file, "private_key")))
		return error_set(err, "its private_key is damaged");
	url_add_field(form, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
	url_add_field(form, "assertion", jwt.data);
	return true;
}

static void ask_as_user(const json_t *file, struct buffer *form)
{
	static const char *const fields[] = { "client_id", "client_secret", "refresh_token" };

	url_add_field(form, "grant_type", "refresh_token");
	for (size_t i = 0; i < COUNT_OF(fields); i++)
		url_add_field(form, fields[i], token_field(file, fields[i]));
}

/* The token of another provider, such as a Kubernetes cluster or GitHub Actions. */
static char *read_subject(struct http_client *http, const json_t *source, struct error *err)
{
	const char *path = token_field(source, "file"), *name;
	const char *field = token_field(json_object_get(source, "format"), "subject_token_field_name");
	SCOPED(http_request) request = { .url = string_copy(token_field(source, "url")) };
	json_t *value;

	if (path && !field)
		return token_file_read(path, err);
	if (!field || (!path && !request.url)) {
		error_set(err, "its credential_source is neither a file nor a URL that gives JSON");
		return NULL;
	}
	json_object_foreach(json_object_get(source, "headers"), name, value)
	{
		if (json_is_string(value))
			http_request_header(&request, name, "%s", json_string_value(value));
	}
	json_auto_t *document = path ? json_load_file(path, 0, NULL) : token_service_call(http, &request, err);

	if ((path || document) && !token_field(document, field))
		error_set(err, "its credential_source gives no %s", field);
	return string_copy(token_field(document, field));
}

static bool ask_as_workload(struct http_client *http, const json_t *file, const char *scope, struct buffer *form,
			    struct error *err)
{
	AUTO_FREE char *subject = read_subject(http, json_object_get(file, "credential_source"), err);

	url_add_field(form, "grant_type", "urn:ietf:params:oauth:grant-type:token-exchange");
	url_add_field(form, "audience", token_field(file, "audience"));
	url_add_field(form, "scope", scope);
	url_add_field(form, "requested_token_type", "urn:ietf:params:oauth:token-type:access_token");
	url_add_field(form, "subject_token_type", token_field(file, "subject_token_type"));
	url_add_field(form, "subject_token", subject);
	return subject != NULL;
}

static bool ask_directly(struct http_client *http, const json_t *file, const char *scope, struct access_token *token,
			 struct error *err)
{
	const char *type = token_field(file, "type") ? token_field(file, "type") : "none";
	const char *url = token_field(file, json_object_get(file, "token_url") ? "token_url" : "token_uri");
	SCOPED(buffer) form = { 0 };
	bool asks = true;

	if (strcmp(type, "service_account") == 0)
		asks = ask_as_service_account(file, scope, &form, err);
	else if (strcmp(type, "external_account") == 0)
		asks = ask_as_workload(http, file, scope, &form, err);
	else if (strcmp(type, "authorized_user") == 0)
		ask_as_user(file, &form);
	else
		return error_set(err, "databake does not read credentials of the type %.40s", type);
	return asks &&
	       (token->text = token_exchange(http, url ? url : TOKEN_URL, &form, "access_token", &token->seconds, err));
}

static bool impersonate(const struct token_settings *settings, const json_t *file, const char *url,
			struct access_token *token, struct error *err)
{
	json_auto_t *wish =
		json_pack("{s:[s], s:O*}", "scope", settings->scope, "delegates", json_object_get(file, "delegates"));
	AUTO_FREE char *body = memory_checked(json_dumps(wish, JSON_COMPACT)), *own = TAKE(token->text);
	SCOPED(http_request) request = { "POST", string_copy(url), .body = body, .body_size = strlen(body) };

	http_request_header(&request, "Content-Type", "application/json");
	http_request_header(&request, "Authorization", "Bearer %s", own);
	json_auto_t *reply = token_service_call(settings->http, &request, err);

	token->text = string_copy(token_field(reply, "accessToken"));
	token->seconds = difftime(text_to_time(token_field(reply, "expireTime")), time(NULL));
	return token->text || (reply && error_set(err, "the service account's token was not given"));
}

static bool ask_by_file(const struct token_settings *settings, const struct buffer *text, struct access_token *token,
			struct error *err)
{
	json_auto_t *file = json_loadb(buffer_text(text), text->size, 0, NULL);
	const char *account = token_field(file, "service_account_impersonation_url");
	const json_t *source = json_object_get(file, "source_credentials");

	if (!file)
		return error_set(err, "it is not JSON");
	return ask_directly(settings->http, source ? source : file, account ? ALL_SCOPES : settings->scope, token,
			    err) &&
	       (!account || impersonate(settings, file, account, token, err));
}

bool google_token(const struct token_settings *settings, struct access_token *token, struct error *err)
{
	const struct environment *environment = settings->environment;
	const char *named = environment_get(environment, "GOOGLE_APPLICATION_CREDENTIALS");
	const char *dir = environment_get(environment, "CLOUDSDK_CONFIG");
	const char *host = environment_get(environment, "GCE_METADATA_HOST");
	AUTO_FREE char *usual =
		string_format("%s/application_default_credentials.json", dir ? dir : "~/.config/gcloud");
	AUTO_FREE char *path = named ? string_copy(named) : environment_expand_home(environment, usual);
	SCOPED(buffer) text = { 0 };

	token->origin = named ? "GOOGLE_APPLICATION_CREDENTIALS" : "gcloud's application default login";
	/* People put the key itself into the variable, which a message must then not show. */
	if (named && strpbrk(named, "{\n"))
		return error_set(err, "GOOGLE_APPLICATION_CREDENTIALS must name a file, and holds its text");
	if (path && file_read_text(path, &text, FILE_LIMIT, err))
		return ask_by_file(settings, &text, token, err) || error_wrap(err, "%s", path);
	if (named || (path && err->kind != ERROR_MISSING))
		return false;
	AUTO_FREE char *url = string_format("http://%s/computeMetadata/v1/instance/service-accounts/default/token",
					    host ? host : METADATA_HOST);

	token->origin = "the metadata server";
	return environment_is_true(environment, "NO_GCE_CHECK") ||
	       token_ask_metadata(settings->http, url, "Metadata-Flavor: Google", token, err);
}
