#include "databake/layer/sibling.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/layer/layer.h"

const char *const sibling_suffixes[] = { EROFS_TAG_SUFFIX, SQUASHFS_TAG_SUFFIX, NULL };

/* EROFS goes under several types, and --erofs-media-type takes any. */
const char *sibling_suffix_of_type(const char *media_type)
{
	return strstr(media_type, "squashfs") ? SQUASHFS_TAG_SUFFIX : EROFS_TAG_SUFFIX;
}

char *sibling_stem(const char *tag)
{
	for (const char *const *suffix = sibling_suffixes; *suffix; suffix++)
		if (text_ends_with(tag, *suffix))
			return string_copy_n(tag, strlen(tag) - strlen(*suffix));
	return NULL;
}

static const char *named_suffix(const struct document *index, const char *otherwise)
{
	const char *named = manifest_annotation(index->json, ANNOTATION_SIBLING_SUFFIX);

	for (const char *const *suffix = sibling_suffixes; named && *suffix; suffix++)
		if (strcmp(named, *suffix) == 0)
			return *suffix;
	return otherwise;
}

const char *sibling_suffix_of_index(const struct document *index)
{
	return named_suffix(index, EROFS_TAG_SUFFIX);
}

const char *sibling_suffix_for_message(const struct document *index)
{
	return named_suffix(index, EROFS_TAG_SUFFIX " or " SQUASHFS_TAG_SUFFIX);
}
