/* Where the image goes: -t, --push and -o. */
#include <string.h>

#include "bake.h"
#include "databake/base/text.h"

/* Takes the reference. */
static struct target *add_target(struct bake *bake, struct reference *reference, const char *tag)
{
	struct target *target = bake->targets.items;
	size_t i = 0;

	while (i < bake->targets.count && !reference_same_store(&target[i].reference, reference))
		i++;
	if (i == bake->targets.count) {
		LIST_PUSH(&bake->targets, (struct target){ .reference = *reference });
		*reference = (struct reference){ 0 };
	}
	target = &bake->targets.items[i];
	if (!strings_contain(&target->tags, tag))
		strings_add(&target->tags, tag);
	return target;
}

/* `named` is the name that the tag came with, or NULL. */
static void add_output(struct bake *bake, const char *tag, const struct reference *named)
{
	SCOPED(reference) layout = { .layout = string_copy(bake->options->output) };
	struct target *target = add_target(bake, &layout, tag);

	if (named && named->host && !target->origin)
		target->origin = reference_format(named, NULL, NULL);
}

static const char *sibling_suffix(const struct format *format)
{
	return format->tar_type && format->filesystem_type ? format->suffix : NULL;
}

static bool check_tag(const struct bake *bake, const char *tag, struct error *err)
{
	const struct format *format = &bake->format;

	if (!sibling_suffix(format) || strlen(tag) + strlen(format->suffix) <= TAG_LIMIT)
		return true;
	return error_of_kind(err, ERROR_USAGE, "the tag %s leaves no room for \"%s\" within %d characters", tag,
			     format->suffix, TAG_LIMIT);
}

static bool add_name(struct bake *bake, const char *name, struct error *err)
{
	const struct build_options *options = bake->options;
	SCOPED(reference) reference = { 0 };
	AUTO_FREE char *tag = NULL;

	/* A layout has no repository, so a bare word can only be meant as the tag. */
	if (!options->push && options->output && reference_is_tag(name)) {
		add_output(bake, name, NULL);
		return check_tag(bake, name, err);
	}
	if (!reference_parse(&reference, name, err))
		return false;
	if (reference.pinned)
		return error_of_kind(err, ERROR_USAGE, "the name %s has a digest, which only the build can give it",
				     name);
	tag = string_copy(reference.tag ? reference.tag : DEFAULT_TAG);
	if (options->output)
		add_output(bake, tag, &reference);
	if (options->push || reference.layout)
		add_target(bake, &reference, tag);
	return check_tag(bake, tag, err);
}

bool targets_parse(struct bake *bake, struct error *err)
{
	const struct build_options *options = bake->options;

	if (options->push && !options->tags.count) {
		error_of_kind(err, ERROR_USAGE, "--push needs a name for the image");
		return error_hint(err, "add -t HOST/REPO:TAG");
	}
	for (size_t i = 0; i < options->tags.count; i++)
		if (!add_name(bake, options->tags.items[i], err))
			return false;
	if (options->output && !options->tags.count)
		add_output(bake, DEFAULT_TAG, NULL);
	if (bake->targets.count || !bake->stores_layers)
		return true;
	error_of_kind(err, ERROR_USAGE, "the image has nowhere to go");
	return error_hint(
		err, "add %s--push for a registry, -o DIR for an OCI layout, or --file X.sqfs for one filesystem file",
		options->tags.count ? "" : "-t HOST/REPO:TAG ");
}

static void apply_limits(struct bake *bake, struct store_limits limits)
{
	if (limits.blob_size && (!bake->limits.blob_size || limits.blob_size < bake->limits.blob_size)) {
		bake->limits.blob_size = limits.blob_size;
		bake->limits.name = limits.name;
	}
	if (limits.layers && (!bake->limits.layers || limits.layers < bake->limits.layers)) {
		bake->limits.layers = limits.layers;
		bake->limits.name = limits.name;
	}
	if (limits.blob_size && limits.blob_size < bake->max_layer_size) {
		report_notice(bake->report, "%s takes layers of at most %s: cutting them to that", limits.name,
			      text_of_size(limits.blob_size).text);
		bake->max_layer_size = limits.blob_size;
	}
}

bool targets_open(struct bake *bake, struct error *err)
{
	for (size_t i = 0; i < bake->targets.count; i++) {
		struct target *target = &bake->targets.items[i];
		/* A layout that `assemble` made and left empty would be removed, perhaps under another machine's shard.
		 */
		bool checked = !bake->options->dry_run && !(bake->assembled_id && !i && target->reference.layout);

		target->store = store_open(&target->reference, &bake->store_options, err);
		if (!target->store || (checked && !store_check_write(target->store, err)))
			return false;
		apply_limits(bake, store_limits(target->store));
		if (target->reference.layout)
			strings_add(&bake->context.own_paths, target->reference.layout);
	}
	return true;
}

struct naming targets_naming(const struct bake *bake, const struct target *target, size_t tag)
{
	return (struct naming){ target->store, target->tags.items[tag], target->origin, sibling_suffix(&bake->format) };
}

static bool check_sibling(const struct target *target, const struct naming *naming, struct error *err)
{
	AUTO_FREE char *sibling = string_format("%s%s", naming->tag, naming->suffix);

	if (!strings_contain(&target->tags, sibling))
		return tags_check(naming, err);
	error_of_kind(err, ERROR_USAGE, "the tag %s is also that of the sibling of %s", sibling, naming->tag);
	return error_hint(err, "leave out -t %s: the build writes it by itself", sibling);
}

bool targets_check_siblings(const struct bake *bake, struct error *err)
{
	for (size_t i = 0; i < bake->targets.count && sibling_suffix(&bake->format); i++) {
		const struct target *target = &bake->targets.items[i];

		for (size_t j = 0; j < target->tags.count; j++) {
			struct naming naming = targets_naming(bake, target, j);

			if (!check_sibling(target, &naming, err))
				return false;
		}
	}
	return true;
}

void targets_close(struct bake *bake)
{
	for (size_t i = 0; i < bake->targets.count; i++) {
		struct target *target = &bake->targets.items[i];

		if (target->store)
			store_close(target->store);
		reference_release(&target->reference);
		strings_release(&target->tags);
		free(target->origin);
	}
	free(bake->targets.items);
}
