#include "card.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/markup/markup.h"
#include "databake/oci/annotations.h"
#include "databake/source/source.h"
#include "layer_source.h"

#define CARD_NAME "README.md"
/* The front matter must end within this many bytes. */
#define CARD_READ_LIMIT (1 * MiB)
#define VALUE_LIMIT 1024
#define SPACES " \t\r\n"

static bool is_fence(const char *line, const char *fence)
{
	const char *rest = text_after(line, fence);

	return rest && !rest[strspn(rest, " \t")];
}

/* Leaves `yaml` empty where there is none. Each line keeps its number. */
static void cut_front_matter(char *text, struct buffer *yaml)
{
	char *line;

	while ((line = text_next_line(&text)) && is_fence(line, ""))
		buffer_add_char(yaml, '\n');
	if (line && is_fence(line, "---")) {
		buffer_add_char(yaml, '\n');
		while ((line = text_next_line(&text))) {
			if (is_fence(line, "---") || is_fence(line, "..."))
				return;
			buffer_format(yaml, "%s\n", line);
		}
	}
	buffer_truncate(yaml, 0);
}

/* NULL unless the node is a text with something in it. */
static const char *text_of(const struct markup_node *node)
{
	bool is_text = node && node->kind == MARKUP_TEXT && !markup_is_null(node);

	return is_text && node->text[strspn(node->text, SPACES)] ? node->text : NULL;
}

/* Registries show an annotation as one short line. */
static void set_line(json_t *card, const char *key, const char *text)
{
	SCOPED(buffer) line = { 0 };

	for (size_t length; text && *(text += strspn(text, SPACES)) && line.size <= VALUE_LIMIT; text += length) {
		length = strcspn(text, SPACES);
		if (line.size)
			buffer_add_char(&line, ' ');
		buffer_add(&line, text, length);
	}
	if (line.size > VALUE_LIMIT) {
		size_t end = VALUE_LIMIT - strlen("...");

		while (end && (line.data[end] & 0xC0) == 0x80)
			end--;
		buffer_truncate(&line, end);
		buffer_add_string(&line, "...");
	}
	if (line.size)
		json_object_set_new(card, key, json_string(line.data));
}

/* A card does not say whether its licences are a choice, so the reading that binds the user to all is the safe one. */
static void add_licence(struct buffer *all, const struct markup_node *root, const struct markup_node *item)
{
	const char *id = text_of(item), *name = text_of(markup_get(root, "license_name"));

	if (id && all->size <= VALUE_LIMIT)
		buffer_format(all, "%s%s", all->size ? " AND " : "", name && strcmp(id, "other") == 0 ? name : id);
}

static json_t *annotations_of(const struct markup_node *root)
{
	const struct markup_node *licence = markup_get(root, "license");
	const char *title = text_of(markup_get(root, "pretty_name"));
	const char *description = text_of(markup_get(root, "description"));
	SCOPED(buffer) licences = { 0 };
	json_t *card = json_object();

	/* Older cards have the plural. */
	if (!licence)
		licence = markup_get(root, "licenses");
	add_licence(&licences, root, licence);
	for (size_t i = 0; licence && licence->kind == MARKUP_LIST && i < licence->count; i++)
		add_licence(&licences, root, licence->items[i].value);
	set_line(card, ANNOTATION_TITLE, title);
	set_line(card, ANNOTATION_DESCRIPTION, description ? description : title);
	set_line(card, ANNOTATION_LICENSES, buffer_text(&licences));
	return card;
}

json_t *card_parse(const struct buffer *content, struct error *err)
{
	SCOPED(markup) markup = { .path = CARD_NAME, .foreign = true };
	SCOPED(buffer) text = { 0 };
	SCOPED(buffer) yaml = { 0 };

	buffer_add(&text, buffer_text(content), content->size);
	/* What cannot be decoded may lie in the prose, or where the read was cut off. */
	text_decode_file(&text, &(struct error){ 0 });
	if (text.size)
		cut_front_matter(text.data, &yaml);
	return !yaml.size || markup_parse(&markup, &yaml, err) ? annotations_of(markup.root) : NULL;
}

static json_t *read_entry(const struct entry *entry, struct error *err)
{
	size_t size = MIN(entry->size, CARD_READ_LIMIT);
	AUTO(reader) *reader = entry->source->ops->open(entry->source, entry, 0, size, err);
	SCOPED(buffer) content = { 0 };

	return reader && reader_all(reader, &content, size, err) ? card_parse(&content, err) : NULL;
}

json_t *card_read(const struct entries *sorted, struct report *report)
{
	size_t position = entries_search(sorted, CARD_NAME);
	const struct entry *entry = position < sorted->count ? sorted->items[position] : NULL;
	struct error err;

	/* A base image's annotations are inherited, and its owner may have put them right. */
	if (!entry || strcmp(entry->path, CARD_NAME) != 0 || entry->type != ENTRY_FILE || !entry->size ||
	    layer_source_stored_in(entry))
		return NULL;
	json_t *card = read_entry(entry, &err);

	if (!card && err.kind != ERROR_CANCELLED)
		report_warning(report, "the image gets no description or licence from its dataset card: %s",
			       err.message);
	return card;
}
