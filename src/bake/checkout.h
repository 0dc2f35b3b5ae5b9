/* Refuses a checkout that lacks data which its own files tell of: outputs of DVC, and submodules. */
#pragma once

#include "bake.h"
#include "outputs.h"

/* Once the source is listed, and before its held files are placed. */
bool checkout_check_listed(const struct bake *bake, const struct input *input, struct error *err);

/*
 * Reads a member of an archive if it may tell of outputs. `content` is that of struct member; if it is read, `text`
 * takes its place.
 */
bool checkout_read_member(struct outputs *outputs, const struct entry *member, struct reader *content,
			  struct buffer *text, struct error *err);
/* Once the archive, which `uri` names, has given all its members. */
bool checkout_check_members(const struct bake *bake, const struct stream *stream, const struct outputs *outputs,
			    const struct entries *members, const char *uri, struct error *err);
