/* This module parses the types of MaxCompute's columns from their SQL spelling. Any thread may call. */
#pragma once

#include "databake/base/buffer.h"

/* Types that travel and are written alike share a kind. */
enum type_kind {
	TYPE_BOOLEAN,
	TYPE_INTEGER,
	TYPE_FLOAT,
	TYPE_DOUBLE,
	TYPE_TEXT,
	TYPE_BINARY,
	TYPE_DATE,
	TYPE_DATETIME,
	TYPE_TIMESTAMP,
	TYPE_TIMESTAMP_NTZ,
	TYPE_INTERVAL,
	TYPE_ARRAY,
	TYPE_VECTOR,
	TYPE_MAP,
	TYPE_STRUCT,
};

struct type {
	enum type_kind kind;
	const char *name;   /* of a column or a struct's field; else NULL */
	const char *label;  /* that name as a JSON key, with its colon */
	struct type *inner; /* the element; the key, then the value; or the fields */
	struct type *next;
};

/* All of it lives in the arena. With `strings_are_binary`, STRING, VARCHAR and CHAR count as BINARY at any depth. */
struct type *type_parse(struct arena *arena, const char *text, bool strings_are_binary, struct error *err);
/* The name is UTF-8, and is copied. */
void type_set_name(struct arena *arena, struct type *type, const char *name);
/* Of two types and those that follow them. Names match in any case. */
bool types_equal(const struct type *a, const struct type *b);
