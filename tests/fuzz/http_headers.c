/* Everything that is parsed out of a response's head or a refusal's body, and the netrc file. */
#include "../../oci/registry.h"
#include "../../src/net/net.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = string_copy_n((const char *)data, size);
	struct http_response response = { .status = 429, .headers = { &text, 1, 1 } };
	SCOPED(challenge) challenge = { 0 };
	SCOPED(netrc) netrc = { 0 };
	SCOPED(strings) secrets = { 0 };
	SCOPED(url) url = { 0 };
	struct content_range range;
	struct error err;
	char code[8];

	challenge_parse(&challenge, text);
	content_range_parse(&range, text);
	retry_delay_asked(&response);
	url_parse(&url, text, &err);
	free(url_next_link("https://registry.example/v2/", text));
	free(url_resolve("https://registry.example/v2/", text));
	free(url_redact_path(text));
	secrets_add_url(&secrets, text, "");
	free(secrets_hide(&secrets, text, 4));
	free(refusal_words(text, code, sizeof(code)));
	response.headers = (struct strings){ 0 };
	response_parse(&response, text);
	strings_release(&response.headers);
	netrc_parse(&netrc, text, &(struct error){ 0 });
	return 0;
}
