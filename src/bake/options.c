/* The flags of `build`, which are also the keys of a recipe. */
#include "databake/bake/build.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/layer/packer.h"
#include "databake/oci/reference.h"
#include "databake/tree/path.h"

#define BUILD(field) .offset = offsetof(struct build_options, field)
#define SOURCE(field) .offset = offsetof(struct source_options, field)
#define BUILD_ID_LIMIT 200
#define LAYER_SIZES .min = 4 * KiB, .max = 2000 * GiB

static const char *const formats[] = { "erofs", "squashfs", "tar", NULL };
static const char *const table_formats[] = { "jsonl", "csv", NULL };
static const char *const conflict_rules[] = { "first", "last", NULL };

static bool check_image(const char *value, struct error *err)
{
	SCOPED(reference) reference = { 0 };

	return reference_parse(&reference, value, err);
}

static bool check_name(const char *value, struct error *err)
{
	return reference_is_tag(value) || check_image(value, err);
}

static bool check_percentage(const char *value, struct error *err)
{
	char *rest;
	double number = strtod(value, &rest);

	if (*value >= '0' && *value <= '9' && number <= 100 && (!*rest || strcmp(rest + (*rest == ' '), "%") == 0))
		return true;
	return error_set(err, "\"%s\" is not a percentage from 0 to 100", value);
}

static bool check_sample(const char *value, struct error *err)
{
	return check_percentage(value, err) && (strtod(value, NULL) > 0 || error_set(err, "0%% would take no file"));
}

static bool check_dir(const char *value, struct error *err)
{
	AUTO_FREE char *path = string_copy(value);

	return path_clean(path, err) && path_check(path, err);
}

static bool check_sha256(const char *value, struct error *err)
{
	const char *hex = text_after(value, "sha256:");
	struct digest digest;

	return text_from_hex(digest.bytes, DIGEST_SIZE, hex ? hex : value) ||
	       error_set(err, "\"%s\" is not 64 hex digits", value);
}

static bool check_compression(const char *value, struct error *err)
{
	struct compression compression;

	return compression_parse(&compression, value, err);
}

static bool check_file_name(const char *value, struct error *err)
{
	return packer_of_file_name(value, err) != NULL;
}

bool shard_parse(const char *text, unsigned *index, unsigned *count, struct error *err)
{
	AUTO_FREE char *before = string_copy_n(text, strcspn(text, "/"));
	uint64_t i, n;

	if (!text[strlen(before)] || !text_to_u64(before, &i) || !text_to_u64(text + strlen(before) + 1, &n))
		return error_of_kind(err, ERROR_USAGE, "\"%s\" is not I/N, as in 0/8", text);
	if (!n || n > SHARD_LIMIT)
		return error_of_kind(err, ERROR_USAGE, "a build has 1 to %d shards", SHARD_LIMIT);
	*index = (unsigned)i;
	*count = (unsigned)n;
	return i < n || error_of_kind(err, ERROR_USAGE, "shards count from 0, so the last of %u is %u/%u", *count,
				      *count - 1, *count);
}

static bool check_shard(const char *value, struct error *err)
{
	unsigned index, count;

	return shard_parse(value, &index, &count, err);
}

bool build_id_check(const char *text, struct error *err)
{
	return (strlen(text) <= BUILD_ID_LIMIT && text_is_utf8(text)) ||
	       error_of_kind(err, ERROR_USAGE, "a build id is UTF-8 text of at most %d bytes", BUILD_ID_LIMIT);
}

bool assemble_check_wait(const char *value, struct error *err)
{
	uint64_t seconds;

	return text_to_seconds(value, &seconds) ||
	       error_set(err, "\"%s\" is not a time such as 90s, 30m, 1h30m or 2d", value);
}

const struct option build_option_table[] = {
	{ "tag", 't', OPTION_LIST, BUILD(tags), "REF", "Name the image; may be repeated", .flag_only = true,
	  .check = check_name },
	{ "push", 0, OPTION_SWITCH, BUILD(push), NULL,
	  "Push to the registry of each name; --push=false overrides a recipe" },
	{ "output", 'o', OPTION_TEXT, BUILD(output), "DIR", "Write the image to an OCI layout", .is_path = true },
	{ "file", 0, OPTION_TEXT, BUILD(file), "X.sqfs|X.erofs", "Write the dataset as one filesystem file",
	  .is_path = true, .check = check_file_name },
	{ "format", 0, OPTION_CHOICE, BUILD(format), "F", "Layers of erofs (the default), squashfs or tar",
	  .choices = formats },
	{ "compress", 0, OPTION_TEXT, BUILD(compress), "C[:LEVEL]",
	  "zstd, lz4, gzip or none (default: zstd for squashfs, else none)", .check = check_compression,
	  .choices = compression_names },
	{ "no-tar", 0, OPTION_SWITCH, BUILD(no_tar), NULL, "Write no tar layers: the tag gets the sibling's layers" },
	{ "erofs-media-type", 0, OPTION_TEXT, BUILD(erofs_media_type), "T", "Media type of the EROFS tag's layers" },
	{ "layer-size", 0, OPTION_SIZE, BUILD(layer_size), "N", "Cut layers to at most this size (default: chosen)",
	  LAYER_SIZES },
	{ "max-layer-size", 0, OPTION_SIZE, BUILD(max_layer_size), "N",
	  "Only a single larger file may pass this size (default: 10G)", LAYER_SIZES },
	{ "label", 0, OPTION_PAIRS, BUILD(labels), "K=V", "Add a label to the image's config" },
	{ "annotation", 0, OPTION_PAIRS, BUILD(annotations), "K=V", "Add an annotation to the index and manifests" },
	{ "jobs", 'j', OPTION_NUMBER, BUILD(jobs), "N",
	  "Layers to make at once (default: 4 a core, at most 16), and requests to a web server", .min = 1,
	  .max = 256 },
	{ "scratch", 0, OPTION_TEXT, BUILD(scratch), "DIR", "Directory for data that cannot be streamed",
	  .is_path = true },
	{ "chunk-size", 0, OPTION_SIZE, BUILD(chunk_size), "N", "Upload in requests of at most this size",
	  .min = 1 * KiB, .max = 2000 * GiB },
	{ "cache-from", 0, OPTION_LIST, BUILD(cache_from), "REF", "Also reuse the layers of this image",
	  .check = check_image },
	{ "no-cache", 0, OPTION_SWITCH, BUILD(no_cache), NULL, "Read every file again" },
	{ "max-shrink", 0, OPTION_TEXT, BUILD(max_shrink), "PCT",
	  "Fail if files or bytes drop by more than this against the last version", .check = check_percentage },
	{ "shard", 0, OPTION_TEXT, BUILD(shard), "I/N", "Make only share I (from 0) of N, for `databake assemble`",
	  .check = check_shard, .flag_only = true },
	{ "build-id", 0, OPTION_TEXT, BUILD(build_id), "ID",
	  "What the shards of one build have in common; new for each build", .check = build_id_check,
	  .flag_only = true },
	{ "dry-run", 0, OPTION_SWITCH, BUILD(dry_run), NULL, "Show the paths, layers and scratch; write nothing",
	  .flag_only = true },
	{ "read-archives", 0, OPTION_SWITCH, BUILD(read_archives), NULL,
	  "Let a dry run download the archives of a link list", .flag_only = true },
	{ 0 },
};

const struct option source_option_table[] = {
	{ "into", 0, OPTION_TEXT, SOURCE(into), "DIR", "Put the files under this directory; or one for each source",
	  .check = check_dir },
	{ "include", 0, OPTION_LIST, SOURCE(include), "GLOB", "Take only what matches; may be repeated" },
	{ "exclude", 0, OPTION_LIST, SOURCE(exclude), "GLOB", "Leave out what matches; may be repeated" },
	{ "include-from", 0, OPTION_LIST, SOURCE(include_from), "FILE",
	  "Take only the paths or globs that a file lists", .is_path = true },
	{ "exclude-from", 0, OPTION_LIST, SOURCE(exclude_from), "FILE",
	  "Leave out the paths or globs that a file lists", .is_path = true },
	{ "sample", 0, OPTION_TEXT, SOURCE(sample), "PCT", "Take this percentage of the files, the same ones each time",
	  .check = check_sample },
	{ "seed", 0, OPTION_NUMBER, SOURCE(seed), "N", "Which sample to take (default: 0)", .max = UINT32_MAX },
	{ "strip-components", 0, OPTION_NUMBER, SOURCE(strip_components), "N", "Drop the first N parts of each path",
	  .max = 2048 },
	{ "path-map", 0, OPTION_TEXT, SOURCE(path_map), "FILE", "Move files by a table of old path, new path",
	  .is_path = true },
	{ "follow-symlinks", 0, OPTION_SWITCH, SOURCE(follow_symlinks), NULL,
	  "Store what local symlinks point at, not the links" },
	{ "on-conflict", 0, OPTION_CHOICE, SOURCE(on_conflict), "first|last",
	  "Which source wins when two give one path different content", .choices = conflict_rules },
	{ "unpack", 0, OPTION_PRESET, SOURCE(unpack), NULL, "Unpack and merge the archives named as SOURCE",
	  .preset = UNPACK_YES },
	{ "no-unpack", 0, OPTION_PRESET, SOURCE(unpack), NULL, "Keep an archive named as SOURCE as one file",
	  .preset = UNPACK_NO },
	{ "extract", 0, OPTION_NUMBER, SOURCE(extract), "DEPTH", "Unpack archives inside the source, to this depth (1)",
	  .max = 8, .implied = "1" },
	{ "charset", 0, OPTION_TEXT, SOURCE(charset), "C", "Encoding of zip names that do not say, such as CP936" },
	{ "sha256", 0, OPTION_TEXT, SOURCE(sha256), "HEX", "The hash that a single file must have",
	  .check = check_sha256 },
	{ "allow-lfs-pointers", 0, OPTION_SWITCH, SOURCE(allow_lfs_pointers), NULL,
	  "Store Git LFS, git-annex and DVC pointers instead of refusing them" },
	{ "header", 0, OPTION_LIST, SOURCE(headers), "H", "Send \"Name: value\" with HTTP requests; may be repeated" },
	{ "header-host", 0, OPTION_TEXT, SOURCE(header_host), "HOST",
	  "The one server that gets the credentials in --header" },
	{ "allow-html", 0, OPTION_SWITCH, SOURCE(allow_html), NULL, "Store web pages instead of refusing them" },
	{ "endpoint", 0, OPTION_TEXT, SOURCE(endpoint), "URL", "URL of the object store, or of MaxCompute" },
	{ "region", 0, OPTION_TEXT, SOURCE(region), "R", "Region of the bucket or table" },
	{ "profile", 0, OPTION_TEXT, SOURCE(profile), "P", "Profile in the AWS configuration files" },
	{ "anonymous", 0, OPTION_SWITCH, SOURCE(anonymous), NULL, "Send no credentials to the source" },
	{ "columns", 0, OPTION_LIST, SOURCE(columns), "A,B", "Take only these columns of a table, in this order" },
	{ "binary-columns", 0, OPTION_LIST, SOURCE(binary_columns), "A,B",
	  "Write the strings of these columns as base64" },
	{ "table-format", 0, OPTION_CHOICE, SOURCE(table_format), "jsonl|csv",
	  "What a table is written as (default: jsonl)", .choices = table_formats },
	{ "part-rows", 0, OPTION_NUMBER, SOURCE(part_rows), "N", "Rows in each file of a table (default: 100000)",
	  .min = 1, .max = 1000000000 },
	{ "tunnel-endpoint", 0, OPTION_TEXT, SOURCE(tunnel_endpoint), "URL",
	  "URL of MaxCompute's tunnel (default: ask the service)" },
	{ 0 },
};

void build_options_release(struct build_options *options)
{
	for (size_t i = 0; i < options->sources.count; i++) {
		struct source_options *source = &options->sources.items[i];

		options_release(source_option_table, source);
		free(source->from);
		free(source->dir);
	}
	free(options->sources.items);
	options_release(build_option_table, options);
	*options = (struct build_options){ 0 };
}
