#include "databake/mount/mount.h"

#include <string.h>
#include <unistd.h>

#include "background.h"
#include "cache_dir.h"
#include "databake/base/cancel.h"
#include "databake/io/scratch.h"
#include "databake/mount/writable_mount.h"
#include "databake/oci/credentials.h"
#include "frame.h"
#include "mount_check.h"
#include "mount_command.h"
#include "reading.h"

/* What a bare --writable stands for. No directory can have this name. */
#define THROWAWAY "/dev/null"

struct mount_flags {
	bool lazy, unchecked, foreground, check, cached;
	int prefetch; /* 0, or 1 + the mode */
	char *cache_dir, *writable;
	uint64_t cache_size;
	struct strings keys;
};

static const struct option mount_table[] = {
	{ "lazy", 0, OPTION_SWITCH, offsetof(struct mount_flags, lazy),
	  .help = "Start at once, and fetch only what is read, through FUSE" },
	{ "cache-dir", 0, OPTION_TEXT, offsetof(struct mount_flags, cache_dir), .value_name = "DIR",
	  .help = "Keep what is fetched here (default: ~/.cache/databake; a layout is read in place)" },
	{ "cache-size", 0, OPTION_SIZE, offsetof(struct mount_flags, cache_size), .value_name = "N",
	  .help = "The most disk that the cache may take (default: as before, or half of the free space)",
	  .min = CACHE_SIZE_MIN, .max = INT64_MAX },
	{ "prefetch", 0, OPTION_CHOICE, offsetof(struct mount_flags, prefetch), .value_name = "WHEN",
	  .help = "As --lazy, and fill the cache: all (if bare), auto (as --lazy does: in an epoch), or none",
	  .choices = prefetch_mode_names, .implied = "all" },
	{ "writable", 0, OPTION_TEXT, offsetof(struct mount_flags, writable), .value_name = "DIR",
	  .help = "Allow changes, which end with the mount, or are kept in this directory", .implied = THROWAWAY },
	{ "unchecked", 0, OPTION_SWITCH, offsetof(struct mount_flags, unchecked),
	  .help = "Let the kernel read a layout in place, which is faster and verifies nothing; needs root" },
	KEY_OPTION(struct mount_flags),
	{ "foreground", 0, OPTION_SWITCH, offsetof(struct mount_flags, foreground),
	  .help = "Keep running until the directory is unmounted; SIGTERM or Ctrl-C unmounts it" },
	{ "check", 0, OPTION_SWITCH, offsetof(struct mount_flags, check),
	  .help = "With DIR alone: succeed only if an image is mounted there, and answers" },
	{ "cached", 0, OPTION_SWITCH, offsetof(struct mount_flags, cached),
	  .help = "With --check: and all its data is on this machine; with --foreground too, keep watching that" },
	{ 0 },
};

static bool has_command(const struct invocation *invocation)
{
	return invocation->dashes_at == 2;
}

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
	AUTO_JSON json_t *result = json_pack(
		"{s:o, s:o, s:o, s:s, s:b, s:o, s:o, s:b}", "reference", operand_pinned(operand), "digest",
		operand_digest(operand), "folder", json_of_name(facts->dir), "method", facts->fuse ? "fuse" : "kernel",
		"lazy", facts->lazy, "cache_dir", facts->cache_dir ? json_of_name(facts->cache_dir) : json_null(),
		"pid", facts->fuse || flags->writable ? json_integer(getpid()) : json_null(), "writable",
		flags->writable != NULL);

	console_end_progress(invocation->report);
	if (flags->unchecked && !facts->fuse)
		report_warning(invocation->report, "--unchecked: nothing is verified, so damaged data would be served");
	report_notice(invocation->report, "mounted at %s%s through %s", facts->dir, facts->lazy ? ", lazily," : "",
		      facts->fuse ? "FUSE" : "the kernel");
	if (invocation->common.json)
		print_json(result);
	else if (!has_command(invocation))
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
	/* By its digest, as the tag may have moved since its signature was checked. */
	struct digest_text digest = digest_format(&operand->image->root.descriptor.digest);

	image_close(TAKE(operand->image));
	store_close(operand->store);
	operand->store = TAKE(store);
	operand->image = image_open(operand->store, digest.text, err);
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

/* A command's messages stay on its terminal, or in its job's log. */
static void detach(const struct invocation *invocation, struct background *background, const char *dir)
{
	if (background)
		background_detach(background, has_command(invocation) ? NULL : dir);
}

static bool serve_read_only(struct invocation *invocation, struct background *background, const struct operand *operand,
			    struct mount *mount, struct error *err)
{
	struct mount_facts facts = mount_facts(mount);

	if (!print_result(invocation, operand, &facts, err)) {
		cancel_request();
		mount_wait(mount, &(struct error){ 0 });
		return false;
	}
	if (background && !facts.fuse && !has_command(invocation))
		return true;
	detach(invocation, background, facts.dir);
	return mount_wait(mount, err);
}

static bool serve_writable(struct invocation *invocation, struct background *background, const struct operand *operand,
			   struct writable_mount *mount, struct error *err)
{
	struct mount_facts facts = writable_mount_facts(mount);

	if (!print_result(invocation, operand, &facts, err))
		return false;
	detach(invocation, background, facts.dir);
	return writable_mount_wait(mount, err);
}

/* From now on a registry's refusal is an outage, as a login that has run out may be replaced. */
static void settle_in(struct mount_cache *cache, const struct operand *operand)
{
	cache_keep_manifests(cache, operand->image);
	credentials_expect_renewal(operand->store);
}

/* `background` is NULL in the foreground. */
static bool mount_image(struct invocation *invocation, struct background *background, struct error *err)
{
	const struct mount_flags *flags = invocation->options;
	const char *name = invocation->operands.items[0];
	SCOPED(reference) parsed = { 0 };

	if (!parse_image_or_file(&parsed, name, err))
		return false;
	bool layout = parsed.layout != NULL;
	AUTO(mount_cache) *cache = open_cache(invocation, layout, err);
	SCOPED(operand) operand = { 0 };

	invocation->store.find_manifest = layout ? NULL : cache_find_manifest;
	invocation->store.find_context = cache;
	if (!cache || !operand_open_trusted(&operand, name, &flags->keys, invocation, err) ||
	    !anchor_layout(&operand, invocation, err))
		return false;
	AUTO_FREE char *digest = string_copy(digest_format(&operand.image->root.descriptor.digest).text);
	const struct mount_options options = {
		.dir = invocation->operands.items[1],
		.digest = digest,
		/* A user namespace has no root. */
		.owner = has_command(invocation) ? geteuid() : 0,
		.group = has_command(invocation) && geteuid() ? getegid() : 0,
		.lazy = flags->lazy || flags->prefetch,
		.prefetch = flags->prefetch ? (enum prefetch_mode)(flags->prefetch - 1) : PREFETCH_AUTO,
		.unchecked = flags->unchecked,
		.environment = invocation->environment,
		.takes_over = flags->foreground,
		.owns_process = true,
		.report = invocation->report,
	};
	struct image *image = find_filesystems(&operand, err);

	if (!image)
		return false;
	if (!flags->writable) {
		AUTO(mount) *mount = mount_start(cache, image, &options, err);

		if (mount && !layout)
			settle_in(cache, &operand);
		return mount && serve_read_only(invocation, background, &operand, mount, err);
	}
	AUTO(scratch) *scratch = scratch_open_default(invocation->environment);
	const struct writable_place place = { strcmp(flags->writable, THROWAWAY) ? flags->writable : NULL,
					      scratch_dir(scratch) };
	AUTO(writable_mount) *mount = writable_mount_start(cache, image, &options, &place, err);

	if (mount && !layout)
		settle_in(cache, &operand);
	return mount && serve_writable(invocation, background, &operand, mount, err);
}

static bool check_operands(const struct invocation *invocation, struct error *err)
{
	const struct mount_flags *flags = invocation->options;
	size_t count = invocation->operands.count, wanted = flags->check ? 1 : 2;

	if (has_command(invocation) && !flags->check)
		return count > wanted || error_of_kind(err, ERROR_USAGE, "no command follows the --");
	if (count == wanted)
		return true;
	error_of_kind(err, ERROR_USAGE, "too %s arguments; usage: databake mount %s", count > wanted ? "many" : "few",
		      flags->check ? "--check DIR" : "IMAGE DIR" COMMAND_USAGE);
	return count > wanted && flags->writable &&
	       error_hint(err, "a layer's directory follows an =, as in --writable=DIR");
}

static bool check_flags(const struct invocation *invocation, struct error *err)
{
	const struct mount_flags *flags = invocation->options;
	const char *problem = NULL;

	if (flags->cached && !flags->check)
		problem = "--cached is a question: add --check, or mount with --prefetch";
	else if (flags->check && flags->keys.count)
		problem = "--check does not look at signatures: give --key to the command that mounts";
	else if (flags->unchecked && (flags->lazy || flags->prefetch || flags->cache_dir || flags->cache_size))
		problem = "--unchecked goes with neither --lazy, --prefetch nor a cache";
	else if (has_command(invocation) && (invocation->common.json || flags->foreground))
		problem = "a command goes with neither --json nor --foreground";
	return !problem || error_of_kind(err, ERROR_USAGE, "%s", problem);
}

static bool run_mount(struct invocation *invocation, struct error *err)
{
	const struct mount_flags *flags = invocation->options;

	if (!check_operands(invocation, err) || !check_flags(invocation, err))
		return false;
	if (flags->check)
		return check_mount(invocation, flags->cached, flags->foreground, err);
	if (has_command(invocation))
		return run_with_mount(invocation, mount_image, err);
	return flags->foreground ? mount_image(invocation, NULL, err) : background_run(invocation, mount_image, err);
}

const struct command command_mount = {
	.name = "mount",
	.operands = "IMAGE DIR",
	.runs_command = true,
	.summary = "Show an image as a directory",
	.details = IMAGE_OR_FILE_HELP
	"\nWithout --lazy the image is pulled first, if it fits the cache, and root mounts it through the kernel."
	"\nA layout is read in place through FUSE, which verifies each read."
	"\nIt returns when DIR is ready. Later errors go to ~/.local/state/databake/mount.log."
	"\nWith a COMMAND, only that sees the mount, which ends with it. Signals and the exit status are passed on.",
	.min_operands = 1,
	.max_operands = 2,
	.groups = { { "Options", mount_table } },
	.options_size = sizeof(struct mount_flags),
	.run = run_mount,
};
