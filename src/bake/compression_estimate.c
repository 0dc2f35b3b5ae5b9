#include "compression_estimate.h"

#include "databake/base/text.h"
#include "databake/io/compress.h"

#define SAMPLE_SIZE (32 * KiB)
/* This many samples' worth is passed over after each, which keeps their cost near 1% of hashing. */
#define SAMPLE_SPACING 256
#define LEAST_WORTH_MENTION 1000000

struct shrink {
	struct compressor *compressor;
	_Atomic uint64_t before, after;
};

struct shrink *shrink_open(void)
{
	struct shrink *shrink = NEW(struct shrink);

	shrink->compressor = compressor_open((struct compression){ COMPRESSION_ZSTD, 1 });
	return shrink;
}

void shrink_sample(struct shrink *shrink, struct shrink_sampler *sampler, const void *data, size_t size)
{
	if (size > sampler->until_next) {
		size_t length = MIN(size, SAMPLE_SIZE), made = 0;
		const char *sample = (const char *)data + (size - length) / 2;
		char packed[SAMPLE_SIZE];

		if (compression_may_help(sample, length))
			made = compressor_run(shrink->compressor, sample, length, packed, length);
		sampler->share = made ? (double)made / (double)length : 1;
		sampler->until_next = size + length * SAMPLE_SPACING;
	}
	sampler->until_next -= size;
	shrink->before += size;
	shrink->after += (uint64_t)((double)size * sampler->share);
}

void shrink_advise(const struct shrink *shrink, struct report *report)
{
	if (shrink->before >= LEAST_WORTH_MENTION && shrink->after <= shrink->before / 2)
		report_notice(report,
			      "this data compresses well: --compress zstd would shrink it to about %u%% of its size",
			      (unsigned)(shrink->after * 100 / shrink->before + 1));
}

void shrink_close(struct shrink *shrink)
{
	if (shrink)
		compressor_close(shrink->compressor);
	free(shrink);
}
