#include "../../src/bake/card.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(buffer) content = { 0 };
	struct error err;

	buffer_add(&content, data, size);
	json_decref(card_parse(&content, &err));
	return 0;
}
