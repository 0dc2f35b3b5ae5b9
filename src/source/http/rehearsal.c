/*
 * Finds out whether a server's links can be asked for twice and give the same file, by asking for one of them again.
 * A link that works only once is kept in scratch, from the reply that used it up.
 */
#include <string.h>

#include "../common/checksum.h"
#include "databake/base/text.h"
#include "visit.h"

#define COPY_SIZE (256 * KiB)
/* A reply up to this size is read to its end before the second request, so that the two are not in flight together. */
#define SMALL_REPLY (1 * MiB)

static bool is_whole(const struct http_response *response)
{
	return response->status != 206 ||
	       (response->length != SIZE_UNKNOWN && response->length == http_total_size(response));
}

static bool same_header(const struct http_response *a, const struct http_response *b, const char *name)
{
	const char *first = http_header(a, name), *second = http_header(b, name);

	return !first || !second || http_same_validator(first, second);
}

static bool keep(struct link *link, const struct visit *visit, struct http_response *response, struct error *err)
{
	struct scratch_file *file = link->kept = scratch_file_open(visit->access->scratch, 0, err);
	AUTO_FREE char *piece = memory_resize(NULL, COPY_SIZE, 1);
	ssize_t got = 1;

	if (!file || !scratch_file_append(file, visit->taken.data, visit->taken.size, err))
		return false;
	while (!visit->took_all && (got = reader_read(&response->body, piece, COPY_SIZE, err)) > 0)
		if (!scratch_file_append(file, piece, (size_t)got, err))
			return false;
	if (got >= 0)
		return true;
	err->kind = err->kind == ERROR_TRANSIENT ? ERROR_FAILED : err->kind;
	return error_hint(err, "the link works only once, so it cannot be resumed: get a fresh one");
}

/* NULL if the server refuses. */
static struct http_response *ask_again(struct visit *again, bool is_beside_first)
{
	struct http_plan plan = visit_plan(again);
	struct error ignored;

	again->is_rehearsal = true;
	again->is_beside_first = is_beside_first;
	return http_fetch(again->access->http, &plan, &ignored);
}

static bool works_again(const struct visit *first, const struct http_response *response, struct server_habits *habits)
{
	SCOPED(visit)
	again = { .link = first->link, .access = first->access, .probing = true, .no_range = first->no_range };
	AUTO(http_response) *second = ask_again(&again, !first->took_all);
	size_t common = MIN(MIN(first->taken.size, again.taken.size), PROBE_SIZE);

	if (!second)
		return !again.refused;
	if (coding_says_html(second) && !coding_says_html(response))
		return false;
	/* With another size or start, the file has changed, which the read then reports. */
	habits->validators_vary =
		http_total_size(response) == http_total_size(second) &&
		!memcmp(buffer_text(&first->taken), buffer_text(&again.taken), common) &&
		!same_header(response, second, http_header(response, "ETag") ? "ETag" : "Last-Modified");
	return true;
}

bool rehearse(struct link *link, struct visit *visit, struct http_response *response, struct server_habits *habits,
	      struct error *err)
{
	if (is_whole(response) && response->length <= SMALL_REPLY && !visit->took_all &&
	    !visit_take(visit, response, SMALL_REPLY + 1, err))
		return false;
	if (visit->took_all)
		http_drop_body(response);
	if (works_again(visit, response, habits) || !is_whole(response))
		return true;
	if (!keep(link, visit, response, err))
		return false;
	/* A server that takes one connection at a time refuses a second only while the first lasts. */
	if (!visit->took_all) {
		http_drop_body(response);
		visit->took_all = true;
		if (works_again(visit, response, habits))
			return true;
	}
	habits->links_work_once = true;
	return true;
}

bool rehearsal_keep(struct link *link, const struct visit *visit, struct http_response *response, struct error *err)
{
	return !is_whole(response) || keep(link, visit, response, err);
}
