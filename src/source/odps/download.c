#include "download.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "records.h"

#define MIN_POLL_SECONDS 0.1
#define MAX_POLL_SECONDS 5.0
#define START_LIMIT_SECONDS 3600
#define BATCH_SIZE (64 * KiB)

static bool name_partition(struct tunnel_download *download, const struct partition_spec *spec, struct error *err)
{
	SCOPED(buffer) text = { 0 };

	for (size_t i = 0; i < spec->keys.count; i++) {
		AUTO_FREE char *copy = string_copy(spec->values.items[i]);

		/* The tunnel has no escapes or quotes, and would take such a value for another partition's. */
		if (strpbrk(copy, ",='\"") || strcmp(text_trim(copy), spec->values.items[i]) != 0) {
			error_set(err, "the tunnel cannot name a partition whose value holds a comma, a quote or =, "
				       "or has a space at either end");
			return error_hint(err, "rename the partition, or leave it out with --exclude");
		}
		buffer_format(&text, "%s%s=%s", i ? "," : "", spec->keys.items[i], spec->values.items[i]);
	}
	download->partition = text.size ? buffer_take(&text) : NULL;
	return true;
}

/* Starts the download or, once it has an id, asks how it stands. */
static json_t *ask(struct tunnel_download *download, struct error *err)
{
	struct odps_request start = {
		"POST",
		download->path,
		{ { "downloads", "" }, { "asyncmode", "true" }, { "partition", download->partition } },
		.to_tunnel = true
	};
	struct odps_request poll = { "GET",
				     download->path,
				     { { "downloadid", download->id }, { "partition", download->partition } },
				     .to_tunnel = true };
	SCOPED(buffer) reply = { 0 };
	json_auto_t *state = NULL;

	if (!service_call(download->tunnel->service, download->id ? &poll : &start, &reply, NULL, err))
		return NULL;
	state = json_loadb(buffer_text(&reply), reply.size, 0, NULL);
	if (!download->id)
		download->id = string_copy(json_string_value(json_object_get(state, "DownloadID")));
	if (download->id && json_is_string(json_object_get(state, "Status")))
		return TAKE(state);
	error_set(err, "the tunnel's reply does not describe a download");
	error_hint(err, "check --tunnel-endpoint");
	return NULL;
}

static bool take_state(struct tunnel_download *download, const json_t *state, struct error *err)
{
	const json_t *count = json_object_get(state, "RecordCount");
	SCOPED(rendering) rendering = { 0 };

	if (!json_is_integer(count) || json_integer_value(count) < 0)
		return error_set(err, "the tunnel gives no row count");
	download->rows = (uint64_t)json_integer_value(count);
	if (rendering_make(&rendering, json_object_get(state, "Schema"), download->tunnel->options, err) &&
	    types_equal(rendering.columns, download->tunnel->rendering->columns))
		return true;
	error_set(err, "the download's columns are not those of the table");
	return error_hint(err, "if the table was just altered, run the build again");
}

bool tunnel_download_begin(struct tunnel_download *download, const struct tunnel *tunnel,
			   const struct partition_spec *spec, struct error *err)
{
	const struct table_url *address = tunnel->address;
	double deadline = clock_seconds() + START_LIMIT_SECONDS, pause = MIN_POLL_SECONDS;

	download->tunnel = tunnel;
	download->path =
		string_format("/projects/%s%s%s/tables/%s", address->project, address->schema ? "/schemas/" : "",
			      address->schema ? address->schema : "", address->table);
	if (!name_partition(download, spec, err))
		return false;
	for (;;) {
		json_auto_t *state = ask(download, err);
		const char *status = json_string_value(json_object_get(state, "Status"));

		if (!status)
			return false;
		if (!strcasecmp(status, "normal"))
			return take_state(download, state, err);
		if (strcasecmp(status, "initiating") != 0 || clock_seconds() > deadline) {
			error_set(err, "the download did not become ready: its status is %s", status);
			return error_hint(err, "run the build again");
		}
		if (!cancel_sleep(pause, err))
			return false;
		pause = MIN(pause * 2, MAX_POLL_SECONDS);
	}
}

void tunnel_download_release(struct tunnel_download *download)
{
	free(download->path);
	free(download->partition);
	free(download->id);
	*download = (struct tunnel_download){ 0 };
}

struct range {
	struct reader reader;
	const struct tunnel_download *download;
	uint64_t next, end; /* the first row that is not yet checked, and the row after the last */
	struct records *records;
	struct http_retry retry;
	struct buffer text;
	size_t given; /* of the text */
};

static bool request_rest(struct range *range, struct error *err)
{
	const struct tunnel_download *download = range->download;
	const struct rendering *rendering = download->tunnel->rendering;
	AUTO_FREE char *rows = string_format("(%" PRIu64 ",%" PRIu64 ")", range->next, range->end - range->next);
	struct odps_request request = { "GET",
					download->path,
					{ { "data", "" },
					  { "downloadid", download->id },
					  { "rowrange", rows },
					  { "partition", download->partition },
					  { "columns", rendering->picked.data } },
					.to_tunnel = true,
					.compressed = true };
	struct reader *stream = service_stream(download->tunnel->service, &request, err);

	range->records = stream ? records_open(rendering, stream, range->end - range->next) : NULL;
	return stream != NULL;
}

static bool add_row(struct range *range, struct error *err)
{
	do {
		if (!range->records && !request_rest(range, err))
			return false;
		if (records_next(range->records, &range->text, err)) {
			http_retry_progress(&range->retry);
			range->next++;
			return true;
		}
		records_close(TAKE(range->records));
		if (err->kind == ERROR_DAMAGED)
			err->kind = ERROR_TRANSIENT;
		if (err->kind != ERROR_CANCELLED)
			error_wrap(err, "row %" PRIu64, range->next + 1);
	} while (http_retry_wait(&range->retry, NULL, err));
	return false;
}

static ssize_t range_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct range *range = (struct range *)self;

	if (range->given == range->text.size) {
		buffer_truncate(&range->text, 0);
		range->given = 0;
		while (range->next < range->end && range->text.size < BATCH_SIZE)
			if (!add_row(range, err))
				return -1;
	}
	size = MIN(size, range->text.size - range->given);
	memcpy(data, buffer_text(&range->text) + range->given, size);
	range->given += size;
	return (ssize_t)size;
}

static void range_close(struct reader *self)
{
	struct range *range = (struct range *)self;

	records_close(range->records);
	buffer_release(&range->text);
	free(range);
}

struct reader *tunnel_download_read(const struct tunnel_download *download, uint64_t first, uint64_t count)
{
	const struct buffer *header = &download->tunnel->rendering->header;
	struct range *range = NEW(struct range);

	*range = (struct range){ { range_read, range_close }, download, first, first + count };
	range->retry.client = service_client(download->tunnel->service);
	buffer_add(&range->text, header->data, header->size);
	return &range->reader;
}
