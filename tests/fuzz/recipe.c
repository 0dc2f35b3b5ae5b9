#include "../../src/recipe/parse.h"
#include "databake/base/text.h"

static void try_as_lock(const struct buffer *text)
{
	struct source_pin pin = { .uri = buffer_text(text), .revision = buffer_text(text) };
	SCOPED(buffer) empty = { 0 };
	struct error err;

	buffer_add_string(&empty, "{\"databake-lock\": 1, \"sources\": []}");
	AUTO(lock) *given = lock_parse("r.lock", text, &err);
	AUTO(lock) *bare = lock_parse("r.lock", &empty, &err);

	if (given)
		lock_on_pins(given, &pin, 1, &err);
	if (lock_on_pins(bare, &pin, 1, &err))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(buffer) text = { 0 };
	SCOPED(build_options) options = { 0 };
	SCOPED(strings) written = { 0 };
	struct error err = { 0 };

	buffer_add(&text, data, size);
	if (!text_decode_file(&text, &err))
		return 0;
	try_as_lock(&text);
	if (recipe_parse("dir/r.yaml", &text, NULL, &options, &written, &err)) {
		/* The lock file pairs the two by position. */
		if (!written.count || written.count != options.sources.count)
			abort();
	} else if (err.kind != ERROR_USAGE || !text_after(err.message, "dir/r.yaml:")) {
		abort();
	}
	return 0;
}
