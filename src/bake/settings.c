#include "settings.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/io/machine.h"

/* GHCR's limit, the lowest that we know of. */
#define DEFAULT_MAX_LAYER_SIZE 10000000000ULL
/* One connection to a registry is slower than one core can hash, and two jobs hash faster together than apart. */
#define JOBS_PER_CORE 4
#define MAX_JOBS 16
/* Buffers get this part of the memory that the process may use. A third of it is for reading ahead. */
#define BUFFER_SHARE 2
#define MAX_PREFETCH_BYTES (256 * MiB)
/* What a job may hold: a file whose time is being found, the upload's buffers, and with compression its blocks. */
#define JOB_BYTES (16 * MiB)
#define COMPRESSING_JOB_BYTES (48 * MiB)

static bool parse_epoch(struct settings *settings, struct error *err)
{
	const char *text = settings->environment->source_date_epoch;
	uint64_t seconds = 0;

	if (text && *text && (!text_to_u64(text, &seconds) || seconds > LAST_SECOND_OF_9999)) {
		error_of_kind(err, ERROR_USAGE, "SOURCE_DATE_EPOCH is \"%s\", not a number of seconds since 1970",
			      text);
		return error_hint(err, "set it as in SOURCE_DATE_EPOCH=$(git log -1 --format=%%ct), or unset it");
	}
	settings->created = (int64_t)seconds;
	return true;
}

static bool check_media_type(const char *type, struct error *err)
{
	static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$&^_.+-";
	size_t kind = type ? strspn(type, allowed) : 0;
	size_t subtype = kind && type[kind] == '/' ? strspn(type + kind + 1, allowed) : 0;

	if (!type || (subtype && !type[kind + 1 + subtype] && kind <= 127 && subtype <= 127))
		return true;
	return error_of_kind(err, ERROR_USAGE, "--erofs-media-type takes a media type such as %s, not \"%s\"",
			     MEDIA_EROFS, type);
}

static bool check_annotations(const struct strings *pairs, struct error *err)
{
	for (size_t i = 0; i < pairs->count; i++)
		if (text_after(pairs->items[i], "io.databake."))
			return error_of_kind(err, ERROR_USAGE,
					     "--annotation %s: keys under io.databake are databake's own",
					     pairs->items[i]);
	return true;
}

static bool choose_formats(struct settings *settings, struct error *err)
{
	const struct build_options *options = settings->options;
	bool has_image = options->push || options->output || options->tags.count || !options->file;

	settings->stores_layers = has_image && !options->dry_run;
	settings->writes_file = options->file && !options->dry_run;
	if (options->output && (text_ends_with(options->output, ".sqfs") || text_ends_with(options->output, ".erofs")))
		report_warning(settings->report, "-o writes a directory; for one filesystem file, use --file");
	if (options->file && !format_of_file(&settings->file_format, options, err))
		return false;
	/* For --file alone, layers are only laid out, which is cheapest as plain tars. */
	return !has_image || format_of_image(&settings->format, options, err);
}

static bool take_options(struct settings *settings, struct error *err)
{
	return check_media_type(settings->options->erofs_media_type, err) &&
	       check_annotations(&settings->options->annotations, err) && choose_formats(settings, err);
}

bool build_options_check(const struct build_options *options, struct error *err)
{
	return take_options(&(struct settings){ .options = options }, err);
}

static bool parse_shard(struct settings *settings, struct error *err)
{
	const struct build_options *options = settings->options;

	if (!options->shard)
		return !options->build_id || error_of_kind(err, ERROR_USAGE, "--build-id needs --shard I/N");
	if (!options->build_id && !options->dry_run) {
		error_of_kind(err, ERROR_USAGE, "--shard needs --build-id");
		return error_hint(err, "give all shards of this build, and assemble, one new id, such as the job's");
	}
	if (options->file) {
		error_of_kind(err, ERROR_USAGE, "--file cannot be written by shards");
		return error_hint(err, "assemble an image, then run `databake pull IMAGE --file FILE`");
	}
	return shard_parse(options->shard, &settings->shard_index, &settings->shard_count, err);
}

static void fit_to_memory(struct settings *settings)
{
	uint64_t budget = machine_memory_ceiling() / BUFFER_SHARE;
	uint64_t each = format_is_spooled(&settings->format) ? COMPRESSING_JOB_BYTES : JOB_BYTES, fitting;

	settings->prefetch_bytes = MIN(budget / 3, MAX_PREFETCH_BYTES);
	fitting = MAX((budget - settings->prefetch_bytes) / each, 2);
	if (settings->jobs <= fitting)
		return;
	report_say(settings->report, settings->options->jobs ? REPORT_NOTICE : REPORT_DETAIL,
		   "running %u jobs, not %u, to stay within %s of memory", (unsigned)fitting, settings->jobs,
		   text_of_size(machine_memory()).text);
	settings->jobs = (unsigned)fitting;
}

bool settings_resolve(struct settings *settings, struct error *err)
{
	const struct build_options *options = settings->options;

	settings->jobs = options->jobs ? options->jobs : MIN(JOBS_PER_CORE * machine_cores(), MAX_JOBS);
	settings->max_layer_size = options->max_layer_size ? options->max_layer_size : DEFAULT_MAX_LAYER_SIZE;
	settings->max_shrink = options->max_shrink ? strtod(options->max_shrink, NULL) : -1;
	if (options->layer_size > settings->max_layer_size)
		report_notice(settings->report,
			      "layers stay within %s, though --layer-size is larger; --max-layer-size raises that",
			      text_of_size(settings->max_layer_size).text);
	if (!parse_epoch(settings, err) || !take_options(settings, err) || !parse_shard(settings, err))
		return false;
	fit_to_memory(settings);
	return true;
}

struct scratch *settings_open_scratch(const struct settings *settings, struct error *err)
{
	const char *dir = settings->options->scratch;

	return dir ? scratch_open(dir, err) : scratch_open_default(settings->environment->variables);
}
