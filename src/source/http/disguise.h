/*
 * A server may answer with something other than the file that was asked for: a web page, such as a sign-in form, or an
 * archive around the file. These functions detect both from the first bytes of the response. Any thread may call.
 */
#pragma once

#include "databake/io/reader.h"

enum page_verdict {
	PAGE_NO,
	PAGE_YES,
	PAGE_UNDECIDED, /* more bytes might show a page */
};

/* Judges the first bytes of a reply for the file `name`. `says_html` is what its Content-Type claims. */
enum page_verdict disguise_judge_page(const void *start, size_t size, bool says_html, const char *name);
/* Says that a page came in place of `name`, and how to bake one on purpose. Returns false. */
bool disguise_refuse_page(const char *name, struct error *err);
/* Takes `content`, and fails once its first bytes turn out to be a page. Borrows the name. */
struct reader *disguise_guard(struct reader *content, bool says_html, const char *name);

/*
 * The ending, such as ".zip", that `name` lacks for a file with these first bytes; or NULL. `served_name` is what the
 * server calls the file, and may be NULL. Static.
 */
const char *disguise_missing_ending(const void *start, size_t size, const char *name, const char *served_name);
