/*
 * A splice replaces one range of bytes in a YAML text, in the style of what is around it. A struct splices collects and
 * owns several, and applies them together. One thread at a time.
 */
#pragma once

#include "databake/markup/markup_writer.h"
#include "span.h"

struct splice {
	size_t start, end, order;
	char *text;
};

/* Starts zeroed but for `text`, which is borrowed and does not change until splices_apply(). */
struct splices {
	const struct buffer *text;
	struct markup_style style; /* of the document in hand */
	struct splice *items;
	size_t count, capacity;
};

/* Takes the indentation and line ending from the document that the next calls concern. */
void splices_adopt_style(struct splices *splices, const struct markup_node *root);

/* `parent` is the list or mapping in which `node` is written, NULL for a root. An anchor on `node` stays. */
void splice_replace(struct splices *splices, const struct markup_node *parent, const struct markup_node *node,
		    const json_t *value);
/* For these two, `parent` is not empty and not left empty, and `position` counts its items as they are written. */
void splice_remove(struct splices *splices, const struct markup_node *parent, size_t position);
/* `items` is an array for a list and an object for a mapping. They go before the item at `position`, or last. */
void splice_insert(struct splices *splices, const struct markup_node *parent, size_t position, const json_t *items);

/* Of two splices at one offset, the one made first comes first. False if any overlap. */
bool splices_apply(struct splices *splices, struct buffer *out);
void splices_release(struct splices *splices);
