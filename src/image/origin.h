/*
 * A layout has tags but no repositories, so it notes each tag's origin: the repository that the image came from. These
 * functions keep two repositories that use one tag apart. The caller frees the texts. Any thread may call.
 */
#pragma once

#include "databake/image/tags.h"

/* The origin of what a store has under `tag`, which may be NULL. A layout that has noted none stands for one itself. */
char *origin_of(struct store *store, const char *tag);
/*
 * Makes sure that the naming takes no tag from another repository's image. If the user has chosen the tag, tags_move()
 * will keep that image under another; otherwise this fails. `from` holds the image, whose digest is `digest`.
 */
bool origin_check(const struct naming *naming, bool is_chosen, struct store *from, const struct digest *digest,
		  struct error *err);
/* The naming's tag or, if that is another repository's, REPOSITORY--TAG. NULL on failure. */
char *origin_choose_tag(const struct naming *naming, struct store *from, const struct digest *digest,
			struct error *err);
/* The tag that the image had in its repository, as a pointer into `tag`. `origin` may be NULL. */
const char *origin_plain_tag(const char *origin, const char *tag);
