#include "databake/mount/mount.h"

#include <unistd.h>

#include "background.h"
#include "cache_dir.h"
#include "databake/base/cancel.h"
#include "frame.h"
#include "reading.h"

struct mount_flags {
	bool lazy, prefetch, unchecked, foreground, check;
	char *cache_dir;
	uint64_t cache_size;
};

static const struct option mount_table[] = {
	{ "lazy", 0, OPTION_SWITCH, offsetof(struct mount_flags, lazy),
	  .help = "Start at once, and fetch only what is read, through FUSE" },
	{ "cache-dir", 0, OPTION_TEXT, offsetof(struct mount_flags, cache_dir), .value_name = "DIR",
	  .help = "Keep what is fetched here (default: ~/.cache/databake; a layout is read in place)" },
	{ "cache-size", 0, OPTION_SIZE, offsetof(struct mount_flags, cache_size), .value_name = "N",
	  .help = "The most disk that the cache may take (default: as before, or half of the free space)",
	  .min = CACHE_SIZE_MIN, .max = INT64_MAX },
	{ "prefetch", 0, OPTION_SWITCH, offsetof(struct mount_flags, prefetch),
	  .help = "As --lazy, and fill the cache in the background" },
	{ "unchecked", 0, OPTION_SWITCH, offsetof(struct mount_flags, unchecked),
	  .help = "Let the kernel read a layout in place, which is faster and verifies nothing; needs root" },
	{ "foreground", 0, OPTION_SWITCH, offsetof(struct mount_flags, foreground),
	  .help = "Keep running until the directory is unmounted; SIGTERM or Ctrl-C unmounts it" },
	{ "check", 0, OPTION_SWITCH, offsetof(struct mount_flags, check),
	  .help = "With DIR alone: succeed only if an image is mounted there, and answers" },
	{ 0 },
};

static struct image *find_filesystems(struct operand *operand, struct error *err)
{
	const struct reference *reference = &operand->reference;
	struct image *image;

	if (!image_by_ranges(operand->image, &image, err) || image)
		return image;
	error_set(err, "the image has only tar layers, and a mount needs EROFS or SquashFS");
	if (manifest_annotation(operand->image->root.json, ANNOTATION_SIBLING_DIGEST))
		error_hint(err, "it was copied without them: copy the tag %s%s here too, as `databake push` does",
			   reference->tag ? reference->tag : "TAG", sibling_suffix_for_message(&operand->image->root));
	else
		error_hint(err, "unpack it with `databake pull --extract DIR`, or build it without --format tar");
	return NULL;
}

static bool print_result(const struct invocation *invocation, const struct operand *operand,
			 const struct mount_facts *facts, struct error *err)
{
	const struct mount_flags *flags = invocation->options;
	AUTO_JSON json_t *result =
		json_pack("{s:o, s:s, s:o, s:s, s:b, s:o, s:o}", "reference", operand_pinned(operand), "digest",
			  digest_format(&operand->image->root.descriptor.digest).text, "folder",
			  json_of_name(facts->dir), "method", facts->fuse ? "fuse" : "kernel", "lazy", facts->lazy,
			  "cache_dir", facts->cache_dir ? json_of_name(facts->cache_dir) : json_null(), "pid",
			  facts->fuse ? json_integer(getpid()) : json_null());

	console_end_progress(invocation->report);
	if (flags->unchecked && !facts->fuse)
		report_warning(invocation->report, "--unchecked: nothing is verified, so damaged data would be served");
	report_notice(invocation->report, "mounted at %s%s through %s", facts->dir, facts->lazy ? ", lazily," : "",
		      facts->fuse ? "FUSE" : "the kernel");
	if (invocation->common.json)
		print_json(result);
	else
		print_line("%s", json_string_value(json_object_get(result, "reference")));
	return print_flush(err);
}

/* The process leaves its current directory, and a store keeps the name that it was given. */
static bool anchor_layout(struct operand *operand, struct invocation *invocation, struct error *err)
{
	if (!operand->reference.layout || *operand->reference.layout == '/')
		return true;
	SCOPED(reference) absolute = { .layout = realpath(operand->reference.layout, NULL) };
	AUTO(store) *store = absolute.layout ? store_open(&absolute, &invocation->store, err) : NULL;

	if (!store)
		return !absolute.layout && error_errno(err, "%s", operand->reference.layout);
	image_close(TAKE(operand->image));
	store_close(operand->store);
	operand->store = TAKE(store);
	operand->image = image_open(operand->store, operand->name, err);
	return operand->image != NULL;
}

/* A layout is read in place, unless a flag asks for the disk cache. */
static struct mount_cache *open_cache(const struct invocation *invocation, bool layout, struct error *err)
{
	const struct mount_flags *flags = invocation->options;
	bool in_place = layout && !flags->cache_dir && !flags->cache_size && !flags->prefetch;
	AUTO_FREE char *dir = in_place ? NULL : choose_cache_dir(flags->cache_dir, err);

	if (!in_place && !dir)
		return NULL;
	return mount_cache_open(&(struct cache_options){ dir, flags->cache_size, invocation->report }, err);
}

/* `background` is NULL in the foreground. */
static bool mount_image(struct invocation *invocation, struct background *background, struct error *err)
{
	const struct mount_flags *flags = invocation->options;
	const struct mount_options options = {
		.dir = invocation->operands.items[1],
		.lazy = flags->lazy || flags->prefetch,
		.prefetch = flags->prefetch ? PREFETCH_ALL : PREFETCH_AUTO,
		.unchecked = flags->unchecked,
		.environment = invocation->environment,
		.takes_over = flags->foreground,
		.owns_process = true,
		.report = invocation->report,
	};
	SCOPED(operand) operand = { 0 };

	if (!operand_open(&operand, invocation->operands.items[0], invocation, err) ||
	    !anchor_layout(&operand, invocation, err))
		return false;
	struct image *image = find_filesystems(&operand, err);
	AUTO(mount_cache) *cache = image ? open_cache(invocation, operand.reference.layout != NULL, err) : NULL;
	AUTO(mount) *mount = cache ? mount_start(cache, image, &options, err) : NULL;

	if (!mount)
		return false;
	struct mount_facts facts = mount_facts(mount);

	if (!print_result(invocation, &operand, &facts, err)) {
		cancel_request();
		mount_wait(mount, &(struct error){ 0 });
		return false;
	}
	if (background && !facts.fuse)
		return true;
	if (background)
		background_detach(background, facts.dir);
	return mount_wait(mount, err);
}

static bool run_mount(struct invocation *invocation, struct error *err)
{
	const struct mount_flags *flags = invocation->options;

	if (invocation->operands.count != (flags->check ? 1 : 2))
		return error_of_kind(err, ERROR_USAGE, "too %s arguments; usage: databake mount %s",
				     flags->check ? "many" : "few", flags->check ? "--check DIR" : "IMAGE DIR");
	if (flags->check)
		return mount_check(invocation->operands.items[0], err);
	if (flags->unchecked && (flags->lazy || flags->prefetch || flags->cache_dir || flags->cache_size))
		return error_of_kind(err, ERROR_USAGE, "--unchecked goes with neither --lazy, --prefetch nor a cache");
	return flags->foreground ? mount_image(invocation, NULL, err) : background_run(invocation, mount_image, err);
}

const struct command command_mount = {
	.name = "mount",
	.operands = "IMAGE DIR",
	.summary = "Show an image as a read-only directory",
	.details = IMAGE_HELP
	"\nWithout --lazy the image is pulled first, if it fits the cache, and root mounts it through the kernel."
	"\nA layout is read in place through FUSE, which verifies each read."
	"\nIt returns when DIR is ready. Later errors go to ~/.local/state/databake/mount.log.",
	.min_operands = 1,
	.max_operands = 2,
	.groups = { { "Options", mount_table } },
	.options_size = sizeof(struct mount_flags),
	.run = run_mount,
};
