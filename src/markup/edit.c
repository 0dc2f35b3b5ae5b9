/*
 * Editing takes several passes. Each compares the parsed values with the wanted ones, splices the text and parses the
 * result. The last pass finds no difference, which verifies the edit. An alias is written out only once its anchor has
 * stopped changing, because a change to the anchor may be all that the alias needs.
 */
#include <string.h>

#include "databake/markup/markup_edit.h"
#include "splice.h"

#define PASS_LIMIT 64

struct pass {
	const struct markup_document *document;
	struct splices splices;
	unsigned anchors_above;
	bool unsettled; /* an anchor of this document is changing */
	bool stuck;
	struct report *report;
};

/* A node, what it means, and what it should. */
struct change {
	const struct markup_node *node;
	const json_t *actual, *wanted;
};

static json_t *value_of(const struct markup_node *node)
{
	if (markup_is_null(node))
		return json_null();
	if (node->kind == MARKUP_TEXT)
		return node->plain ? markup_value_of_bare(node->text) : json_string_nocheck(node->text);
	json_t *value = node->kind == MARKUP_LIST ? json_array() : json_object();

	for (const struct markup_item *item = node->items; item && item < node->items + node->count; item++) {
		if (item->key)
			json_object_set_new_nocheck(value, item->key->text, value_of(item->value));
		else
			json_array_append_new(value, value_of(item->value));
	}
	return value;
}

/* JSON may write a character as two \u escapes, which libyaml refuses. For JSON, libyaml gives only the offsets and
 * jansson the values, so the escapes are overwritten with others of the same length. */
static void mask_surrogates(struct buffer *text)
{
	for (char *escape = text->data; (escape = strchr(escape, '\\')) && escape[1]; escape += 2)
		if (escape[1] == 'u' && strspn(escape + 2, "dD") && strspn(escape + 3, "89abcdefABCDEF"))
			escape[2] = 'e';
}

static bool parse_text(struct markup_file *file, struct error *err)
{
	SCOPED(buffer) copy = { 0 };
	json_auto_t *json = json_loads(buffer_text(&file->text), 0, NULL);

	markup_release(&file->markup);
	buffer_add_string(&copy, buffer_text(&file->text));
	if (json)
		mask_surrogates(&copy);
	if (!markup_parse(&file->markup, &copy, err))
		return false;
	json_decref(file->documents);
	file->documents = json_array();
	for (size_t i = 0; i < file->markup.documents.count; i++)
		json_array_append_new(file->documents,
				      json ? json_incref(json) : value_of(file->markup.documents.items[i].root));
	return true;
}

bool markup_file_parse(struct markup_file *file, const char *path, const struct buffer *content, struct error *err)
{
	file->markup = (struct markup){ .path = path, .foreign = true };
	buffer_add(&file->text, buffer_text(content), content->size);
	return (text_decode(&file->text, &file->encoding, err) || error_wrap(err, "%s", path)) && parse_text(file, err);
}

static bool means(const json_t *actual, const json_t *wanted)
{
	const char *key;
	json_t *value;
	size_t i, found = 0;

	if (json_is_array(actual) && json_is_array(wanted)) {
		json_array_foreach(actual, i, value)
		{
			if (!means(value, json_array_get(wanted, i)))
				return false;
		}
		return json_array_size(actual) == json_array_size(wanted);
	}
	if (!json_is_object(actual) || !json_is_object(wanted))
		return json_equal(actual, wanted);
	json_object_foreach((json_t *)actual, key, value)
	{
		const json_t *other = json_object_get(wanted, key);

		if (other ? !means(value, other) : !json_is_null(value))
			return false;
		found += other != NULL;
	}
	return found == json_object_size(wanted);
}

static void note_change(struct pass *pass)
{
	pass->unsettled |= pass->anchors_above > 0;
}

/* Whether an alias or a merged key may be written out now. Our values carry no tags, so in a document with tags the
 * edit fails. */
static bool may_write_out(struct pass *pass)
{
	bool settled = !pass->unsettled;

	note_change(pass);
	pass->stuck |= settled && pass->document->tagged;
	return settled;
}

static void compare(struct pass *pass, const struct markup_node *parent, struct change change);

static void compare_mapping(struct pass *pass, struct change change)
{
	const struct markup_node *node = change.node;
	json_t *added = json_object(), *value;
	size_t unwanted = SIZE_MAX;
	const char *key;

	for (size_t i = 0; i < node->span.count; i++) {
		const struct markup_item *item = &node->span.items[i];
		const json_t *actual = json_object_get(change.actual, item->key->text);
		const json_t *wanted = json_object_get(change.wanted, item->key->text);

		if (actual && wanted)
			compare(pass, node, (struct change){ item->value, actual, wanted });
		else if (actual && !json_is_null(actual))
			unwanted = i;
	}
	for (size_t i = 0; i < node->count; i++) {
		key = node->items[i].key->text;
		value = json_object_get(change.wanted, key);
		if (node->items[i].merged && !means(json_object_get(change.actual, key), value ? value : json_null()))
			json_object_set_nocheck(added, key, value ? value : json_null());
	}
	json_object_foreach((json_t *)change.wanted, key, value)
	{
		if (!json_object_get(change.actual, key))
			json_object_set_nocheck(added, key, value);
	}
	if (json_object_size(added) && (!node->span.merges || may_write_out(pass)))
		splice_insert(&pass->splices, node, node->span.count, added);
	else if (!json_object_size(added) && unwanted != SIZE_MAX)
		splice_remove(&pass->splices, node, unwanted);
	if (json_object_size(added) || unwanted != SIZE_MAX)
		note_change(pass);
	json_decref(added);
}

static bool same_item(const json_t *a, const json_t *b)
{
	const json_t *name = json_object_get(a, "name"), *other = json_object_get(b, "name");

	if (!json_is_object(a) || !json_is_object(b))
		return means(a, b);
	return name || other ? json_equal(name, other) : true;
}

static size_t find_item(const json_t *list, size_t from, const json_t *item)
{
	while (from < json_array_size(list) && !same_item(item, json_array_get(list, from)))
		from++;
	return from;
}

/* Goes as far as the first insertion or removal, and leaves the rest to the next pass. */
static void compare_list(struct pass *pass, struct change change)
{
	size_t count = change.node->count, wanted_count = json_array_size(change.wanted), i = 0, next;

	for (; i < MIN(count, wanted_count); i++) {
		const json_t *actual = json_array_get(change.actual, i), *wanted = json_array_get(change.wanted, i);

		if (!same_item(actual, wanted) && (count != wanted_count || json_is_object(actual)))
			break;
		compare(pass, change.node, (struct change){ change.node->items[i].value, actual, wanted });
	}
	if (i == count && i == wanted_count)
		return;
	note_change(pass);
	next = i < count ? find_item(change.wanted, i, json_array_get(change.actual, i)) : wanted_count;
	if (i < count && next == wanted_count && count > 1) {
		splice_remove(&pass->splices, change.node, i);
		return;
	}
	json_t *added = json_array();

	for (size_t j = i; j < next; j++)
		json_array_append(added, json_array_get(change.wanted, j));
	splice_insert(&pass->splices, change.node, i, added);
	json_decref(added);
}

/* Whether it can be changed item by item. A lone pair in a flow list has no braces to put more between. */
static bool is_open(const struct pass *pass, struct change change)
{
	const struct markup_node *node = change.node;

	if (node->span.alias || !node->span.count)
		return false;
	if (node->kind == MARKUP_LIST)
		return json_array_size(change.wanted);
	return json_object_size(change.wanted) &&
	       (!node->span.flow || pass->splices.text->data[node->span.inside] == '{');
}

static void compare(struct pass *pass, const struct markup_node *parent, struct change change)
{
	const struct markup_span *span = &change.node->span;

	if (means(change.actual, change.wanted))
		return;
	pass->anchors_above += span->anchored;
	if (is_open(pass, change)) {
		(change.node->kind == MARKUP_LIST ? compare_list : compare_mapping)(pass, change);
	} else if (!span->alias || may_write_out(pass)) {
		if (span->alias)
			report_notice(pass->report, "wrote out the alias %.*s, which has to differ from its anchor",
				      (int)(span->end - span->start), pass->splices.text->data + span->start);
		splice_replace(&pass->splices, parent, change.node, change.wanted);
		note_change(pass);
	}
	pass->anchors_above -= span->anchored;
}

static bool overrides(const struct markup_node *merged, const struct markup_item *own)
{
	const struct markup_node *other = markup_get(merged, own->key->text);

	for (size_t i = 0; merged->kind == MARKUP_LIST && i < merged->count; i++)
		if (overrides(merged->items[i].value, own))
			return true;
	return other && (other->kind != MARKUP_TEXT || own->value->kind != MARKUP_TEXT);
}

/* By YAML's rules a mapping's own key wins over a merged one. For kubectl's parser the later one does. */
static const struct markup_node *find_disputed_key(const struct markup_node *node)
{
	const struct markup_item *items = node->span.items;
	const struct markup_node *found = NULL;

	for (size_t i = 0; i < node->span.count && !found; i++) {
		for (size_t j = 0; node->span.merges && !strcmp(items[i].key->text, "<<") && j < i; j++)
			if (overrides(items[i].value, &items[j]))
				return items[j].key;
		found = find_disputed_key(items[i].value);
	}
	return found;
}

static bool check_merges(const struct markup *markup, const bool *changed, struct error *err)
{
	for (size_t i = 0; i < markup->documents.count; i++) {
		const struct markup_node *key = changed[i] ? find_disputed_key(markup->documents.items[i].root) : NULL;

		if (key) {
			error_of_kind(err, ERROR_USAGE,
				      "%s: `%s` stands before a `<<` that would set it too, and parsers disagree on "
				      "which wins",
				      markup->path, markup_key_for_message(key));
			return error_hint(err, "make `<<` the first key of its mapping");
		}
	}
	return true;
}

static bool give_up(const struct markup *markup, struct error *err)
{
	error_set(err, "%s: found no way to make the change and keep the rest as it is written", markup->path);
	return error_hint(err, "write the part concerned without anchors, tags and `?` keys");
}

static bool run_pass(struct markup_file *file, const json_t *wanted, bool *changed, struct report *report,
		     struct error *err)
{
	struct pass pass = { .splices.text = &file->text, .report = report };
	struct buffer result = { 0 };
	size_t count = file->markup.documents.count;

	for (size_t i = 0; i < count; i++) {
		size_t before = pass.splices.count;

		pass.document = &file->markup.documents.items[i];
		pass.unsettled = false;
		struct change change = { pass.document->root, json_array_get(file->documents, i),
					 json_array_get(wanted, i) };

		if (means(change.actual, change.wanted))
			continue;
		splices_adopt_style(&pass.splices, change.node);
		compare(&pass, NULL, change);
		changed[i] |= pass.splices.count > before;
	}
	bool spliced = pass.splices.count && !pass.stuck && splices_apply(&pass.splices, &result);

	splices_release(&pass.splices);
	buffer_release(&file->text);
	file->text = result;
	return (spliced && parse_text(file, err) && file->markup.documents.count == count) ||
	       give_up(&file->markup, err);
}

bool markup_file_edit(struct markup_file *file, const json_t *wanted, struct buffer *out, struct report *report,
		      struct error *err)
{
	AUTO_FREE bool *changed = memory_zeroed(file->markup.documents.count + 1, sizeof(bool));

	for (unsigned passes = 0; !means(file->documents, wanted); passes++) {
		if (passes == PASS_LIMIT)
			return give_up(&file->markup, err);
		if (!run_pass(file, wanted, changed, report, err))
			return false;
	}
	return check_merges(&file->markup, changed, err) &&
	       text_encode(out, buffer_text(&file->text), &file->encoding, err);
}

void markup_file_release(struct markup_file *file)
{
	markup_release(&file->markup);
	json_decref(file->documents);
	buffer_release(&file->text);
}
