#include "origin.h"

#include <ctype.h>
#include <string.h>

#include "databake/base/text.h"
#include "manifests.h"

char *origin_of(struct store *store, const char *tag)
{
	char *noted = tag ? store_get_origin(store, tag) : NULL;

	if (noted)
		return noted;
	const struct reference *reference = store_reference(store);
	AUTO_FREE char *dir = reference->layout ? realpath(reference->layout, NULL) : NULL;
	AUTO_FREE char *name = dir ? string_format("oci:%s", dir) : reference_format(reference, NULL, NULL);
	SCOPED(buffer) origin = { 0 };

	text_add_printable(&origin, name);
	return buffer_take(&origin);
}

/* Where the layout does not say whose its image is, the source tells by having it too. */
static bool is_taken(const struct naming *naming, struct store *from, const struct digest *digest, bool *taken,
		     struct error *err)
{
	AUTO_FREE char *origin = store_get_origin(naming->store, naming->tag);
	SCOPED(document) present = { 0 };
	SCOPED(document) original = { 0 };

	if (store_reference(naming->store)->layout && !manifest_get_if_any(naming->store, naming->tag, &present, err))
		return false;
	if (!present.json)
		*taken = false;
	else if (origin)
		*taken = strcmp(origin, naming->origin) != 0;
	else
		*taken = !store_get_manifest(from, digest_format(&present.descriptor.digest).text, &original, err);
	*taken = *taken && !(digest && digest_equal(&present.descriptor.digest, digest));
	return true;
}

bool origin_check(const struct naming *naming, bool is_chosen, struct store *from, const struct digest *digest,
		  struct error *err)
{
	const char *layout = store_reference(naming->store)->layout;
	AUTO_FREE char *origin = store_get_origin(naming->store, naming->tag);
	bool taken;

	if (!is_taken(naming, from, digest, &taken, err))
		return false;
	if (!taken || is_chosen)
		return !taken || origin || store_set_origin(naming->store, naming->tag, "another repository", err);
	error_set(err, "the layout %s already has the tag %s, for an image %s %s", layout, naming->tag,
		  origin ? "of" : "that is not in", origin ? origin : naming->origin);
	return error_hint(err, "name the tag that this image should get there, as oci:%s:TAG", layout);
}

/* The repository's path, or a layout's last name, in the letters of a tag. */
static char *tag_prefix(const char *origin)
{
	const char *slash = text_after(origin, "oci:") ? strrchr(origin, '/') : strchr(origin, '/');
	char *prefix = string_format("%s--", slash ? slash + 1 : origin);

	for (char *c = prefix; *c; c++)
		if (!isalnum((unsigned char)*c) && (c == prefix || !strchr("_.-", *c)))
			*c = c == prefix ? '_' : '-';
	return prefix;
}

char *origin_choose_tag(const struct naming *naming, struct store *from, const struct digest *digest, struct error *err)
{
	AUTO_FREE char *prefix = tag_prefix(naming->origin), *qualified = string_format("%s%s", prefix, naming->tag);
	AUTO_FREE char *holder = store_get_origin(naming->store, qualified);
	AUTO_FREE char *noted = store_get_origin(naming->store, naming->tag);
	bool taken;

	/* Another repository's tag is left to it even if the digest is the same, since it may move or be pruned. */
	if (!is_taken(naming, from, noted ? NULL : digest, &taken, err))
		return NULL;
	taken |= holder && strcmp(holder, naming->origin) == 0;
	return taken && reference_is_tag(qualified) ? TAKE(qualified) : string_copy(naming->tag);
}

const char *origin_plain_tag(const char *origin, const char *tag)
{
	AUTO_FREE char *prefix = origin ? tag_prefix(origin) : NULL;
	const char *plain = prefix ? text_after(tag, prefix) : NULL;

	return plain && reference_is_tag(plain) ? plain : tag;
}
