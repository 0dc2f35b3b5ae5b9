/* What tags.c needs to know of a sibling's tag before it writes one. */
#pragma once

#include "databake/image/tags.h"

/*
 * Reads TAG with this suffix into `sibling`, which stays zeroed if there is none. `root` is what TAG names, or zeroed.
 * *is_ours is false for an image that is no sibling, and so must not be replaced.
 */
bool sibling_get(const struct naming *naming, const char *suffix, const struct document *root, struct document *sibling,
		 bool *is_ours, struct error *err);
/* Reads TAG, and then as above for the naming's own suffix, if it has one. */
bool sibling_get_pair(const struct naming *naming, struct document *root, struct document *sibling, bool *is_ours,
		      struct error *err);
/* Refuses to give `image` a tag that is the sibling's tag of another, which would then serve other files. */
bool sibling_check_free(struct store *store, const char *tag, const struct document *image, struct error *err);
/* Sets the error for such an image under the naming's own suffix, and returns false. */
bool sibling_refuse(const struct naming *naming, struct error *err);

/* A stand-in has the image's own layers, under a sibling's tag that would otherwise keep an earlier build's data. */
void sibling_make_stand_in(struct document *stand_in, const struct document *root);
bool sibling_is_stand_in(const struct document *sibling);
