#include "compression_estimate.h"

#include "databake/base/text.h"
#include "databake/io/compress.h"

#define SAMPLE_SIZE (32 * KiB)
/* After each sample, this many times its size is skipped, which keeps the cost near 1% of hashing. */
#define SAMPLE_SPACING 256
#define MIN_SIZE_TO_ADVISE 1000000

struct compression_estimate {
	struct compressor *compressor;
	_Atomic uint64_t before, after;
};

struct compression_estimate *compression_estimate_open(void)
{
	struct compression_estimate *estimate = NEW(struct compression_estimate);

	estimate->compressor = compressor_open((struct compression){ COMPRESSION_ZSTD, 1 });
	return estimate;
}

void compression_estimate_sample(struct compression_estimate *estimate, struct compression_sampler *sampler,
				 const void *data, size_t size)
{
	if (size > sampler->until_next) {
		size_t length = MIN(size, SAMPLE_SIZE), made = 0;
		const char *sample = (const char *)data + (size - length) / 2;
		char packed[SAMPLE_SIZE];

		if (compression_may_help(sample, length))
			made = compressor_run(estimate->compressor, sample, length, packed, length);
		sampler->share = made ? (double)made / (double)length : 1;
		sampler->until_next = size + length * SAMPLE_SPACING;
	}
	sampler->until_next -= size;
	estimate->before += size;
	estimate->after += (uint64_t)((double)size * sampler->share);
}

void compression_estimate_advise(const struct compression_estimate *estimate, bool is_stored_twice,
				 struct report *report)
{
	if (estimate->before < MIN_SIZE_TO_ADVISE || estimate->after > estimate->before / 2)
		return;
	unsigned percent = (unsigned)(estimate->after * 100 / estimate->before + 1);

	if (is_stored_twice)
		report_notice(
			report,
			"this data compresses well: --compress zstd would store about %u%% of its size, as tar and as "
			"EROFS, and a node would fetch about %u%%",
			2 * percent, percent);
	else
		report_notice(report, "this data compresses well: --compress zstd would store about %u%% of its size",
			      percent);
}

void compression_estimate_close(struct compression_estimate *estimate)
{
	if (estimate)
		compressor_close(estimate->compressor);
	free(estimate);
}
