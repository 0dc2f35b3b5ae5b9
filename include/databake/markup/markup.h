/*
 * The markup module parses YAML, and therefore JSON, into trees of nodes. Every scalar stays text, and aliases and
 * merge keys are already resolved. Each node knows its line and its byte offsets, for errors and for editing. A struct
 * markup owns all its nodes. Any thread may call, and several may read one tree.
 */
#pragma once

#include "databake/base/buffer.h"

enum markup_kind {
	MARKUP_TEXT,
	MARKUP_LIST,
	MARKUP_MAPPING,
};

struct markup_item {
	const struct markup_node *key; /* a text; NULL in a list */
	const struct markup_node *value;
	bool merged; /* came through "<<"; such items follow the mapping's own */
};

/* Where and how a node is written. Offsets count bytes. */
struct markup_span {
	size_t start;  /* at its anchor or tag, if it has one */
	size_t inside; /* after those: at its text, its bracket, its first key or its first dash */
	size_t end;    /* never after a line break */
	bool flow;     /* a list or mapping that is not in block form */
	bool anchored;
	bool alias;                /* the rest of the node is the anchor's */
	bool merges;               /* it has a "<<" */
	struct markup_item *items; /* as they are written, "<<" among them */
	size_t count;
};

struct markup_node {
	enum markup_kind kind;
	size_t line;
	const char *text;
	bool plain;   /* written without quotes */
	bool wrapped; /* it has no quotes, and YAML has joined its lines or kept a line break */
	struct markup_item *items;
	size_t count;
	size_t expanded_size; /* its size with every alias written out */
	struct markup_span span;
};

struct markup_document {
	const struct markup_node *root;
	bool tagged; /* it has a tag other than !!str, !!seq and !!map */
};

/* Starts zeroed but for `path`, which is borrowed and only names the file in errors, and `foreign`. */
struct markup {
	const char *path;
	bool foreign; /* another program's file, not a recipe: any tags, and more documents, keys and depth */
	const struct markup_node *root; /* of the first document; NULL when there is no content */
	struct {
		struct markup_document *items;
		size_t count, capacity;
	} documents; /* empty ones are left out */
	struct arena arena;
};

/* Parses UTF-8 `text`, and fails as markup_error() does. The nodes live until markup_release(), which must be called
 * after a failure too. */
bool markup_parse(struct markup *markup, const struct buffer *text, struct error *err);
void markup_release(struct markup *markup);
/* Sets an ERROR_USAGE of the form "PATH:LINE: message". */
bool markup_error(const struct markup *markup, size_t line, struct error *err, const char *format, ...)
	PRINTF_LIKE(4, 5);

/* The value of a key. NULL if there is none, or if `mapping` is NULL or another kind of node. */
const struct markup_node *markup_get(const struct markup_node *mapping, const char *key);
/* Nothing, "~" or "null", without quotes. */
bool markup_is_null(const struct markup_node *node);
/* Whether it starts or ends with a space that YAML takes for a letter, such as a no-break or full-width one. */
bool markup_has_unicode_space_at_edge(const char *text);
/* Fails, as markup_error() does, for a key that has such a space and no quotes. */
bool markup_check_spaces(const struct markup *markup, const struct markup_node *key, struct error *err);
/*
 * Returns a key's text, or "..." if it may hold a secret: a misplaced colon can turn a URL with a password into a key.
 */
const char *markup_key_for_message(const struct markup_node *key);
