/*
 * A markup_file is a YAML or JSON file that can be edited while every byte outside the change stays as it is. The
 * caller edits a copy of the parsed values, and this module works out the changes to the text. The struct owns its
 * members. One thread at a time.
 */
#pragma once

#include "databake/base/report.h"
#include "databake/base/text.h"
#include "databake/markup/markup.h"
#include "databake/markup/markup_writer.h"

#define MARKUP_FILE_LIMIT (8 * MiB)

/* Starts zeroed. */
struct markup_file {
	struct markup markup;
	json_t *documents; /* an array that matches markup.documents; read its scalars with markup_text_of() */
	struct buffer text;
	struct text_encoding encoding;
};

/* `content` is in any encoding that text_decode() knows. `path` is borrowed. Release after a failure too. */
bool markup_file_parse(struct markup_file *file, const char *path, const struct buffer *content, struct error *err);
/*
 * Adds to `out` the file, in its own encoding, changed to mean `wanted`: an edited deep copy of its `documents`. The
 * result has been parsed again and found to mean just that, except that a key which "<<" would bring back is null.
 * Mappings in a list are told apart by `name`. A change is made at an anchor where it can be; an alias that must then
 * differ from its anchor is written out, with a notice. After a failure, `file` can only be released.
 */
bool markup_file_edit(struct markup_file *file, const json_t *wanted, struct buffer *out, struct report *report,
		      struct error *err);
void markup_file_release(struct markup_file *file);
