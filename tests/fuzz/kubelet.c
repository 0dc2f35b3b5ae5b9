/* The input as a CredentialProviderConfig, a duration and a pull secret. */
#include "../../oci/auth_file.h"
#include "../../oci/kubelet_config.h"
#include "../../oci/kubelet_match.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct reference image = { .host = (char *)"a.test:1", .repository = (char *)"b/c" };
	AUTO(store_credentials) *list = store_credentials_open();
	SCOPED(kubelet_config) config = { 0 };
	SCOPED(credentials) found = { 0 };
	SCOPED(buffer) text = { 0 };
	struct error err;
	double seconds;

	buffer_add(&text, data, size);
	kubelet_config_parse(&config, "config", &text, &err);
	if (kubelet_parse_duration(buffer_text(&text), &seconds) && !(seconds >= 0))
		abort();
	kubelet_pattern_matches(buffer_text(&text), &image);
	store_credentials_set_configs(list, (const char *[]){ buffer_text(&text) }, 1, &err);
	store_credentials_find(list, &image, NULL, &(size_t){ 1 }, &found);
	return 0;
}
