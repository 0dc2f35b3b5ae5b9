#include "databake/oci/signature.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct digest subject = { 0 };
	const struct public_keys none = { 0 };
	SCOPED(public_keys) keys = { 0 };
	SCOPED(buffer) content = { 0 };
	struct error err;

	buffer_add(&content, data, size);
	public_keys_parse(&keys, buffer_text(&content), &err);
	if (signature_of_bundle(&content, &subject, &none) == SIGNATURE_TRUSTED ||
	    signature_of_payload(&content, "AAAA", &subject, &none) == SIGNATURE_TRUSTED)
		abort();
	return 0;
}
