/* `cache info` and `cache prune`. */
#include "databake/cache/cache.h"

#include "cache_dir.h"
#include "cli.h"
#include "databake/base/text.h"

#define DIR_HELP "The cache is in $DATABAKE_CACHE_DIR, else $XDG_CACHE_HOME/databake, else ~/.cache/databake."

struct cache_flags {
	char *dir;
};

static const struct option cache_flags[] = {
	{ "cache-dir", 0, OPTION_TEXT, offsetof(struct cache_flags, dir), "DIR", "The cache's directory" },
	{ 0 },
};

char *choose_cache_dir(const char *flag, struct error *err)
{
	const char *own = getenv("DATABAKE_CACHE_DIR"), *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");

	if (flag)
		return string_copy(flag);
	if (own && *own)
		return string_copy(own);
	if (base && *base == '/')
		return string_format("%s/databake", base);
	if (home && *home)
		return string_format("%s/.cache/databake", home);
	error_of_kind(err, ERROR_USAGE, "there is no directory for the cache, because HOME is not set");
	error_hint(err, "name one with --cache-dir or DATABAKE_CACHE_DIR");
	return NULL;
}

static char *chosen_dir(const struct invocation *invocation, struct error *err)
{
	const struct cache_flags *flags = invocation->options;

	return choose_cache_dir(flags->dir, err);
}

static double hit_rate(const struct cache_usage *usage)
{
	return (double)usage->hit_bytes / ((double)usage->hit_bytes + (double)usage->miss_bytes);
}

static void print_usage_json(const char *dir, const struct cache_usage *usage)
{
	AUTO_JSON json_t *result =
		json_pack("{s:o, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:I, s:I}", "folder", json_of_name(dir),
			  "size", (json_int_t)usage->size, "used_bytes", (json_int_t)usage->used_bytes, "chunk_bytes",
			  (json_int_t)usage->chunk_bytes, "blob_bytes", (json_int_t)usage->blob_bytes, "blobs",
			  (json_int_t)usage->blobs, "mounted_blobs", (json_int_t)usage->mounted_blobs, "hit_bytes",
			  (json_int_t)usage->hit_bytes, "miss_bytes", (json_int_t)usage->miss_bytes, "hit_rate",
			  usage->hit_bytes || usage->miss_bytes ? json_real(hit_rate(usage)) : json_null(),
			  "fetched_bytes", (json_int_t)usage->fetched_bytes, "requests", (json_int_t)usage->requests);

	print_json(result);
}

static void print_usage(const char *dir, const struct cache_usage *usage)
{
	SCOPED(buffer) shown = { 0 };

	text_add_printable(&shown, dir);
	print_line("folder    %s", buffer_text(&shown));
	if (!usage->size) {
		print_line("used      nothing: no mount has used this cache");
		return;
	}
	print_line("used      %s of %s", text_of_size(usage->used_bytes).text, text_of_size(usage->size).text);
	print_line("chunks    %s", text_of_size(usage->chunk_bytes).text);
	print_line("blobs     %s in %s whole layers, of which %s are mounted", text_of_size(usage->blob_bytes).text,
		   text_of_count(usage->blobs).text, text_of_count(usage->mounted_blobs).text);
	if (usage->hit_bytes || usage->miss_bytes)
		print_line("hit rate  %.1f%% of %s read", 100 * hit_rate(usage),
			   text_of_size(usage->hit_bytes + usage->miss_bytes).text);
	else
		print_line("hit rate  none yet");
	print_line("fetched   %s in %s request%s", text_of_size(usage->fetched_bytes).text,
		   text_of_count(usage->requests).text, text_plural(usage->requests));
}

static bool run_info(struct invocation *invocation, struct error *err)
{
	AUTO_FREE char *dir = chosen_dir(invocation, err);
	struct cache_usage usage;

	if (!dir || !cache_measure(dir, &usage, err))
		return false;
	(invocation->common.json ? print_usage_json : print_usage)(dir, &usage);
	return true;
}

static bool run_prune(struct invocation *invocation, struct error *err)
{
	AUTO_FREE char *dir = chosen_dir(invocation, err);
	struct cache_usage left;
	uint64_t freed;

	if (!dir || !cache_prune(dir, &freed, err) || !cache_measure(dir, &left, err))
		return false;
	if (invocation->common.json) {
		AUTO_JSON json_t *result = json_pack("{s:o, s:I, s:I, s:I}", "folder", json_of_name(dir), "freed_bytes",
						     (json_int_t)freed, "used_bytes", (json_int_t)left.used_bytes,
						     "mounted_blobs", (json_int_t)left.mounted_blobs);

		print_json(result);
	} else if (left.mounted_blobs) {
		print_line("freed %s; mounted images keep %s", text_of_size(freed).text,
			   text_of_size(left.blob_bytes).text);
	} else {
		print_line("freed %s", text_of_size(freed).text);
	}
	return true;
}

const struct command command_cache_info = {
	.name = "cache info",
	.operands = "",
	.summary = "Show the size and hit rate of the mounts' cache",
	.details = DIR_HELP,
	.groups = { { "Options", cache_flags } },
	.options_size = sizeof(struct cache_flags),
	.run = run_info,
};

const struct command command_cache_prune = {
	.name = "cache prune",
	.operands = "",
	.summary = "Free the mounts' cache",
	.details = DIR_HELP "\nMounts keep working: a full one keeps its blobs, and a lazy one fetches again.",
	.groups = { { "Options", cache_flags } },
	.options_size = sizeof(struct cache_flags),
	.run = run_prune,
};
