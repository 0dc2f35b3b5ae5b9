#include "mount_check.h"

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/mount/mounted.h"

#define WATCH_SECONDS 1
#define PROGRESS_SECONDS 30

/* ERROR_TRANSIENT means that the data is on its way. */
static bool check_cached(const struct mounted_image *image, struct error *err)
{
	const struct prefetch_status *status = &image->status.prefetch;
	struct short_text cached = text_of_size(status->cached_bytes), total = text_of_size(status->total_bytes);

	if (image->writable)
		return error_set(err, "a writable mount does not tell what is cached");
	switch (status->state) {
	case PREFETCH_COMPLETE:
		return true;
	case PREFETCH_FILLING:
		return error_of_kind(err, ERROR_TRANSIENT, "the cache holds %s of %s so far", cached.text, total.text);
	case PREFETCH_IDLE:
		error_of_kind(err, ERROR_TRANSIENT, "the mount has not begun to fill the cache");
		return error_hint(err,
				  "--prefetch makes it begin, as does the attribute `prefetch: all` of a pod's volume");
	case PREFETCH_CACHE_FULL:
		error_set(err, "the dataset does not fit in the cache: it takes %s", total.text);
		return error_hint(err, "raise --cache-size, or the chart's cache.size; jobs can read it without that");
	default:
		error_set(err, "fetching failed after %s of %s", cached.text, total.text);
		return error_hint(err, "the log of the mount, or of the node's mounter, says why");
	}
}

static bool watch_mount(struct invocation *invocation, bool cached, struct error *err)
{
	struct mounted_image image;
	double next_notice = 0;
	bool was_ready = false;

	do {
		if (!mounted_image_at(invocation->operands.items[0], &image, err))
			return false;
		bool ready = !cached || check_cached(&image, err);

		if (!ready && err->kind != ERROR_TRANSIENT)
			return false;
		if (ready && !was_ready)
			report_notice(invocation->report, cached ? "all the data is there" : "the mount answers");
		if (!ready && clock_seconds() >= next_notice) {
			report_notice(invocation->report, "%s", err->message);
			next_notice = clock_seconds() + PROGRESS_SECONDS;
		}
		was_ready = ready;
	} while (cancel_sleep(WATCH_SECONDS, err));
	return true;
}

bool check_mount(struct invocation *invocation, bool cached, bool watch, struct error *err)
{
	const char *dir = invocation->operands.items[0];
	struct mounted_image image;

	if (watch)
		return watch_mount(invocation, cached, err);
	if (!mounted_image_at(dir, &image, err) || (cached && !check_cached(&image, err)))
		return false;
	AUTO_JSON json_t *result = json_pack(
		"{s:s?, s:o, s:s, s:b}", "digest", image.has_digest ? digest_format(&image.status.digest).text : NULL,
		"folder", json_of_name(dir), "method", image.fuse ? "fuse" : "kernel", "writable", image.writable);

	if (invocation->common.json)
		print_json(result);
	return true;
}
