/* Checks the options of a build, and fills in their defaults. */
#include <string.h>

#include "bake.h"
#include "databake/base/text.h"
#include "databake/io/machine.h"

/* GHCR's limit, the lowest that we know of. */
#define DEFAULT_MAX_LAYER_SIZE 10000000000ULL
/* One connection to a registry takes less than a core can hash, so a small machine gains from more jobs than cores. */
#define MIN_JOBS 4
#define MAX_JOBS 16

static bool parse_epoch(struct bake *bake, struct error *err)
{
	const char *text = bake->environment->source_date_epoch;
	uint64_t seconds = 0;

	if (text && *text && (!text_to_u64(text, &seconds) || seconds > LAST_SECOND_OF_9999)) {
		error_of_kind(err, ERROR_USAGE, "SOURCE_DATE_EPOCH is \"%s\", not a number of seconds since 1970",
			      text);
		return error_hint(err, "set it as in SOURCE_DATE_EPOCH=$(git log -1 --format=%%ct), or unset it");
	}
	bake->created = (int64_t)seconds;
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

static bool choose_formats(struct bake *bake, struct error *err)
{
	const struct build_options *options = bake->options;
	bool has_image = options->push || options->output || options->tags.count || !options->file;

	bake->stores_layers = has_image && !options->dry_run;
	if (options->file && !format_of_file(&bake->file_format, options, err))
		return false;
	/* For a file alone, layers are only planned, and as plain tars that costs the least. */
	return !has_image || format_of_image(&bake->format, options, err);
}

static bool take_options(struct bake *bake, struct error *err)
{
	return check_media_type(bake->options->erofs_media_type, err) &&
	       check_annotations(&bake->options->annotations, err) && choose_formats(bake, err);
}

bool build_options_check(const struct build_options *options, struct error *err)
{
	return take_options(&(struct bake){ .options = options }, err);
}

bool settings_resolve(struct bake *bake, struct error *err)
{
	const struct build_options *options = bake->options;

	bake->jobs = options->jobs ? options->jobs : MIN(MAX(machine_cores(), MIN_JOBS), MAX_JOBS);
	bake->max_layer_size = options->max_layer_size ? options->max_layer_size : DEFAULT_MAX_LAYER_SIZE;
	bake->max_shrink = options->max_shrink ? strtod(options->max_shrink, NULL) : -1;
	if (options->layer_size > bake->max_layer_size)
		report_notice(bake->report,
			      "layers stay within %s, though --layer-size is larger; --max-layer-size raises that",
			      text_of_size(bake->max_layer_size).text);
	return parse_epoch(bake, err) && take_options(bake, err);
}
