#include <errno.h>
#include <string.h>

#include "building.h"
#include "databake/base/text.h"
#include "databake/net/url.h"
#include "digest_file.h"
#include "outputs.h"

#define SHOWN_PATHS 50

struct build_flags {
	char *path, *digest_file;
	bool locked;
};

static const struct option flag_table[] = {
	{ "recipe", 'f', OPTION_TEXT, offsetof(struct build_flags, path), "RECIPE",
	  "Take sources and options from this file (default: databake.yaml)" },
	{ "locked", 0, OPTION_SWITCH, offsetof(struct build_flags, locked), NULL,
	  "Fail if a source has moved since the lock file was written" },
	DIGEST_FILE_OPTION(struct build_flags),
	{ 0 },
};

static uint64_t number(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

static const char *string(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void print_plan(const json_t *plan)
{
	const json_t *paths = json_object_get(plan, "paths"), *layer;
	uint64_t files = number(plan, "files"), layers = number(plan, "layers");
	size_t shown = MIN(json_array_size(paths), SHOWN_PATHS), index;

	print_line("Paths:");
	for (size_t i = 0; i < shown; i++)
		print_line("  /%s", json_string_value(json_array_get(paths, i)));
	if (number(plan, "path_count") > shown)
		print_line("  and %s more (--verbose lists them all)",
			   text_of_count(number(plan, "path_count") - shown).text);
	print_line("Layers:");
	json_array_foreach(json_object_get(plan, "plan"), index, layer)
		print_line("  %4zu %9s %11s files  /%s to /%s", index + 1, text_of_size(number(layer, "size")).text,
			   text_of_count(number(layer, "files")).text, string(layer, "first"), string(layer, "last"));
	print_line("Total: %s file%s, %s, in %s layer%s", text_of_count(files).text, text_plural(files),
		   text_of_size(number(plan, "bytes")).text, text_of_count(layers).text, text_plural(layers));
	if (number(plan, "scratch_bytes"))
		print_line("Scratch: up to %s, and at least %s", text_of_size(number(plan, "scratch_bytes")).text,
			   text_of_size(number(plan, "least_scratch_bytes")).text);
	else
		print_line("Scratch: none for the layers");
}

static char *pin_cache_dir(void)
{
	const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");

	if (base && *base == '/')
		return string_format("%s/databake-pins", base);
	return home && *home ? string_format("%s/.cache/databake-pins", home) : NULL;
}

static enum pin_scope pin_scope_of(const struct lock *lock, bool locked, const struct build_options *options)
{
	if (!lock || !lock_wants_content(lock))
		return PIN_NOTHING;
	return locked ? PIN_ALL : options->dry_run ? PIN_NOTHING : PIN_SHARE;
}

/* Someone who copies an example has most likely started no registry. Returns false. */
static bool hint_at_layout(const struct build_options *options, struct error *err)
{
	for (size_t i = 0; err->errnum == EHOSTUNREACH && options->push && i < options->tags.count; i++) {
		AUTO_FREE char *host = string_copy_n(options->tags.items[i], strcspn(options->tags.items[i], "/"));

		if (url_is_loopback(host) && strstr(err->message, host) && !strstr(err->hint, "Location"))
			error_hint(err, "check the URL, and that the registry is running; with no registry, -o DIR in "
					"place of --push writes the image to a directory");
	}
	return false;
}

static bool run_with(struct invocation *invocation, const struct build_options *options, const char *recipe,
		     struct lock *lock, struct error *err)
{
	const struct build_flags *flags = invocation->options;
	struct build_environment environment = building_environment(invocation, lock);
	const struct output_files files = { recipe, lock ? lock_path(lock) : NULL, flags->digest_file };
	AUTO_FREE char *pin_cache = pin_cache_dir();
	AUTO_JSON json_t *result = NULL;

	environment.content_pins =
		(struct content_pin_options){ pin_scope_of(lock, flags->locked, options), flags->locked, pin_cache };
	if (pin_cache)
		strings_add(&environment.own_paths, pin_cache);
	environment.source_date_epoch = getenv("SOURCE_DATE_EPOCH");
	if (lock) {
		strings_add(&environment.own_paths, recipe);
		strings_add(&environment.own_paths, lock_path(lock));
	}
	if (flags->digest_file)
		strings_add(&environment.own_paths, flags->digest_file);
	outputs_warn_of_scratch(options, invocation->report);
	if (outputs_check(options, &files, &environment.occupied_paths, err))
		result = build_run(options, &environment, err);
	strings_release(&environment.own_paths);
	strings_release(&environment.occupied_paths);
	if (!result)
		return hint_at_layout(options, err);
	if (lock)
		lock_warn_if_weak(lock, invocation->report);
	if (!options->dry_run)
		return building_finish(invocation, result, flags->locked || options->shard ? NULL : lock,
				       flags->digest_file, err);
	console_end_progress(invocation->report);
	if (invocation->common.json)
		print_json(result);
	else
		print_plan(result);
	return true;
}

static bool check_digest_file(const char *path, const struct build_options *options, struct error *err)
{
	if (path && options->file && !options->push && !options->output && !options->tags.count)
		return error_of_kind(err, ERROR_USAGE, "--digest-file needs an image, and --file alone makes none");
	if (path && options->shard)
		return error_of_kind(err, ERROR_USAGE, "a shard makes no image, so --digest-file belongs to assemble");
	return digest_file_check(path, err);
}

static bool run(struct invocation *invocation, struct error *err)
{
	const struct build_flags *flags = invocation->options;
	const char *recipe = building_find_recipe(invocation, flags->path);
	SCOPED(build_options) options = { 0 };
	SCOPED(strings) written = { 0 };
	AUTO(lock) *lock = NULL;

	if (!building_check_locked(flags->locked, recipe, err))
		return false;
	if (!building_collect_options(invocation, recipe, &options, &written, err) ||
	    !check_digest_file(flags->digest_file, &options, err) || !build_options_read_lists(&options, err))
		return false;
	if (recipe)
		lock = lock_open(recipe, &written, flags->locked, err);
	return (lock || !recipe) && run_with(invocation, &options, recipe, lock, err);
}

const struct command command_build = {
	.name = "build",
	.operands = "[SOURCE...]",
	.summary = "Bake sources into an image, and push it or write it to a layout",
	.details = "SOURCE is a directory, a file, an archive, - (an archive on stdin), http(s)://, urls:FILE, "
		   "ftp://, git+https://,\n"
		   "s3://, gs://, az://, oss://, hf://, nfs://, odps:// or image:IMAGE. Prints the image's name, "
		   "pinned by its "
		   "digest.\n\n"
		   "Examples:\n"
		   "  databake build ./fashion-mnist -t localhost:5000/fashion:v1 --push\n"
		   "  databake build train.tar.gz --strip-components 1 --exclude '*.txt' -o ./layout",
	.max_operands = SIZE_MAX,
	.groups = { { "Options", flag_table },
		    { "Image", build_option_table },
		    { "Each source", source_option_table } },
	.options_size = sizeof(struct build_flags),
	.run = run,
};
