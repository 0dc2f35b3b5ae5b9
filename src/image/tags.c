/* No registry moves two tags at once. So whoever has written one reads both back, until they agree. */
#include "databake/image/tags.h"

#include <errno.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "manifests.h"
#include "sibling_tags.h"

#define SETTLE_TRIES 8
#define SHORT_DIGEST 12

/* A tag that was written, and what it named before. */
struct step {
	struct store *store;
	char *tag;
	struct digest written;
	struct document before; /* zeroed if it was new */
	bool is_named;          /* by the user, unlike a sibling */
};

struct mover {
	const struct tagged_image *image;
	struct report *report;
	struct step *items;
	size_t count, capacity;
};

static void mover_release(struct mover *mover)
{
	for (size_t i = 0; i < mover->count; i++) {
		free(mover->items[i].tag);
		document_release(&mover->items[i].before);
	}
	free(mover->items);
}

static bool is_same(const struct document *a, const struct document *b)
{
	return a->json && b->json && digest_equal(&a->descriptor.digest, &b->descriptor.digest);
}

static bool write_tag(struct mover *mover, const struct naming *naming, const char *suffix,
		      const struct document *manifest, const struct document *before, struct error *err)
{
	struct step step = { naming->store, string_format("%s%s", naming->tag, suffix), manifest->descriptor.digest,
			     .is_named = !*suffix };
	SCOPED(buffer) bytes = { 0 };

	if (is_same(before, manifest)) {
		free(step.tag);
		return true;
	}
	if (before->json) {
		buffer_add(&bytes, before->bytes.data, before->bytes.size);
		document_parse(&step.before, before->descriptor.media_type, &bytes, err);
	}
	LIST_PUSH(mover, step);
	return store_put_manifest(naming->store, step.tag, manifest, err);
}

/* A sibling that this image does not replace would go on serving the earlier data. */
static bool renew_stale(struct mover *mover, const struct naming *naming, const char *suffix,
			const struct document *root, struct error *err)
{
	const struct document *image = mover->image->root;
	SCOPED(document) stand_in = { 0 };
	SCOPED(document) stale = { 0 };
	bool is_ours;

	if (!sibling_get(naming, suffix, root, &stale, &is_ours, err))
		return err->kind == ERROR_FAILED || err->kind == ERROR_DAMAGED;
	if (!stale.json || !is_ours || !tags_agree(root, &stale) || tags_agree(image, &stale))
		return true;
	sibling_make_stand_in(&stand_in, image);
	if (write_tag(mover, naming, suffix, &stand_in, &stale, err)) {
		if (!sibling_is_stand_in(&stale))
			report_warning(mover->report,
				       "the tag %s%s is stale, as this image has no such sibling: it now gets the same "
				       "layers as %s",
				       naming->tag, suffix, naming->tag);
		return true;
	}
	if (err->kind == ERROR_FAILED)
		report_warning(mover->report, "the tag %s%s is stale: it still names an earlier image: %s", naming->tag,
			       suffix, err->message);
	return err->kind == ERROR_FAILED;
}

/* Two repositories may use one tag, and a layout has only the tags. */
static bool keep_other_origin(struct mover *mover, const struct naming *naming, const struct document *root,
			      struct error *err)
{
	AUTO_FREE char *origin = store_get_origin(naming->store, naming->tag), *tag = NULL, *sibling_tag = NULL;
	SCOPED(document) sibling = { 0 };
	bool has_sibling;

	if (!origin || !naming->origin || !root->json || strcmp(origin, naming->origin) == 0 ||
	    is_same(root, mover->image->root))
		return true;
	tag = string_format("%.100s-%.*s", naming->tag, SHORT_DIGEST,
			    digest_format(&root->descriptor.digest).text + DIGEST_HEX_OFFSET);
	if (!manifest_get_sibling(naming->store, root, &sibling, &has_sibling, err))
		return false;
	sibling_tag = has_sibling ? string_format("%s%s", tag, sibling_suffix_of_index(root)) : NULL;
	if ((has_sibling && !store_put_manifest(naming->store, sibling_tag, &sibling, err)) ||
	    !store_put_manifest(naming->store, tag, root, err) || !store_set_origin(naming->store, tag, origin, err))
		return false;
	report_warning(mover->report, "the tag %s named an image of %s, which is kept under the tag %s", naming->tag,
		       origin, tag);
	return true;
}

static bool note_origin(const struct naming *naming, bool has_moved, struct error *err)
{
	AUTO_FREE char *noted = store_get_origin(naming->store, naming->tag);

	return !naming->origin || (noted && !has_moved) ||
	       store_set_origin(naming->store, naming->tag, naming->origin, err);
}

/*
 * Reads what TAG names now into `root`. The sibling goes first, unless it is new beside a TAG that may turn out to be
 * immutable. Clears a refused suffix.
 */
static bool move_pair(struct mover *mover, struct naming *naming, struct document *root, struct error *err)
{
	const struct tagged_image *image = mover->image;
	SCOPED(document) sibling = { 0 };
	bool is_ours, is_first;

	if (!sibling_get_pair(naming, root, &sibling, &is_ours, err))
		return false;
	if (!is_ours || (sibling.json && !root->json && !is_same(&sibling, image->sibling)))
		return sibling_refuse(naming, err);
	is_first = root->json && !sibling.json;
	if (!keep_other_origin(mover, naming, root, err) ||
	    (is_first && !write_tag(mover, naming, "", image->root, root, err)))
		return false;
	if (naming->suffix && !write_tag(mover, naming, naming->suffix, image->sibling, &sibling, err)) {
		if (!image->sibling_may_be_refused || err->kind != ERROR_FAILED)
			return false;
		report_warning(mover->report, "the %s sibling was not stored: %s", naming->suffix, err->message);
		naming->suffix = NULL;
	}
	return is_first || write_tag(mover, naming, "", image->root, root, err);
}

/* Gives the sibling's tag to the build that has TAG. *agrees says that it had it. */
static bool follow_winner(const struct naming *naming, const struct document *root, bool *agrees, struct error *err)
{
	AUTO_FREE char *tag = string_format("%s%s", naming->tag, naming->suffix);
	SCOPED(document) sibling = { 0 };
	SCOPED(document) wanted = { 0 };
	bool is_ours, found = false;

	if (!sibling_get(naming, naming->suffix, root, &sibling, &is_ours, err))
		return false;
	*agrees = !is_ours || tags_agree(root, &sibling);
	if (*agrees)
		return true;
	if (strcmp(sibling_suffix_of_index(root), naming->suffix) == 0 &&
	    !manifest_get_sibling(naming->store, root, &wanted, &found, err))
		return false;
	if (!found)
		sibling_make_stand_in(&wanted, root);
	return store_put_manifest(naming->store, tag, &wanted, err);
}

/* A tag that still shows what it named `before` may be late, and one that shows anything else is a racing build's. */
static bool settle(const struct mover *mover, const struct naming *naming, const struct document *before,
		   struct error *err)
{
	for (unsigned tries = 0; tries < SETTLE_TRIES; tries++) {
		SCOPED(document) root = { 0 };
		bool agrees = !naming->suffix, is_ours;

		if (!cancel_sleep(0.1 * tries, err))
			return false;
		if (!store_get_manifest(naming->store, naming->tag, &root, err) &&
		    (err->kind != ERROR_MISSING || err->errnum == EACCES))
			return err->errnum == EACCES;
		is_ours = is_same(&root, mover->image->root);
		if (!is_ours && (!root.json || is_same(&root, before))) {
			if (tries && !store_put_manifest(naming->store, naming->tag, mover->image->root, err))
				return false;
			continue;
		}
		if (!agrees && !follow_winner(naming, &root, &agrees, err))
			return false;
		if (agrees && !is_ours)
			report_warning(mover->report, "another build has moved the tag %s meanwhile, to %s",
				       naming->tag, digest_format(&root.descriptor.digest).text);
		if (agrees)
			return true;
	}
	error_set(err, "the tag %s, or its sibling, does not read back as it was written", naming->tag);
	return error_hint(err, "check the registry's log, and any cache before it");
}

static bool move_all_of(struct mover *mover, struct naming *naming, struct error *err)
{
	SCOPED(document) root = { 0 };

	if (!move_pair(mover, naming, &root, err) || !note_origin(naming, !is_same(&root, mover->image->root), err))
		return false;
	for (const char *const *suffix = sibling_suffixes; *suffix; suffix++)
		if ((!naming->suffix || strcmp(*suffix, naming->suffix) != 0) &&
		    !renew_stale(mover, naming, *suffix, &root, err))
			return false;
	return settle(mover, naming, &root, err);
}

/*
 * Removing a new tag takes the manifest with it, which somebody may have pinned. So it goes only if its image is
 * broken, or if it is a sibling whose TAG never came to be: that would stand in the way of the next build.
 */
static void undo(const struct mover *mover, bool is_broken)
{
	bool is_tag_absent = false;

	cancel_begin_grace();
	for (size_t i = mover->count; i--;) {
		const struct step *step = &mover->items[i];
		SCOPED(document) now = { 0 };
		struct error err;
		bool exists = store_get_manifest(step->store, step->tag, &now, &err);
		bool is_orphan = is_tag_absent && !step->is_named;

		is_tag_absent = step->is_named && !exists && err.kind == ERROR_MISSING;
		if (exists ? !digest_equal(&now.descriptor.digest, &step->written) : err.kind != ERROR_MISSING)
			continue;
		if (step->before.json && !store_put_manifest(step->store, step->tag, &step->before, &err))
			report_warning(mover->report, "the tag %s could not be moved back: %s", step->tag, err.message);
		if (!step->before.json && (is_broken || is_orphan))
			store_remove(step->store, &(struct removal){ step->tag, step->written }, 1);
	}
	cancel_end_grace();
}

static void warn_if_nearly_emptied(const struct mover *mover, const struct step *step)
{
	AUTO_FREE char *name = reference_format(store_reference(step->store), step->tag, NULL);
	struct image_totals before, now;

	if (step->is_named && tags_read_totals(&step->before, &before) && tags_read_totals(mover->image->root, &now) &&
	    ((double)now.files * 10 < (double)before.files || (double)now.bytes * 10 < (double)before.bytes))
		report_warning(mover->report,
			       "%s shrank to under a tenth: from %s file%s (%s) to %s file%s (%s). If the source was "
			       "incomplete, the earlier image is %s; --max-shrink refuses such a build",
			       name, text_of_count(before.files).text, text_plural(before.files),
			       text_of_size(before.bytes).text, text_of_count(now.files).text, text_plural(now.files),
			       text_of_size(now.bytes).text, digest_format(&step->before.descriptor.digest).text);
}

/* The namings of one store are neighbours. It is read back after the last of them. */
static bool move_each(struct mover *mover, const struct naming *namings, size_t count, struct error *err)
{
	for (size_t i = 0, steps = 0; i < count; i++) {
		struct naming naming = namings[i];
		bool is_last = i + 1 == count || namings[i + 1].store != naming.store;
		AUTO_FREE char *name = reference_format(store_reference(naming.store), NULL, NULL);

		if (!move_all_of(mover, &naming, err) ||
		    (is_last && mover->count > steps &&
		     !tags_check_served(naming.store, mover->image->root, naming.suffix ? mover->image->sibling : NULL,
					err)))
			return error_wrap(err, "publish to %s", name);
		steps = is_last ? mover->count : steps;
	}
	return true;
}

bool tags_move(const struct naming *namings, size_t count, const struct tagged_image *image, struct report *report,
	       struct error *err)
{
	SCOPED(mover) mover = { image, report };

	if (!move_each(&mover, namings, count, err)) {
		undo(&mover, err->kind == ERROR_MISSING);
		return false;
	}
	for (size_t i = 0; i < mover.count; i++)
		warn_if_nearly_emptied(&mover, &mover.items[i]);
	return true;
}
