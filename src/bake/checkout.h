/*
 * Refuses an incomplete checkout: one whose DVC files or .gitmodules name data that has not been fetched. The checkout
 * may be a source, or the content of an archive. Threads may check different streams at once.
 */
#pragma once

#include "outputs.h"
#include "unpack/streams.h"

/* For an input that is listed, before the files that its listing holds back are placed. */
bool checkout_check_listed(const struct input *input, const struct settings *settings, struct error *err);

/*
 * If a member of an archive is a file that names outputs, reads it into `text` and adds those. `content` is that of
 * struct member, and is then used up.
 */
bool checkout_read_member(struct outputs *outputs, const struct entry *member, struct reader *content,
			  struct buffer *text, struct error *err);
/* For an archive, which `uri` names, once it has given all its members. */
bool checkout_check_members(const struct stream *stream, const struct outputs *outputs, const struct entries *members,
			    const char *uri, struct report *report, struct error *err);
