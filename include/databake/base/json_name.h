/* Names are bytes and JSON is Unicode. */
#pragma once

#include <jansson.h>

/* A new JSON string. A name that is not UTF-8 is written as text_add_printable() does. */
json_t *json_of_name(const char *name);
