#include "targets.h"

#include <string.h>

#include "databake/base/text.h"

/* Adds the tag to the target for this store, and takes the reference if that target is new. */
static struct target *add_target(struct targets *targets, struct reference *reference, const char *tag)
{
	struct target *target = targets->items;
	size_t i = 0;

	while (i < targets->count && !reference_same_store(&target[i].reference, reference))
		i++;
	if (i == targets->count) {
		LIST_PUSH(targets, (struct target){ .reference = *reference });
		*reference = (struct reference){ 0 };
	}
	target = &targets->items[i];
	if (!strings_contain(&target->tags, tag))
		strings_add(&target->tags, tag);
	return target;
}

/* `named` is the name that the tag came with, or NULL. */
static void add_output(struct targets *targets, const char *output, const char *tag, const struct reference *named)
{
	SCOPED(reference) layout = { .layout = string_copy(output) };
	struct target *target = add_target(targets, &layout, tag);

	if (named && named->host && !target->origin)
		target->origin = reference_format(named, NULL, NULL);
}

static const char *sibling_suffix(const struct format *format)
{
	return format->tar_type && format->filesystem_type ? format->suffix : NULL;
}

static bool check_tag(const struct format *format, const char *tag, struct error *err)
{
	if (!sibling_suffix(format) || strlen(tag) + strlen(format->suffix) <= TAG_LIMIT)
		return true;
	return error_of_kind(err, ERROR_USAGE, "the tag %s leaves no space for \"%s\" within %d characters", tag,
			     format->suffix, TAG_LIMIT);
}

static bool add_name(struct targets *targets, const struct settings *settings, const char *name, struct error *err)
{
	const struct build_options *options = settings->options;
	SCOPED(reference) reference = { 0 };
	AUTO_FREE char *tag = NULL;

	/* A layout has no repository, so a bare word can only be meant as the tag. */
	if (!options->push && options->output && reference_is_tag(name)) {
		add_output(targets, options->output, name, NULL);
		return check_tag(&settings->format, name, err);
	}
	if (!reference_parse(&reference, name, err))
		return false;
	if (reference.pinned)
		return error_of_kind(err, ERROR_USAGE, "the name %s has a digest, which only the build can give it",
				     name);
	tag = string_copy(reference.tag ? reference.tag : DEFAULT_TAG);
	if (options->output)
		add_output(targets, options->output, tag, &reference);
	if (options->push || reference.layout)
		add_target(targets, &reference, tag);
	return check_tag(&settings->format, tag, err);
}

bool targets_parse(struct targets *targets, struct settings *settings, struct error *err)
{
	const struct build_options *options = settings->options;

	if (options->push && !options->tags.count) {
		error_of_kind(err, ERROR_USAGE, "--push needs a name for the image");
		return error_hint(err, "add -t HOST/REPO:TAG");
	}
	for (size_t i = 0; i < options->tags.count; i++)
		if (!add_name(targets, settings, options->tags.items[i], err))
			return false;
	if (options->output && !options->tags.count)
		add_output(targets, options->output, DEFAULT_TAG, NULL);
	settings->has_targets = targets->count > 0;
	if (settings->has_targets || !settings->stores_layers)
		return true;
	error_of_kind(err, ERROR_USAGE, "the image has nowhere to go");
	return error_hint(
		err, "add %s--push for a registry, -o DIR for an OCI layout, or --file X.sqfs for one filesystem file",
		options->tags.count ? "" : "-t HOST/REPO:TAG ");
}

static void apply_limits(struct settings *settings, struct store_limits limits)
{
	if (limits.blob_size && (!settings->limits.blob_size || limits.blob_size < settings->limits.blob_size)) {
		settings->limits.blob_size = limits.blob_size;
		settings->limits.name = limits.name;
	}
	if (limits.layers && (!settings->limits.layers || limits.layers < settings->limits.layers)) {
		settings->limits.layers = limits.layers;
		settings->limits.name = limits.name;
	}
	if (limits.blob_size && limits.blob_size < settings->max_layer_size) {
		report_notice(settings->report, "%s takes layers of at most %s: cutting them to that", limits.name,
			      text_of_size(limits.blob_size).text);
		settings->max_layer_size = limits.blob_size;
	}
}

bool targets_open(struct targets *targets, struct settings *settings, const struct store_options *store_options,
		  struct error *err)
{
	for (size_t i = 0; i < targets->count; i++) {
		struct target *target = &targets->items[i];
		/*
		 * The write check would create the first layout, and `assemble` would remove it again if it stayed
		 * empty, perhaps while a shard on another machine is writing to it.
		 */
		bool checked =
			!settings->options->dry_run && !(settings->is_assembling && !i && target->reference.layout);

		target->store = store_open(&target->reference, store_options, err);
		if (!target->store || (checked && !store_check_write(target->store, err)))
			return false;
		apply_limits(settings, store_limits(target->store));
	}
	return true;
}

struct naming target_naming(const struct target *target, size_t tag, const struct format *format)
{
	return (struct naming){ target->store, target->tags.items[tag], target->origin, sibling_suffix(format) };
}

static bool check_sibling(const struct target *target, const struct naming *naming, const struct image_totals *totals,
			  struct error *err)
{
	AUTO_FREE char *sibling = string_format("%s%s", naming->tag, naming->suffix);

	if (!strings_contain(&target->tags, sibling))
		return tags_check(naming, totals, err);
	error_of_kind(err, ERROR_USAGE, "the tag %s is also that of the sibling of %s", sibling, naming->tag);
	return error_hint(err, "leave out -t %s: the build writes it by itself", sibling);
}

bool targets_check_siblings(const struct targets *targets, const struct format *format,
			    const struct image_totals *totals, struct error *err)
{
	for (size_t i = 0; i < targets->count && sibling_suffix(format); i++) {
		const struct target *target = &targets->items[i];

		for (size_t j = 0; j < target->tags.count; j++) {
			struct naming naming = target_naming(target, j, format);

			if (!check_sibling(target, &naming, totals, err))
				return false;
		}
	}
	return true;
}

const struct target *targets_leading(const struct targets *targets)
{
	for (size_t i = 0; i < targets->count; i++)
		if (!targets->items[i].reference.layout)
			return &targets->items[i];
	return &targets->items[0];
}

void targets_release(struct targets *targets)
{
	for (size_t i = 0; i < targets->count; i++) {
		struct target *target = &targets->items[i];

		if (target->store)
			store_close(target->store);
		reference_release(&target->reference);
		strings_release(&target->tags);
		free(target->origin);
	}
	free(targets->items);
}
