/* odps://: a MaxCompute table, as schema.json and files of a fixed number of rows in a directory for each partition. */
#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "../common/remote.h"
#include "../kinds.h"
#include "catalog.h"
#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "databake/cloud/aws_profile.h"
#include "databake/net/url.h"
#include "databake/tree/path.h"
#include "download.h"

#define SCHEMA_FILE "schema.json"
#define USUAL_PART_ROWS 100000
#define PART_LIMIT 500000
#define PART_WEIGHT (64 * MiB)
#define TABLE_WEIGHT_LIMIT (512 * GiB)
#define START_THREADS 8
#define SAMPLE_ROWS 1000
#define SAMPLE_SIZE (4 * MiB)
/*
 * Times count whole seconds and may be set after the write, so a recent one does not prove that the rows are as before.
 */
#define SETTLE_SECONDS 60

/* A partition that the filters leave. */
struct slice {
	const struct partition *partition;
	struct tunnel_download download;
	uint64_t pin, version;
};

struct part {
	const struct slice *slice;
	uint64_t first, rows;
};

struct odps_source {
	struct source source;
	const struct source_options *options;
	struct report *report;
	uint64_t part_rows;
	struct table_url address;
	struct table_catalog catalog;
	struct rendering rendering;
	struct tunnel tunnel;
	struct buffer schema_file;
	struct {
		struct slice *items;
		size_t count, capacity;
	} slices;
	struct arena parts;
	struct part first_part;
	uint64_t part_count;
	pthread_mutex_t sample_lock;
	double row_size; /* under that lock; 0 until it is sampled */
};

static bool name_slice(const struct slice *slice, struct error *err)
{
	const char *dir = slice->partition->dir;

	return *dir && err->kind != ERROR_CANCELLED && error_wrap(err, "partition %.*s", (int)strlen(dir) - 1, dir);
}

static bool begin_slice(void *context, size_t index, struct error *err)
{
	struct odps_source *self = context;
	struct slice *slice = &self->slices.items[index];

	return tunnel_download_begin(&slice->download, &self->tunnel, &slice->partition->spec, err) ||
	       name_slice(slice, err);
}

/* The caller frees it. */
static char *part_name(const struct odps_source *self, const struct partition *partition, uint64_t number)
{
	return string_format("%spart-%06" PRIu64 ".%s", partition->dir, number,
			     self->rendering.is_csv ? "csv" : "jsonl");
}

/* False for a pattern such as dt=2026*, which takes all of a partition's parts or none. */
static bool may_pick_parts(const struct strings *patterns)
{
	for (size_t i = 0; i < patterns->count; i++) {
		const char *last = path_name(patterns->items[i]);

		if (strpbrk(last, "[{")
			    ? strcspn(last, "=") > strcspn(last, "[{")
			    : !strchr(last, '=') && last[strspn(last, "*")] && strcmp(last, SCHEMA_FILE) != 0)
			return true;
	}
	return false;
}

static bool wants_partition(const struct odps_source *self, const struct partition *partition, struct listing *into)
{
	size_t length = strlen(partition->dir);
	AUTO_FREE char *dir = string_copy_n(partition->dir, length ? length - 1 : 0);
	AUTO_FREE char *first = part_name(self, partition, 0);

	if (!self->options->sample && !may_pick_parts(&self->options->include) &&
	    !may_pick_parts(&self->options->exclude))
		return listing_wants(into, first, false);
	return !length || listing_wants(into, dir, true);
}

/* Downloads are rationed, so none is begun for a partition that the filters drop. */
static bool begin_slices(struct odps_source *self, struct listing *into, struct error *err)
{
	for (size_t i = 0; i < self->catalog.partitions.count; i++) {
		const struct partition *partition = &self->catalog.partitions.items[i];

		if (wants_partition(self, partition, into))
			LIST_PUSH(&self->slices, (struct slice){ partition });
	}
	return !self->slices.count || (service_find_tunnel(self->tunnel.service, err) &&
				       pool_each(START_THREADS, self->slices.count, begin_slice, self, err));
}

/* A stamp speaks for a download only if it was the same before the download began and after. */
static bool stamp_slices(struct odps_source *self, struct error *err)
{
	const struct table_catalog *before = &self->catalog;
	SCOPED(table_catalog) after = { 0 };

	if (!table_catalog_read(&after, self->tunnel.service, &self->address, err))
		return false;
	for (struct slice *slice = self->slices.items; slice < self->slices.items + self->slices.count; slice++) {
		const struct partition *was = slice->partition, *now = table_catalog_find(&after, was->dir);
		bool steady = now && !strcmp(now->stamp, was->stamp) && !strcmp(after.identity, before->identity);

		/* Otherwise the rows may be of either version, and no other shard or lock file may agree with them. */
		slice->pin = remote_version("%s\n%s\n%" PRIu64 " %" PRIu64 "\n%s", after.identity,
					    steady ? was->stamp : slice->download.id, slice->download.rows,
					    self->part_rows, self->schema_file.data);
		if (steady && before->is_managed && was->modified > 0 &&
		    was->modified <= before->read_at - SETTLE_SECONDS)
			slice->version =
				remote_version("%" PRIu64 " %s", slice->pin, service_endpoint(self->tunnel.service));
	}
	return true;
}

static bool list_parts(struct odps_source *self, const struct slice *slice, struct listing *into, struct error *err)
{
	for (uint64_t first = 0; first < slice->download.rows; first += self->part_rows) {
		AUTO_FREE char *name = part_name(self, slice->partition, first / self->part_rows);
		struct entry entry = {
			.origin = name, .source = &self->source, .size = SIZE_UNKNOWN, .version = slice->version
		};
		struct part *part;

		if (!listing_wants(into, name, false))
			continue;
		entry.detail = part = arena_alloc(&self->parts, sizeof(*part));
		*part = (struct part){ slice, first, MIN(self->part_rows, slice->download.rows - first) };
		if (!self->part_count++)
			self->first_part = *part;
		if (!listing_add(into, &entry, err))
			return false;
	}
	return true;
}

static bool check_row_counts(const struct odps_source *self, struct error *err)
{
	uint64_t parts = 0;

	for (size_t i = 0; i < self->slices.count && parts <= PART_LIMIT; i++)
		parts += (self->slices.items[i].download.rows + self->part_rows - 1) / self->part_rows;
	if (parts > PART_LIMIT) {
		error_set(err, "its rows would make more than %s files", text_of_count(PART_LIMIT).text);
		return error_hint(err, "raise --part-rows, or name fewer partitions");
	}
	if (parts || !self->slices.count)
		return true;
	error_set(err, "it is empty: it has no rows");
	return error_hint(err, "check that the job which fills it has finished");
}

static bool list_files(struct odps_source *self, struct listing *into, struct error *err)
{
	struct entry schema = { .origin = SCHEMA_FILE,
				.source = &self->source,
				.size = self->schema_file.size,
				.version = remote_version("%s", self->schema_file.data) };

	for (size_t i = 0; i < self->slices.count; i++)
		if (!list_parts(self, &self->slices.items[i], into, err))
			return false;
	/* Very many parts may well be small, and must not make more groups than an image has layers. */
	self->source.unknown_weight = PART_WEIGHT;
	while (self->source.unknown_weight * self->part_count > TABLE_WEIGHT_LIMIT)
		self->source.unknown_weight /= 2;
	if (self->part_count)
		return listing_add(into, &schema, err);
	AUTO_FREE char *example = part_name(self, &self->catalog.partitions.items[0], 0);

	error_set(err, "it is empty after the filters: no rows are left");
	return error_hint(err, "--include and --exclude match paths such as %s", example);
}

static bool list_table(struct odps_source *self, struct listing *into, struct error *err)
{
	AUTO_FREE char *description = NULL;

	if (!table_catalog_read(&self->catalog, self->tunnel.service, &self->address, err) ||
	    !rendering_make(&self->rendering, self->catalog.schema, self->options, err))
		return false;
	description = memory_checked(json_dumps(self->rendering.description, JSON_INDENT(2)));
	buffer_format(&self->schema_file, "%s\n", description);
	if (self->rendering.is_csv && !self->rendering.columns->next)
		report_warning(self->report,
			       "%s: in a CSV file of one column a NULL is an empty line, which many readers skip",
			       self->source.uri);
	return begin_slices(self, into, err) && check_row_counts(self, err) && stamp_slices(self, err) &&
	       list_files(self, into, err);
}

static bool odps_list(struct source *source, struct listing *into, struct error *err)
{
	return list_table((struct odps_source *)source, into, err) || remote_name_source(source, err);
}

static struct reader *odps_open(struct source *source, const struct entry *entry, uint64_t offset, uint64_t length,
				struct error *err)
{
	const struct buffer *schema = &((struct odps_source *)source)->schema_file;
	const struct part *part = entry->detail;
	struct reader *whole = part ? tunnel_download_read(&part->slice->download, part->first, part->rows)
				    : reader_of_memory(schema->data, schema->size);

	(void)err;
	return offset || length != SIZE_UNKNOWN ? reader_of_range(whole, offset, length) : whole;
}

static bool odps_seekable(struct source *source, const struct entry *entry)
{
	(void)source;
	return !entry->detail;
}

static uint64_t odps_pin(const struct entry *entry)
{
	const struct part *part = entry->detail;

	return part ? part->slice->pin : entry->version;
}

static const char *odps_unpinned(const struct entry *entry)
{
	return entry->detail && !((struct odps_source *)entry->source)->catalog.is_managed
		       ? "an external table's files change unseen: bake them, or copy it into a managed table"
		       : NULL;
}

/* Where rows are large, it stops after the first few. */
static bool sample_rows(struct odps_source *self, struct error *err)
{
	const struct part *part = &self->first_part;
	uint64_t rows = 0, bytes = 0;

	for (uint64_t step = 1; step && bytes < SAMPLE_SIZE;
	     step = MIN(9 * rows, MIN(part->rows, SAMPLE_ROWS) - rows)) {
		AUTO(reader) *reader = tunnel_download_read(&part->slice->download, part->first + rows, step);
		char block[16 * KiB];
		ssize_t got;

		while ((got = reader_read(reader, block, sizeof(block), err)) > 0)
			bytes += (uint64_t)got;
		if (got < 0)
			return remote_name_source(&self->source, err);
		bytes -= self->rendering.header.size;
		rows += step;
	}
	self->row_size = (double)bytes / (double)rows;
	report_notice(self->report, "%s: sizes are estimated from %s row%s", self->source.uri, text_of_count(rows).text,
		      text_plural(rows));
	return true;
}

static bool odps_estimate(const struct entry *entry, uint64_t *size, struct error *err)
{
	struct odps_source *self = (struct odps_source *)entry->source;
	const struct part *part = entry->detail;

	pthread_mutex_lock(&self->sample_lock);
	bool ok = self->row_size > 0 || sample_rows(self, err);

	*size = self->rendering.header.size + (uint64_t)(self->row_size * (double)part->rows + 0.5);
	pthread_mutex_unlock(&self->sample_lock);
	return ok;
}

static void odps_close(struct source *source)
{
	struct odps_source *self = (struct odps_source *)source;

	for (size_t i = 0; i < self->slices.count; i++)
		tunnel_download_release(&self->slices.items[i].download);
	free(self->slices.items);
	service_close(self->tunnel.service);
	pthread_mutex_destroy(&self->sample_lock);
	arena_release(&self->parts);
	buffer_release(&self->schema_file);
	rendering_release(&self->rendering);
	table_catalog_release(&self->catalog);
	table_url_release(&self->address);
	free(self);
}

/* The flag may be meant for an s3:// beside this source, so only a profile that none could use is an error. */
static bool check_profile(const char *profile, const struct environment *environment, struct error *err)
{
	SCOPED(profiles) profiles = { environment };

	return !profile || (profiles_load(&profiles, err) && profiles_require(&profiles, profile, "--profile", err));
}

struct source *odps_source_open(const struct source_options *options, const struct source_context *context,
				struct error *err)
{
	static const struct source_ops ops = { odps_list, odps_open, odps_close };
	struct odps_source *self = NEW(struct odps_source);
	AUTO(source) *source = &self->source;

	*source = (struct source){ .ops = &ops,
				   .seekable = odps_seekable,
				   .pin = odps_pin,
				   .unpinned = odps_unpinned,
				   .estimate = odps_estimate };
	self->options = options;
	self->report = context->report;
	self->part_rows = options->part_rows ? options->part_rows : USUAL_PART_ROWS;
	self->tunnel = (struct tunnel){ NULL, &self->address, options, &self->rendering };
	pthread_mutex_init(&self->sample_lock, NULL);
	if (!table_url_parse(&self->address, options->from, err) ||
	    !check_profile(options->profile, context->environment, err))
		return NULL;
	source->uri = url_redact(options->from);
	self->tunnel.service = service_open(self->address.project, options, context, err);
	return self->tunnel.service ? TAKE(source) : NULL;
}
