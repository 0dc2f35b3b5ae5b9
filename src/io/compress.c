#include "databake/io/compress.h"

#include <libdeflate.h>
#include <limits.h>
#include <lz4.h>
#include <lz4hc.h>
#include <pthread.h>
#include <string.h>
#include <strings.h>
#include <zstd.h>

#include "databake/base/text.h"

#define WINDOW 256
#define WINDOW_STRIDE (8 * KiB)
#define WINDOWS_MIN 4

static const struct codec_row {
	const char *name, *version;
	int default_level, max_level;
} codecs[] = {
	[COMPRESSION_NONE] = { "none", "" },
	[COMPRESSION_ZSTD] = { "zstd", NULL, 3, 19 },
	[COMPRESSION_GZIP] = { "gzip", LIBDEFLATE_VERSION_STRING, 6, 12 },
	[COMPRESSION_LZ4] = { "lz4", NULL, 1, LZ4HC_CLEVEL_MAX },
};

const char *const compression_names[] = { "zstd", "gzip", "lz4", "none", NULL };

struct compression compression_default(enum compression_kind kind)
{
	return (struct compression){ kind, codecs[kind].default_level };
}

const char *compression_name(enum compression_kind kind)
{
	return codecs[kind].name;
}

const char *compression_version(enum compression_kind kind)
{
	if (kind == COMPRESSION_ZSTD)
		return ZSTD_versionString();
	return kind == COMPRESSION_LZ4 ? LZ4_versionString() : codecs[kind].version;
}

bool compression_parse(struct compression *compression, const char *text, struct error *err)
{
	size_t length = strcspn(text, ":");
	uint64_t level;

	for (size_t kind = 0; kind < COUNT_OF(codecs); kind++) {
		const struct codec_row *codec = &codecs[kind];

		if (length != strlen(codec->name) || strncasecmp(text, codec->name, length) != 0)
			continue;
		*compression = compression_default((enum compression_kind)kind);
		if (!text[length])
			return true;
		if (!codec->max_level)
			return error_of_kind(err, ERROR_USAGE, "none takes no level");
		if (!text_to_u64(text + length + 1, &level) || !level || level > (uint64_t)codec->max_level)
			return error_of_kind(err, ERROR_USAGE, "the level of %s is from 1 to %d, not \"%s\"",
					     codec->name, codec->max_level, text + length + 1);
		compression->level = (int)level;
		return true;
	}
	return error_of_kind(err, ERROR_USAGE, "\"%s\" is not one of: zstd, gzip, lz4, none", text);
}

struct compressor {
	struct compression setting;
	pthread_mutex_t lock;
	struct {
		void **items;
		size_t count, capacity;
	} idle;
};

struct compressor *compressor_open(struct compression compression)
{
	struct compressor *compressor = NEW(struct compressor);

	compressor->setting = compression;
	pthread_mutex_init(&compressor->lock, NULL);
	return compressor;
}

struct compression compressor_setting(const struct compressor *compressor)
{
	return compressor->setting;
}

void compressor_close(struct compressor *compressor)
{
	if (!compressor)
		return;
	for (size_t i = 0; i < compressor->idle.count; i++) {
		if (compressor->setting.kind == COMPRESSION_ZSTD)
			ZSTD_freeCCtx(compressor->idle.items[i]);
		else if (compressor->setting.kind == COMPRESSION_GZIP)
			libdeflate_free_compressor(compressor->idle.items[i]);
		else
			free(compressor->idle.items[i]);
	}
	pthread_mutex_destroy(&compressor->lock);
	free(compressor->idle.items);
	free(compressor);
}

static void *take_state(struct compressor *compressor)
{
	void *state = NULL;

	pthread_mutex_lock(&compressor->lock);
	if (compressor->idle.count)
		state = compressor->idle.items[--compressor->idle.count];
	pthread_mutex_unlock(&compressor->lock);
	if (state)
		return state;
	if (compressor->setting.kind == COMPRESSION_ZSTD)
		return memory_checked(ZSTD_createCCtx());
	if (compressor->setting.kind == COMPRESSION_GZIP)
		return memory_checked(libdeflate_alloc_compressor(compressor->setting.level));
	return memory_zeroed(1, (size_t)MAX(LZ4_sizeofStateHC(), LZ4_sizeofState()));
}

static size_t run_codec(struct compression setting, void *state, const void *data, size_t size, void *out,
			size_t capacity)
{
	size_t made;

	if (setting.kind == COMPRESSION_GZIP)
		return libdeflate_zlib_compress(state, data, size, out, capacity);
	if (setting.kind == COMPRESSION_LZ4 && setting.level == 1)
		return (size_t)LZ4_compress_fast_extState(state, data, out, (int)size, (int)MIN(capacity, INT_MAX), 1);
	if (setting.kind == COMPRESSION_LZ4)
		return (size_t)LZ4_compress_HC_extStateHC(state, data, out, (int)size, (int)MIN(capacity, INT_MAX),
							  setting.level);
	made = ZSTD_compressCCtx(state, out, capacity, data, size, setting.level);
	return ZSTD_isError(made) ? 0 : made;
}

size_t compressor_run(struct compressor *compressor, const void *data, size_t size, void *out, size_t capacity)
{
	void *state;
	size_t made;

	if (compressor->setting.kind == COMPRESSION_NONE || size > LZ4_MAX_INPUT_SIZE)
		return 0;
	state = take_state(compressor);
	made = run_codec(compressor->setting, state, data, size, out, capacity);
	pthread_mutex_lock(&compressor->lock);
	LIST_PUSH(&compressor->idle, state);
	pthread_mutex_unlock(&compressor->lock);
	return made;
}

/* Whether equal bytes meet at least `tenths` / 10 times as often as they would in noise. Integers keep it portable. */
static bool is_skewed(const uint32_t *counts, uint64_t total, unsigned tenths)
{
	uint64_t pairs = 0;

	for (size_t i = 0; i < 256; i++)
		pairs += (uint64_t)counts[i] * counts[i] - counts[i];
	return pairs * 256 * 10 >= total * (total - 1) * tenths;
}

bool compression_may_help(const void *data, size_t size)
{
	size_t windows = MIN(MAX(size / WINDOW_STRIDE, WINDOWS_MIN), 4096), stride = size / windows;
	uint32_t all[256] = { 0 };

	if (stride < 2 * WINDOW)
		return true;
	/* One window of text is enough; a slight skew counts only over them all. */
	for (size_t i = 0; i < windows; i++) {
		const uint8_t *window = (const uint8_t *)data + i * stride + (stride - WINDOW) / 2;
		uint32_t counts[256] = { 0 };

		for (size_t j = 0; j < WINDOW; j++) {
			counts[window[j]]++;
			all[window[j]]++;
		}
		if (is_skewed(counts, WINDOW, 20))
			return true;
	}
	return is_skewed(all, windows * WINDOW, 12);
}

static bool inflate_block(const void *data, size_t size, void *out, size_t capacity, size_t *made)
{
	struct libdeflate_decompressor *state = memory_checked(libdeflate_alloc_decompressor());
	bool ok = libdeflate_zlib_decompress(state, data, size, out, capacity, made) == LIBDEFLATE_SUCCESS;

	libdeflate_free_decompressor(state);
	return ok;
}

bool decompress_block(enum compression_kind kind, const void *data, size_t size, void *out, size_t capacity,
		      size_t *made, struct error *err)
{
	bool ok = false;

	if (kind == COMPRESSION_ZSTD) {
		*made = ZSTD_decompress(out, capacity, data, size);
		ok = !ZSTD_isError(*made);
	} else if (kind == COMPRESSION_GZIP) {
		ok = inflate_block(data, size, out, capacity, made);
	} else if (kind == COMPRESSION_LZ4 && size <= INT_MAX) {
		int result = LZ4_decompress_safe(data, out, (int)size, (int)MIN(capacity, INT_MAX));

		*made = (size_t)result;
		ok = result >= 0;
	}
	return ok || error_of_kind(err, ERROR_DAMAGED, "a %s block is malformed", compression_name(kind));
}
