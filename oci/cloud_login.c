#include "cloud_login.h"

#include <regex.h>
#include <string.h>

#include "databake/cloud/aws_credentials.h"
#include "databake/cloud/tokens.h"
#include "databake/net/url.h"

#define PORT "(:[0-9]+)?$"
#define GOOGLE_SCOPE "https://www.googleapis.com/auth/cloud-platform"
/* A token for this is good for nothing but registries. */
#define AZURE_RESOURCE "https://containerregistry.azure.net"
#define AZURE_USER "00000000-0000-0000-0000-000000000000"

/* A looser pattern for ECR would take in the host of anybody's S3 bucket. */
static const char *const patterns[] = {
	[CLOUD_AWS] = "^[0-9]{12}\\.dkr[.-]ecr(-fips)?\\.[a-z]+(-[a-z]+)+-[0-9]+\\.(amazonaws\\.(com|com\\.cn|eu)|"
		      "on\\.aws|on\\.amazonwebservices\\.com\\.cn|c2s\\.ic\\.gov|sc2s\\.sgov\\.gov|cloud\\.adc-e\\.uk|"
		      "csp\\.hci\\.ic\\.gov)" PORT,
	[CLOUD_GOOGLE] =
		"^([a-z0-9-]+-docker\\.pkg\\.dev|docker\\.[a-z0-9-]+\\.rep\\.pkg\\.dev|([a-z]+\\.)?gcr\\.io)" PORT,
	[CLOUD_AZURE] = "^[a-z0-9-]+(\\.[a-z0-9]+\\.geo)?\\.azurecr\\.(io|cn|us)" PORT,
};

enum cloud cloud_of_registry(const char *host)
{
	for (enum cloud cloud = CLOUD_AWS; cloud < COUNT_OF(patterns); cloud++) {
		regex_t pattern;

		if (regcomp(&pattern, patterns[cloud], REG_EXTENDED | REG_NOSUB) != 0)
			continue;
		bool matches = regexec(&pattern, host, 0, NULL, 0) == 0;

		regfree(&pattern);
		if (matches)
			return cloud;
	}
	return CLOUD_NONE;
}

static bool log_in_to_aws(struct credentials *credentials, const char *host, const struct store_options *options,
			  struct error *err)
{
	const char *start = strchr(strstr(host, "ecr"), '.') + 1;
	AUTO_FREE char *region = string_copy_n(start, strcspn(start, "."));
	SCOPED(buffer) login = { 0 };

	if (!aws_registry_login(options->http, options->environment, region, &login, err))
		return false;
	char *password = login.data, *user = strsep(&password, ":");

	if (password)
		credentials_set(credentials, user, password);
	return true;
}

static bool log_in_to_google(struct credentials *credentials, const struct store_options *options, struct error *err)
{
	SCOPED(access_token) token = { 0 };

	if (!google_token(&(struct token_settings){ options->http, options->environment, GOOGLE_SCOPE }, &token, err))
		return false;
	if (token.text)
		credentials_set(credentials, "oauth2accesstoken", token.text);
	return true;
}

static bool log_in_to_azure(struct credentials *credentials, const char *host, const struct store_options *options,
			    struct error *err)
{
	AUTO_FREE char *url = string_format("https://%s/oauth2/exchange", host);
	SCOPED(access_token) token = { 0 };
	SCOPED(buffer) form = { 0 };

	if (!azure_token(&(struct token_settings){ options->http, options->environment, AZURE_RESOURCE }, &token, err))
		return false;
	if (!token.text)
		return true;
	url_add_field(&form, "grant_type", "access_token");
	url_add_field(&form, "service", host);
	url_add_field(&form, "tenant", environment_get(options->environment, "AZURE_TENANT_ID"));
	url_add_field(&form, "access_token", token.text);
	AUTO_FREE char *refresh_token = token_exchange(options->http, url, &form, "refresh_token", NULL, err);

	if (refresh_token)
		credentials_set(credentials, AZURE_USER, refresh_token);
	return refresh_token != NULL;
}

bool cloud_login_find(struct credentials *credentials, const char *host, const struct store_options *options,
		      struct error *err)
{
	static const char *const origins[] = { [CLOUD_AWS] = "the AWS role or key",
					       [CLOUD_GOOGLE] = "Google's default credentials",
					       [CLOUD_AZURE] = "the Azure identity" };
	/* Such a login opens more than this registry, so it is not sent in the clear. */
	enum cloud cloud = options->plain_http || !options->http ? CLOUD_NONE : cloud_of_registry(host);

	if ((cloud == CLOUD_AWS && !log_in_to_aws(credentials, host, options, err)) ||
	    (cloud == CLOUD_GOOGLE && !log_in_to_google(credentials, options, err)) ||
	    (cloud == CLOUD_AZURE && !log_in_to_azure(credentials, host, options, err))) {
		if (err->kind == ERROR_CANCELLED)
			return false;
		report_warning(options->report, "logging in to %s with %s: %s", host, origins[cloud], err->message);
	}
	if (!credentials_are_empty(credentials))
		credentials->origin = string_copy(origins[cloud]);
	return true;
}
