/* The input as a git-annex pointer or link, and as each of the files that tell of absent data. */
#include <string.h>

#include "../../src/bake/outputs.h"
#include "databake/tree/annex.h"
#include "databake/tree/path.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const names[] = { "a/x.dvc", "a/dvc.lock", "a/dvc.yaml", ".gitmodules" };
	SCOPED(outputs) outputs = { 0 };
	SCOPED(buffer) content = { 0 };
	struct error err;

	buffer_add(&content, data, size);
	annex_is_pointer(data, size);
	annex_is_link(buffer_text(&content));
	for (size_t i = 0; i < COUNT_OF(names); i++)
		outputs_read(&outputs, names[i], &content);
	for (size_t i = 0; i < outputs.count; i++) {
		AUTO_FREE char *name = outputs_locate(&outputs, &outputs.items[i]), *clean = string_copy(name);

		if (name && (!*name || !path_clean(clean, &err) || strcmp(clean, name) != 0))
			abort();
	}
	return 0;
}
