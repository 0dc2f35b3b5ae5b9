#include "type.h"

#include <string.h>
#include <strings.h>

#include "cell.h"

/* The service allows 20. */
#define DEPTH_LIMIT 64
#define WHITESPACE " \t\r\n"

static const struct word {
	const char *text;
	enum type_kind kind;
	bool is_string;
} words[] = {
	{ "boolean", TYPE_BOOLEAN },
	{ "tinyint", TYPE_INTEGER },
	{ "smallint", TYPE_INTEGER },
	{ "int", TYPE_INTEGER },
	{ "bigint", TYPE_INTEGER },
	{ "float", TYPE_FLOAT },
	{ "double", TYPE_DOUBLE },
	{ "decimal", TYPE_TEXT },
	{ "string", TYPE_TEXT, true },
	{ "varchar", TYPE_TEXT, true },
	{ "char", TYPE_TEXT, true },
	{ "json", TYPE_TEXT, true },
	{ "binary", TYPE_BINARY },
	{ "date", TYPE_DATE },
	{ "datetime", TYPE_DATETIME },
	{ "timestamp", TYPE_TIMESTAMP },
	{ "timestamp_ntz", TYPE_TIMESTAMP_NTZ },
	{ "interval_day_time", TYPE_INTERVAL },
	{ "interval_year_month", TYPE_INTEGER },
	{ "array", TYPE_ARRAY },
	{ "vector", TYPE_VECTOR },
	{ "map", TYPE_MAP },
	{ "struct", TYPE_STRUCT },
};

struct parser {
	struct arena *arena;
	const char *at;
	bool strings_are_binary;
};

static bool eat(struct parser *parser, char wanted)
{
	parser->at += strspn(parser->at, WHITESPACE);
	if (*parser->at != wanted)
		return false;
	parser->at++;
	return true;
}

static const struct word *eat_word(struct parser *parser)
{
	const char *start = parser->at + strspn(parser->at, WHITESPACE);
	size_t length = strcspn(start, WHITESPACE "<>(),");

	parser->at = start + length;
	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (strlen(words[i].text) == length && !strncasecmp(words[i].text, start, length))
			return &words[i];
	return NULL;
}

/* Between backquotes, two of them stand for one. */
static bool eat_field_name(struct parser *parser, struct buffer *name)
{
	if (!eat(parser, '`')) {
		buffer_add(name, parser->at, strcspn(parser->at, WHITESPACE ":<>,"));
		parser->at += name->size;
		return name->size && eat(parser, ':');
	}
	for (; *parser->at; parser->at++) {
		if (*parser->at == '`' && *++parser->at != '`')
			return eat(parser, ':');
		buffer_add_char(name, *parser->at);
	}
	return false;
}

/* Lengths, precisions and dimensions do not change how a value travels. */
static bool eat_numbers(struct parser *parser, char closer)
{
	parser->at += strspn(parser->at, WHITESPACE "0123456789,");
	return eat(parser, closer);
}

static struct type *parse(struct parser *parser, unsigned depth);

static bool parse_members(struct parser *parser, struct type *type, unsigned depth)
{
	struct type **place = &type->inner;
	size_t count = 0;

	do {
		SCOPED(buffer) name = { 0 };

		if ((type->kind == TYPE_STRUCT && !eat_field_name(parser, &name)) || !(*place = parse(parser, depth)))
			return false;
		if (type->kind == TYPE_STRUCT)
			type_set_name(parser->arena, *place, buffer_text(&name));
		place = &(*place)->next;
		count++;
	} while (eat(parser, ','));
	return eat(parser, '>') && (type->kind == TYPE_STRUCT || count == (type->kind == TYPE_MAP ? 2 : 1));
}

static bool parse_vector(struct parser *parser, struct type *type, unsigned depth)
{
	bool round = eat(parser, '(');

	type->inner = round || eat(parser, '<') ? parse(parser, depth) : NULL;
	return type->inner && (type->inner->kind == TYPE_FLOAT || type->inner->kind == TYPE_DOUBLE) &&
	       eat_numbers(parser, round ? ')' : '>');
}

static struct type *parse(struct parser *parser, unsigned depth)
{
	const struct word *word = eat_word(parser);
	struct type *type;

	if (!word || depth == DEPTH_LIMIT)
		return NULL;
	type = arena_alloc(parser->arena, sizeof(*type));
	type->kind = word->is_string && parser->strings_are_binary ? TYPE_BINARY : word->kind;
	if (type->kind == TYPE_VECTOR)
		return parse_vector(parser, type, depth + 1) ? type : NULL;
	if (type->kind == TYPE_ARRAY || type->kind == TYPE_MAP || type->kind == TYPE_STRUCT)
		return eat(parser, '<') && parse_members(parser, type, depth + 1) ? type : NULL;
	return !eat(parser, '(') || eat_numbers(parser, ')') ? type : NULL;
}

struct type *type_parse(struct arena *arena, const char *text, bool strings_are_binary, struct error *err)
{
	struct parser parser = { arena, text, strings_are_binary };
	struct type *type = parse(&parser, 0);

	if (type && !parser.at[strspn(parser.at, WHITESPACE)])
		return type;
	error_set(err, "databake cannot read the type %s", text);
	return NULL;
}

void type_set_name(struct arena *arena, struct type *type, const char *name)
{
	SCOPED(buffer) label = { 0 };

	cell_add_json_text(&label, name, strlen(name));
	buffer_add_char(&label, ':');
	type->name = arena_string(arena, name, strlen(name));
	type->label = arena_string(arena, label.data, label.size);
}

bool types_equal(const struct type *a, const struct type *b)
{
	for (; a && b; a = a->next, b = b->next)
		if (a->kind != b->kind || (a->name && strcasecmp(a->name, b->name) != 0) ||
		    !types_equal(a->inner, b->inner))
			return false;
	return !a && !b;
}
