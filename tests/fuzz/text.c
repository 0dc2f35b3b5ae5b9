/* Text files in any encoding, ignore rules, sizes and paths. */
#include <assert.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/tree/ignore.h"
#include "databake/tree/path.h"
#include "databake/tree/sample.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(buffer) text = { 0 };
	SCOPED(buffer) printable = { 0 };
	SCOPED(buffer) encoded = { 0 };
	SCOPED(strings) rules = { 0 };
	struct error err;
	uint64_t bytes;
	char *rest, *path;
	bool decoded;

	buffer_add(&text, data, size);
	if (!text_decode_file(&text, &err))
		return 0;
	text_to_size(text.data, &bytes);
	text_to_seconds(text.data, &bytes);
	text_add_printable(&printable, text.data);
	assert(text_is_utf8(buffer_text(&printable)) && !strpbrk(buffer_text(&printable), "\033\r\n"));
	buffer_add_string(&encoded, "");
	text_add_percent_encoded(&encoded, text.data, "/");
	decoded = text_percent_decode(encoded.data);
	assert(decoded && strcmp(encoded.data, text.data) == 0);
	rest = text.data;
	path = text_next_line(&rest);
	ignore_parse(&rules, rest);
	if (!path || !path_clean(path, &err) || !path_check(path, &err))
		return 0;
	AUTO(pattern_set) *set = ignore_index(&rules);
	bool ignored = false;

	for (size_t i = 0; i < rules.count; i++)
		if (path_matches_whole(rules.items[i] + (*rules.items[i] == '!'), path, size % 2))
			ignored = *rules.items[i] != '!';
	assert(ignore_matches(set, path, size % 2) == ignored);
	sample_takes(path, 50, 0);
	return 0;
}
