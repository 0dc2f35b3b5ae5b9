/* The lists of files that shards hand to `assemble`. */
#include "../../src/bake/shard/members.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct members_cursor cursor = { (const char *)data, (const char *)data + size };
	SCOPED(tree) tree = { 0 };
	SCOPED(buffer) again = { 0 };
	struct error err;

	while (members_read(&cursor, UINT16_MAX, &tree.entries, &tree.arena, &err))
		;
	members_write(&tree.entries, &again);
	return 0;
}
