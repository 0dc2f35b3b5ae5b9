#include "databake/markup/xml.h"

#include <expat.h>
#include <limits.h>
#include <string.h>

struct walk {
	XML_Parser parser;
	xml_opener *open;
	xml_visitor *visit;
	void *context;
	unsigned depth;
	struct buffer text;
};

static void on_start(void *context, const XML_Char *name, const XML_Char **attributes)
{
	struct walk *walk = context;

	if (walk->open)
		walk->open(walk->context, walk->depth, name, attributes);
	walk->depth++;
	buffer_truncate(&walk->text, 0);
}

static void on_end(void *context, const XML_Char *name)
{
	struct walk *walk = context;

	walk->visit(walk->context, --walk->depth, name, buffer_text(&walk->text));
	buffer_truncate(&walk->text, 0);
}

static void on_text(void *context, const XML_Char *text, int length)
{
	buffer_add(&((struct walk *)context)->text, text, (size_t)length);
}

/* No reply has a document type, and one could declare entities that expand without end. */
static void on_doctype(void *context, const XML_Char *name, const XML_Char *system, const XML_Char *public, int inner)
{
	(void)name;
	(void)system;
	(void)public;
	(void)inner;
	XML_StopParser(((struct walk *)context)->parser, XML_FALSE);
}

bool xml_walk(const struct buffer *document, xml_opener *open, xml_visitor *visit, void *context)
{
	struct walk walk = { .parser = XML_ParserCreate(NULL), .open = open, .visit = visit, .context = context };

	if (!walk.parser)
		return false;
	XML_SetUserData(walk.parser, &walk);
	XML_SetElementHandler(walk.parser, on_start, on_end);
	XML_SetCharacterDataHandler(walk.parser, on_text);
	XML_SetStartDoctypeDeclHandler(walk.parser, on_doctype);
	bool whole = document->size <= INT_MAX &&
		     XML_Parse(walk.parser, buffer_text(document), (int)document->size, XML_TRUE) == XML_STATUS_OK;

	XML_ParserFree(walk.parser);
	buffer_release(&walk.text);
	return whole;
}

struct search {
	const char *name;
	char *found;
};

static void visit_search(void *context, unsigned depth, const char *name, const char *text)
{
	struct search *search = context;

	(void)depth;
	if (!search->found && !strcmp(name, search->name))
		search->found = string_copy(text);
}

char *xml_find(const struct buffer *document, const char *name)
{
	struct search search = { .name = name };

	xml_walk(document, NULL, visit_search, &search);
	return search.found;
}
