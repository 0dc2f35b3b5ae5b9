/* A token of Microsoft Entra: for a workload identity, a service principal's secret, or the machine's identity. */
#include "databake/net/url.h"
#include "token_service.h"

#define AUTHORITY "https://login.microsoftonline.com"
#define METADATA_SERVER "http://169.254.169.254"

static bool ask_machine(const struct token_settings *settings, struct access_token *token, struct error *err)
{
	const char *given = environment_get(settings->environment, "AZURE_POD_IDENTITY_AUTHORITY_HOST");
	AUTO_FREE char *server = url_base(given ? given : METADATA_SERVER);
	SCOPED(buffer) url = { 0 };

	buffer_format(&url, "%s/metadata/identity/oauth2/token?api-version=2018-02-01", server);
	url_add_field(&url, "resource", settings->scope);
	url_add_field(&url, "client_id", environment_get(settings->environment, "AZURE_CLIENT_ID"));
	token->origin = "the machine's managed identity";
	return token_ask_metadata(settings->http, url.data, "Metadata: true", token, err);
}

/* Azure Machine Learning gives its compute's identity at an address of its own. */
static bool ask_compute(const struct token_settings *settings, const char *endpoint, const char *secret,
			struct access_token *token, struct error *err)
{
	AUTO_FREE char *header = string_format("secret: %s", secret);
	SCOPED(buffer) url = { 0 };

	buffer_format(&url, "%s?api-version=2017-09-01", endpoint);
	url_add_field(&url, "resource", settings->scope);
	url_add_field(&url, "clientid", environment_get(settings->environment, "AZURE_CLIENT_ID"));
	token->origin = "MSI_ENDPOINT";
	return token_ask_metadata(settings->http, url.data, header, token, err);
}

bool azure_token(const struct token_settings *settings, struct access_token *token, struct error *err)
{
	const struct environment *environment = settings->environment;
	const char *tenant = environment_get(environment, "AZURE_TENANT_ID");
	const char *client = environment_get(environment, "AZURE_CLIENT_ID");
	const char *secret = environment_get(environment, "AZURE_CLIENT_SECRET");
	const char *file = environment_get(environment, "AZURE_FEDERATED_TOKEN_FILE");
	const char *given = environment_get(environment, "AZURE_AUTHORITY_HOST");
	const char *compute = environment_get(environment, "MSI_ENDPOINT");
	const char *compute_secret = environment_get(environment, "MSI_SECRET");
	SCOPED(buffer) form = { 0 };

	if (!secret && !file)
		return compute && compute_secret ? ask_compute(settings, compute, compute_secret, token, err)
						 : ask_machine(settings, token, err);
	token->origin = secret ? "AZURE_CLIENT_SECRET" : "AZURE_FEDERATED_TOKEN_FILE";
	if (!tenant || !client)
		return error_set(err, "%s needs AZURE_TENANT_ID and AZURE_CLIENT_ID", token->origin);
	/* The kubelet replaces the file before its token expires. */
	AUTO_FREE char *assertion = secret ? NULL : token_file_read(file, err);
	AUTO_FREE char *authority = url_base(given ? given : AUTHORITY);
	AUTO_FREE char *url = string_format("%s/%s/oauth2/v2.0/token", authority, tenant);
	AUTO_FREE char *scope = string_format("%s/.default", settings->scope);

	if (!secret && !assertion)
		return false;
	url_add_field(&form, "grant_type", "client_credentials");
	url_add_field(&form, "client_id", client);
	url_add_field(&form, "scope", scope);
	url_add_field(&form, "client_secret", secret);
	url_add_field(&form, "client_assertion", assertion);
	if (assertion)
		url_add_field(&form, "client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
	return (token->text = token_exchange(settings->http, url, &form, "access_token", &token->seconds, err)) != NULL;
}
