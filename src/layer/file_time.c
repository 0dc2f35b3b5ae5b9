#include "databake/layer/file_time.h"

#include <xxhash.h>

/* Where the library has it, this header picks the processor's widest instructions. The hashes stay the same. */
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

uint32_t file_time_of_hash(uint64_t hash)
{
	return FILE_TIME_FIXED + 1 + (uint32_t)(hash % (FILE_TIME_END - FILE_TIME_FIXED - 1));
}

uint32_t file_time_of_content(const void *data, size_t size)
{
	return size ? file_time_of_hash(XXH3_64bits(data, size)) : FILE_TIME_FIXED;
}

void time_hasher_start(struct time_hasher *timer)
{
	if (!timer->state)
		timer->state = memory_checked(XXH3_createState());
	XXH3_64bits_reset(timer->state);
}

void time_hasher_add(struct time_hasher *timer, const void *data, size_t size)
{
	XXH3_64bits_update(timer->state, data, size);
}

uint32_t time_hasher_result(const struct time_hasher *timer)
{
	return file_time_of_hash(XXH3_64bits_digest(timer->state));
}

void time_hasher_release(struct time_hasher *timer)
{
	XXH3_freeState(TAKE(timer->state));
}
