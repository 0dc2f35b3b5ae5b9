/*
 * File names are any bytes, but JSON strings must be Unicode. This converts the one to the other. Any thread may call.
 */
#pragma once

#include <jansson.h>

/* Returns a new reference. A name that is not UTF-8 is escaped as by text_add_printable(). */
json_t *json_of_name(const char *name);
