#include <jansson.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

#include "databake/base/text.h"
#include "lint.h"
#include "span.h"

#define ANCHOR_LIMIT 1024
#define CORE_TAG "tag:yaml.org,2002:"
#define NODE_OVERHEAD 16

struct dialect {
	unsigned depth_limit, key_limit; /* keys in one mapping */
	unsigned long long expanded_size_limit;
};
static const struct dialect recipe_dialect = { 16, 256, 16 * MiB };
static const struct dialect foreign_dialect = { 128, 65536, 32 * MiB };

struct anchor {
	const char *name;
	const struct markup_node *node;
};

struct parser {
	struct markup *markup;
	const struct dialect *dialect;
	const struct buffer *text;
	size_t character, offset; /* one place in the text, as libyaml counts and in bytes */
	size_t expanded_size;     /* of the documents so far */
	bool tagged;
	yaml_parser_t yaml;
	yaml_event_t event;
	struct {
		struct anchor *items;
		size_t count, capacity;
	} anchors;
	struct error *err;
};

struct items {
	struct markup_item *items;
	size_t count, capacity;
	json_t *lines; /* of each key */
};

static void items_release(struct items *items)
{
	json_decref(items->lines);
	free(items->items);
}

bool markup_is_null(const struct markup_node *node)
{
	return node->kind == MARKUP_TEXT && node->plain &&
	       (!*node->text || !strcmp(node->text, "~") || !strcasecmp(node->text, "null"));
}

static bool advance(struct parser *parser)
{
	yaml_event_delete(&parser->event);
	return yaml_parser_parse(&parser->yaml, &parser->event) ||
	       markup_explain_syntax_error(parser->markup, parser->text, &parser->yaml, parser->err);
}

static size_t current_line(const struct parser *parser)
{
	return parser->event.start_mark.line + 1;
}

/* Marks come nearly in order, so each is a short walk from the last. */
static size_t offset_of(struct parser *parser, yaml_mark_t mark)
{
	const char *text = buffer_text(parser->text);

	for (; parser->character < mark.index && parser->offset < parser->text->size; parser->character++)
		while ((text[++parser->offset] & 0xC0) == 0x80)
			;
	for (; parser->character > mark.index; parser->character--)
		while ((text[--parser->offset] & 0xC0) == 0x80)
			;
	return parser->offset;
}

static struct markup_span span_of_event(struct parser *parser)
{
	size_t start = offset_of(parser, parser->event.start_mark);

	return (struct markup_span){ .start = start,
				     .inside = start,
				     .end = offset_of(parser, parser->event.end_mark) };
}

static const struct markup_node *read_alias(struct parser *parser)
{
	for (size_t i = parser->anchors.count; i--;) {
		if (strcmp(parser->anchors.items[i].name, (const char *)parser->event.data.alias.anchor) != 0)
			continue;
		struct markup_node *node = arena_alloc(&parser->markup->arena, sizeof(*node));

		*node = *parser->anchors.items[i].node;
		node->span = span_of_event(parser);
		node->span.alias = true;
		return node;
	}
	markup_error(parser->markup, current_line(parser), parser->err,
		     "YAML reads a value that starts with * as an alias, and no anchor above has this name");
	error_hint(parser->err, "put a pattern in quotes, as in \"*.jpg\"");
	return NULL;
}

static bool read_text(struct parser *parser, struct markup_node *node)
{
	const char *text = (const char *)parser->event.data.scalar.value;
	size_t length = parser->event.data.scalar.length;

	if (strlen(text) != length)
		return markup_error(parser->markup, node->line, parser->err, "a value cannot hold a NUL byte");
	node->text = arena_string(&parser->markup->arena, text, length);
	node->plain = parser->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE && !parser->event.data.scalar.tag;
	node->expanded_size += length;
	if (parser->event.data.scalar.style >= YAML_LITERAL_SCALAR_STYLE)
		span_trim_block_text(buffer_text(parser->text), &node->span);
	node->wrapped = node->plain
				? parser->event.end_mark.line > parser->event.start_mark.line
				: parser->event.data.scalar.style >= YAML_LITERAL_SCALAR_STYLE && strchr(text, '\n');
	if (node->plain && !parser->markup->foreign &&
	    ((text_after(text, "“") && text_ends_with(text, "”")) ||
	     (text_after(text, "‘") && text_ends_with(text, "’")))) {
		markup_error(parser->markup, node->line, parser->err, "YAML does not take curly quotes for quotes");
		return error_hint(parser->err, "use straight ones; if these belong to the value, put those around it");
	}
	return true;
}

static bool add_pair(struct parser *parser, struct items *items, struct markup_item pair)
{
	size_t earlier = (size_t)json_integer_value(json_object_get(items->lines, pair.key->text));

	if (earlier && pair.merged)
		return true;
	if (earlier) {
		markup_error(parser->markup, pair.key->line, parser->err, "`%s` is already set on line %zu",
			     markup_key_for_message(pair.key), earlier);
		if (parser->markup->foreign)
			return error_hint(parser->err, "give a key once, and put \"---\" between documents");
		return error_hint(parser->err, "give a key once, with a list for several values; start each source "
					       "with \"- \"");
	}
	if (items->count == parser->dialect->key_limit)
		return markup_error(parser->markup, pair.key->line, parser->err, "a mapping may have at most %u keys",
				    parser->dialect->key_limit);
	if (!items->lines)
		items->lines = json_object();
	json_object_set_new_nocheck(items->lines, pair.key->text, json_integer((json_int_t)pair.key->line));
	LIST_PUSH(items, pair);
	return true;
}

static bool merge(struct parser *parser, struct items *items, const struct markup_item *request)
{
	bool several = request->value->kind == MARKUP_LIST;

	for (size_t i = 0; i < (several ? request->value->count : 1); i++) {
		const struct markup_node *from = several ? request->value->items[i].value : request->value;

		if (from->kind != MARKUP_MAPPING)
			return markup_error(parser->markup, request->key->line, parser->err,
					    "`<<` takes a mapping or a list of mappings");
		for (size_t j = 0; j < from->count; j++)
			if (!add_pair(parser, items,
				      (struct markup_item){ from->items[j].key, from->items[j].value, true }))
				return false;
	}
	return true;
}

static const struct markup_node *read_node(struct parser *parser, unsigned depth);

static bool read_item(struct parser *parser, struct markup_node *parent, struct markup_item *item, unsigned depth)
{
	if (parent->kind == MARKUP_MAPPING) {
		item->key = read_node(parser, depth);
		if (!item->key)
			return false;
		if (!markup_check_key(parser->markup, item->key, parser->err) || !advance(parser))
			return false;
		parent->expanded_size += item->key->expanded_size;
	}
	item->value = read_node(parser, depth);
	if (!item->value)
		return false;
	parent->expanded_size += item->value->expanded_size;
	if (parser->expanded_size + parent->expanded_size > parser->dialect->expanded_size_limit)
		return markup_error(parser->markup, current_line(parser), parser->err,
				    "with its aliases written out, the %s is over %llu MiB",
				    markup_file_noun(parser->markup), parser->dialect->expanded_size_limit / MiB);
	return true;
}

static struct markup_item *keep_items(struct parser *parser, const struct items *items)
{
	size_t size = items->count * sizeof(*items->items);

	return size ? memcpy(arena_alloc(&parser->markup->arena, size), items->items, size) : NULL;
}

/* libyaml ends a block where the next thing starts, which is after any comments. */
static void end_span(struct parser *parser, struct markup_span *span, const struct items *written)
{
	struct markup_span closer = span_of_event(parser);

	span->items = keep_items(parser, written);
	span->count = written->count;
	if (written->count && (!span->flow || closer.start == closer.end))
		span->end = written->items[written->count - 1].value->span.end;
	else
		span->end = closer.end;
}

static bool read_items(struct parser *parser, struct markup_node *node, unsigned depth)
{
	SCOPED(items) items = { 0 };
	SCOPED(items) merges = { 0 };
	SCOPED(items) written = { 0 };

	if (depth == parser->dialect->depth_limit)
		return markup_error(parser->markup, node->line, parser->err, "nested more than %u deep", depth);
	for (;;) {
		struct markup_item item = { 0 };

		if (!advance(parser))
			return false;
		if (parser->event.type == YAML_SEQUENCE_END_EVENT || parser->event.type == YAML_MAPPING_END_EVENT)
			break;
		if (!read_item(parser, node, &item, depth + 1))
			return false;
		LIST_PUSH(&written, item);
		if (!item.key)
			LIST_PUSH(&items, item);
		else if (item.key->plain && !strcmp(item.key->text, "<<"))
			LIST_PUSH(&merges, item);
		else if (!add_pair(parser, &items, item))
			return false;
	}
	for (size_t i = 0; i < merges.count; i++)
		if (!merge(parser, &items, &merges.items[i]))
			return false;
	node->count = items.count;
	node->span.merges = merges.count > 0;
	end_span(parser, &node->span, &written);
	node->items = merges.count ? keep_items(parser, &items) : node->span.items;
	return true;
}

/* Starts a node from the current event, and gives its anchor if it has one. */
static bool begin_node(struct parser *parser, struct markup_node *node, const char **anchor)
{
	const yaml_event_t *event = &parser->event;
	const yaml_char_t *name, *tag;

	*node = (struct markup_node){
		.line = current_line(parser), .text = "", .expanded_size = NODE_OVERHEAD, .span = span_of_event(parser)
	};
	if (event->type == YAML_SCALAR_EVENT) {
		node->kind = MARKUP_TEXT;
		name = event->data.scalar.anchor;
		tag = event->data.scalar.tag;
	} else if (event->type == YAML_SEQUENCE_START_EVENT) {
		node->kind = MARKUP_LIST;
		name = event->data.sequence_start.anchor;
		tag = event->data.sequence_start.tag;
		node->span.flow = event->data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
	} else {
		node->kind = MARKUP_MAPPING;
		name = event->data.mapping_start.anchor;
		tag = event->data.mapping_start.tag;
		node->span.flow = event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
	}
	node->span.anchored = name != NULL;
	span_skip_properties(buffer_text(parser->text), &node->span, (name != NULL) + (tag != NULL));
	parser->tagged |= tag && strcmp((const char *)tag, YAML_STR_TAG) != 0 &&
			  strcmp((const char *)tag, YAML_SEQ_TAG) != 0 && strcmp((const char *)tag, YAML_MAP_TAG) != 0;
	if (name)
		*anchor = arena_string(&parser->markup->arena, (const char *)name, strlen((const char *)name));
	if (!tag || parser->markup->foreign ||
	    (text_after((const char *)tag, CORE_TAG) && !strstr((const char *)tag, "binary")))
		return true;
	markup_error(parser->markup, node->line, parser->err,
		     "YAML reads a value that starts with ! as a tag, and a recipe has no use for this one");
	return error_hint(parser->err, "put the value in quotes");
}

/* An anchor is known only once its node has ended, so no node can contain itself. */
static const struct markup_node *read_node(struct parser *parser, unsigned depth)
{
	if (parser->event.type == YAML_ALIAS_EVENT)
		return read_alias(parser);

	struct markup_node *node = arena_alloc(&parser->markup->arena, sizeof(*node));
	struct anchor anchor = { .node = node };

	if (!begin_node(parser, node, &anchor.name) ||
	    !(node->kind == MARKUP_TEXT ? read_text(parser, node) : read_items(parser, node, depth)))
		return NULL;
	if (anchor.name && parser->anchors.count == ANCHOR_LIMIT) {
		markup_error(parser->markup, node->line, parser->err, "a document may have at most %d anchors",
			     ANCHOR_LIMIT);
		return NULL;
	}
	if (anchor.name)
		LIST_PUSH(&parser->anchors, anchor);
	return node;
}

/* Empty documents, as a stray "---" makes, do not count. */
static bool read_stream(struct parser *parser)
{
	while (advance(parser)) {
		if (parser->event.type == YAML_STREAM_END_EVENT)
			return true;
		if (parser->event.type != YAML_DOCUMENT_START_EVENT)
			continue;

		parser->anchors.count = 0;
		parser->tagged = false;
		size_t line = current_line(parser);
		const struct markup_node *root = advance(parser) ? read_node(parser, 0) : NULL;

		if (!root)
			return false;
		if (markup_is_null(root))
			continue;
		if (parser->markup->root && !parser->markup->foreign) {
			markup_error(parser->markup, line, parser->err, "a second YAML document starts here");
			return error_hint(parser->err,
					  "a recipe builds one image: remove the \"---\", or use two files");
		}
		LIST_PUSH(&parser->markup->documents, ((struct markup_document){ root, parser->tagged }));
		parser->markup->root = parser->markup->documents.items[0].root;
		parser->expanded_size += root->expanded_size;
	}
	return false;
}

bool markup_parse(struct markup *markup, const struct buffer *text, struct error *err)
{
	struct parser parser = { .markup = markup,
				 .dialect = markup->foreign ? &foreign_dialect : &recipe_dialect,
				 .text = text,
				 .err = err };

	if (!yaml_parser_initialize(&parser.yaml))
		abort();
	yaml_parser_set_input_string(&parser.yaml, (const unsigned char *)buffer_text(text), text->size);

	bool parsed = read_stream(&parser);

	yaml_event_delete(&parser.event);
	yaml_parser_delete(&parser.yaml);
	free(parser.anchors.items);
	return parsed;
}

const struct markup_node *markup_get(const struct markup_node *mapping, const char *key)
{
	for (size_t i = 0; mapping && mapping->kind == MARKUP_MAPPING && i < mapping->count; i++)
		if (!strcmp(mapping->items[i].key->text, key))
			return mapping->items[i].value;
	return NULL;
}

void markup_release(struct markup *markup)
{
	arena_release(&markup->arena);
	free(markup->documents.items);
	*markup = (struct markup){ .path = markup->path, .foreign = markup->foreign };
}
