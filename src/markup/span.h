/*
 * A span is the range of bytes in which a node is written. These functions find the line breaks, spaces and comments
 * around one. They take a NUL-terminated text, and offsets count bytes from its start. Any thread may call.
 */
#pragma once

#include "databake/markup/markup.h"

size_t span_line_start(const char *text, size_t offset);
size_t span_line_end(const char *text, size_t offset); /* at its break, or the text's end */
/* The length of the line break that starts, or ends, at `offset`; 0 if there is none. */
size_t span_break_after(const char *text, size_t offset);
size_t span_break_before(const char *text, size_t offset);
/* Passes blanks, line breaks and comments. */
size_t span_skip_blanks(const char *text, size_t offset);

/* Moves `inside` past that many anchors and tags. */
void span_skip_properties(const char *text, struct markup_span *span, unsigned count);
/* Takes the final line breaks off the span of a scalar that starts with | or >. */
void span_trim_block_text(const char *text, struct markup_span *span);
