/* Reads as much of TOML as containerd's hosts.toml files use: tables, strings, booleans, integers and arrays. */
#pragma once

#include <jansson.h>

#include "databake/base/error.h"

/* A new object, whose keys keep their order. An error names the line, and quotes nothing of it. */
json_t *toml_parse(const char *text, struct error *err);
