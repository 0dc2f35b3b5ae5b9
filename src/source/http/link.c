#include "link.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "../common/checksum.h"
#include "../common/coding.h"
#include "../common/names.h"
#include "../common/remote.h"
#include "databake/base/text.h"
#include "databake/io/codec.h"
#include "databake/net/url.h"
#include "disguise.h"
#include "identity.h"
#include "visit.h"

/* How far the first tag of a page is looked for, behind blank lines and comments. */
#define PROLOG_LIMIT (64 * KiB)

/* Servers are asked this often for the back end that answered the probe. */
#define MAX_OTHER_BACK_ENDS 24
/* A download script may give the time of its reply as the time of the file. */
#define FRESH_SECONDS 2

void visit_release(struct visit *visit)
{
	buffer_release(&visit->taken);
}

void link_release(struct link *link)
{
	free(link->url);
	free(link->name);
	free(link->sha256);
	free(link->etag);
	free(link->weak_etag);
	free(link->modified);
	free(link->target);
	scratch_file_close(link->kept);
}

void links_release(struct links *links)
{
	for (size_t i = 0; i < links->count; i++)
		link_release(&links->items[i]);
	free(links->items);
	*links = (struct links){ 0 };
}

static bool prepare(void *context, struct http_request *request, struct error *err)
{
	const struct visit *visit = context;
	const struct strings *headers = visit->access->headers;

	(void)err;
	/* Some servers compress whatever is not asked for as a range, so a read asks the way the probe did. */
	if (visit->link->ranges && visit->link->size &&
	    (!request->headers.count || (visit->link->in_one_piece && !visit->hashed)))
		http_request_header(request, "Range", "bytes=0-");
	/* The Range is the only header so far. Without it, the download skips to its place. */
	if (visit->link->refuses_ranges)
		strings_release(&request->headers);
	request->url = string_copy(visit->link->url);
	request->shortcut = visit->lost_target ? NULL : visit->link->target;
	request->no_netrc_default = visit->access->no_netrc_default;
	request->web_requests = visit->access->max_requests;
	request->jumps_queue = visit->is_beside_first;
	request->netrc = !visit->access->anonymous;
	for (size_t i = 0; i < headers->count; i++)
		if (!visit->link->foreign || !remote_is_credential(headers->items[i]))
			remote_add_header(request, headers->items[i]);
	/* Not HEAD: a link that was signed for GET refuses it. */
	if (visit->probing && !visit->no_range && visit->asks_for_all)
		http_request_header(request, "Range", "bytes=0-");
	else if (visit->probing && !visit->no_range)
		http_request_header(request, "Range", "bytes=0-%d", PROBE_SIZE - 1);
	/* A balancer may choose a back end for each connection. */
	if (visit->other_back_ends || visit->precedes_rehearsal)
		http_request_header(request, "Connection", "close");
	return true;
}

static bool refused(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	struct visit *visit = context;
	int status = response->status;
	bool denied = status == 400 || status == 401 || status == 403 || status == 410;

	/* An empty file has no first byte, and a few servers refuse any range. */
	if ((status == 416 || status == 400 || status == 501) && visit->probing && !visit->no_range)
		return visit->no_range = true;
	if (visit->is_rehearsal) {
		visit->refused = !http_status_is_transient(status);
		err->kind = ERROR_FAILED;
		return false;
	}
	/* The first URL hands out a fresh link. */
	if (visit->link->target && !visit->lost_target)
		return visit->lost_target = true;
	if (denied && !visit->probing && response->redirected && earlier < 2)
		return true;
	visit->refused = !http_status_is_transient(status);
	if (denied && identity_may_expire(visit->link->url))
		return error_hint(err, "signed links expire: get fresh ones and build again");
	if (!visit->probing && (status == 404 || status == 410))
		return error_hint(err,
				  "it was there when the build began; if the link works only once, download it and "
				  "bake the file");
	if (status == 401 || status == 403)
		return error_hint(
			err,
			response->other_origin
				? "credentials do not follow a redirect: put those for that host in ~/.netrc"
				: "put credentials for the host in ~/.netrc, or pass --header 'Authorization: ...'");
	return false;
}

bool visit_take(struct visit *visit, struct http_response *response, size_t size, struct error *err)
{
	size_t wanted = size - visit->taken.size;
	AUTO_FREE char *piece = memory_resize(NULL, wanted, 1);
	ssize_t got = reader_fill(&response->body, piece, wanted, err);

	if (got < 0)
		return false;
	buffer_add(&visit->taken, piece, (size_t)got);
	visit->took_all = (size_t)got < wanted;
	return true;
}

static bool read_start(void *context, const struct http_response *response, struct error *err)
{
	struct visit *visit = context;

	buffer_truncate(&visit->taken, 0);
	/* Asking for one byte more reaches the end of the range, which keeps the connection. */
	if (!visit_take(visit, (struct http_response *)response, PROBE_SIZE + 1, err))
		return false;
	visit->start_size = MIN(visit->taken.size, PROBE_SIZE);
	memcpy(visit->start, buffer_text(&visit->taken), visit->start_size);
	visit->start[visit->start_size] = '\0';
	return true;
}

struct http_plan visit_plan(struct visit *visit)
{
	return (struct http_plan){ .prepare = prepare, .refused = refused, .accepted = read_start, .context = visit };
}

/* What the server calls the file, or NULL. The end of a URL that it hands out may be a token instead. */
static char *served_name(const struct http_response *response)
{
	char *given = name_of_disposition(http_header(response, "Content-Disposition"));
	AUTO_FREE char *last = given ? NULL : name_of_url(response->url, 1);

	return last && name_ends_like_file(last) ? TAKE(last) : given;
}

static bool choose_name(struct link *link, const struct http_response *response, struct error *err)
{
	if (!link->name)
		link->name = name_of_disposition(http_header(response, "Content-Disposition"));
	if (!link->name)
		link->name = name_of_url(link->url, 1);
	if (!link->name && !coding_says_html(response))
		link->name = served_name(response);
	if (link->name)
		return true;
	error_set(err, "it names a directory or a web page, not a file");
	return error_hint(err, "name the files with braces, as in part-{00..15}.tar, or list them and use urls:FILE");
}

/* Servers label a stored x.tar.gz as "encoded" too. It is so only if there is more gzip inside. */
static bool choose_decoding(struct link *link, struct visit *visit, struct error *err)
{
	char inner[PROBE_SIZE + 1] = { 0 };

	if (!link->coding)
		return true;
	bool suits = coding_suits_name(link->coding, link->name);

	if (strcmp(link->coding, "gzip") != 0)
		return suits || error_set(err, "the server sends it in the %s encoding, unasked", link->coding);
	if (!text_after(visit->start, "\x1f\x8b"))
		return true;
	size_t inner_size = coding_peek_gzip(visit->start, visit->start_size, inner, PROBE_SIZE);

	link->gunzip = !suits || text_after(inner, "\x1f\x8b");
	if (link->gunzip) {
		memcpy(visit->start, inner, sizeof(inner));
		visit->start_size = inner_size;
	}
	return true;
}

static bool refuse_page(const struct link *link, const struct visit *visit, struct error *err)
{
	enum page_verdict verdict = disguise_judge_page(visit->start, visit->start_size, link->says_html, link->name);

	if (verdict == PAGE_UNDECIDED && link->size > visit->start_size &&
	    (visit->start_size == PROBE_SIZE || link->gunzip)) {
		uint64_t length =
			link->gunzip || link->size == SIZE_UNKNOWN ? SIZE_UNKNOWN : MIN(link->size, PROLOG_LIMIT);
		AUTO(reader) *reader = link_open(link, visit->access, false, 0, length, err);
		AUTO_FREE char *start = memory_zeroed(PROLOG_LIMIT, 1);
		ssize_t got = reader ? reader_fill(reader, start, PROLOG_LIMIT, err) : -1;

		if (got < 0)
			return false;
		verdict = disguise_judge_page(start, (size_t)got, link->says_html, link->name);
	}
	return verdict != PAGE_YES || disguise_refuse_page(link->name, err);
}

/* A hash that the user gives says that these very bytes are wanted. */
static bool check_content_type(struct link *link, const struct visit *visit, const struct http_response *response,
			       struct error *err)
{
	AUTO_FREE char *served = served_name(response);

	if (link->sha256)
		return true;
	link->ending = disguise_missing_ending(visit->start, visit->start_size, link->name, served);
	return visit->access->allow_html || refuse_page(link, visit, err);
}

/*
 * An ETag tells apart only the versions of one resource, so all that picks the resource goes with it. Credentials are
 * left out, since people must get the same digest and share a lock file. The first bytes make up for that.
 */
static void compute_version(struct link *link, const struct visit *visit, const struct http_response *response)
{
	const char *etag = link->unversioned && !link->modified ? NULL : http_header(response, "ETag");
	const struct strings *headers = visit->access->headers;
	AUTO_FREE char *asked = identity_of_url(link->url), *served = identity_of_url(response->url);
	bool is_temporary = strcmp(asked, served) != 0 && identity_is_temporary(response->url, link->url);
	uint64_t start = link->gunzip ? 0 : hash64(visit->start, visit->start_size);
	enum etag_trust trust = ETAG_UNTRUSTED;

	if (link->etag && !is_temporary)
		trust = remote_etag_trust(link->etag, link->size, http_header_time(response, "Last-Modified"),
					  http_header_time(response, "Date"));
	link->pin = remote_version("%s", etag ? etag : link->modified ? link->modified : "");
	link->identity = remote_version("%s %s %" PRIx64 " %" PRIx64, asked,
					is_temporary ? "" : strchr(strstr(served, "://") + 3, '/'),
					remote_headers_hash(headers), start);
	link->unpinned = !etag && !link->modified &&
			 (link->gunzip || (link->size > PROBE_SIZE && visit->start_size == PROBE_SIZE));
	link->is_settling = trust == ETAG_SETTLING;
	/* Only a hash shows that a redirect to another host leads to a mirror. */
	if (trust != ETAG_UNTRUSTED)
		link->version = remote_version("%" PRIx64 " %s %s %" PRIu64, link->identity,
					       remote_etag_is_hash(link->etag) ? "" : served, link->etag, link->size);
	/* A redirect may move on to another file, whose ETag need not differ. */
	if (response->redirected && !is_temporary && !identity_may_expire(response->url))
		link->target = string_copy(response->url);
}

static bool is_modified_now(const struct http_response *response)
{
	time_t modified = http_header_time(response, "Last-Modified"), now = http_header_time(response, "Date");

	return modified >= 0 && llabs((now < 0 ? time(NULL) : now) - modified) <= FRESH_SECONDS;
}

static bool learn(struct link *link, struct visit *visit, const struct http_response *response, bool validators_vary,
		  struct error *err)
{
	const char *etag = validators_vary ? NULL : http_header(response, "ETag");
	struct checksum offered = checksum_offered(response);

	link->size = link->kept ? link->kept->size : http_total_size(response);
	link->ranges = (response->status == 206 || link->kept) && link->size != SIZE_UNKNOWN;
	link->refuses_ranges = visit->no_range;
	link->etag = etag && *etag && !text_after(etag, "W/") ? string_copy(etag) : NULL;
	link->modified = validators_vary ? NULL : string_copy(http_header(response, "Last-Modified"));
	link->unversioned = validators_vary || (!link->etag && is_modified_now(response));
	link->weak_etag = etag && text_after(etag, "W/") && link->ranges && !link->modified ? string_copy(etag) : NULL;
	link->in_one_piece = link->unversioned && !link->kept;
	link->coding = coding_of(response);
	link->says_html = coding_says_html(response);
	link->unframed = response->length == SIZE_UNKNOWN && link->size == SIZE_UNKNOWN &&
			 !http_header(response, "Transfer-Encoding");
	if (response->status != 200 && response->status != 203 && response->status != 206)
		return error_set(err, "the server answered %d, and sent no file", response->status);
	if (!choose_name(link, response, err) || !choose_decoding(link, visit, err) ||
	    !check_content_type(link, visit, response, err))
		return false;
	if (!link->sha256 && !link->gunzip && offered.kind == CHECKSUM_SHA256)
		*(link->sha256 = NEW(struct digest)) = offered.value;
	if (link->sha256) {
		link->version = remote_version("%s", digest_format(link->sha256).text);
	} else {
		link->checksum = offered;
		/* In a zip, the members' CRCs show a mix of two versions. */
		link->in_one_piece |=
			!link->kept && !link->etag && !link->modified && !text_after(visit->start, "PK\3\4");
		compute_version(link, visit, response);
	}
	return true;
}

bool link_probe(struct link *link, const struct link_access *access, struct server_habits *habits, bool *was_refused,
		struct error *err)
{
	SCOPED(visit) visit = { .link = link, .access = access, .probing = true };
	struct http_plan plan = visit_plan(&visit);

	visit.precedes_rehearsal = !habits->is_known;
	visit.asks_for_all = habits->is_known ? habits->links_work_once : identity_may_work_once(link->url);
	AUTO(http_response) *response = http_fetch(access->http, &plan, err);

	*was_refused = response || visit.refused;
	if (!response)
		return false;
	AUTO_FREE char *shown = url_redact(link->url);

	if (habits->is_known ? habits->links_work_once && !rehearsal_keep(link, &visit, response, err)
			     : !rehearse(link, &visit, response, habits, err))
		return false;
	/* The rest of the reply would keep a further request from its turn. */
	http_drop_body(response);
	return learn(link, &visit, response, habits->validators_vary, err) || error_wrap(err, "%s", shown);
}

static bool refuse_change(struct error *err)
{
	error_set(err, "it changed on the server during the build");
	return error_hint(err, "build again once it is no longer being written");
}

bool link_check_empty(const struct link *link, const struct link_access *access, struct error *err)
{
	SCOPED(visit) visit = { .link = link, .access = access };
	struct http_plan plan = visit_plan(&visit);
	AUTO(http_response) *response = link->kept ? NULL : http_fetch(access->http, &plan, err);

	return link->kept || (response && (!visit.start_size || refuse_change(err)));
}

static bool is_other_version(const struct link *link, const struct http_response *response)
{
	const char *known = link->etag ? link->etag : link->modified;
	const char *given = http_header(response, link->etag ? "ETag" : "Last-Modified");

	return known && given && !http_same_validator(known, given);
}

/* The download itself compares sizes and weak ETags. */
static bool still_the_same(void *context, const struct http_response *response, struct error *err)
{
	struct visit *visit = context;
	const struct link *link = visit->link;

	if (!link->says_html && coding_says_html(response)) {
		error_set(err, "the server now sends an HTML page in place of the data");
		return error_hint(err, "the link may have expired, or a download quota may be used up");
	}
	if (coding_of(response) != link->coding)
		return error_set(err, "the server changed its Content-Encoding during the build");
	if (!visit->hashed && !link->unversioned && is_other_version(link, response)) {
		if (http_total_size(response) != link->size || ++visit->other_back_ends > MAX_OTHER_BACK_ENDS)
			return refuse_change(err);
		error_of_kind(err, ERROR_TRANSIENT, "%s: another back end answered, or the file changed",
			      response->shown);
		err->errnum = EALREADY;
		return false;
	}
	visit->other_back_ends = 0;
	if (visit->whole && !visit->answered && !link->sha256)
		visit->checksum = checksum_offered(response);
	visit->answered = true;
	return true;
}

static struct reader *open_kept(const struct link *link, uint64_t offset, uint64_t length)
{
	struct reader *content = reader_of_file(link->kept->fd, offset, MIN(length, link->size - offset));

	return offset || length < link->size ? content : checksum_reader(content, &link->checksum, link->size);
}

static struct reader *open_remote(const struct link *link, const struct link_access *access, bool hashed,
				  uint64_t offset, uint64_t length, struct error *err)
{
	struct visit *visit = NEW(struct visit);
	struct http_download download = {
		.plan = { .prepare = prepare, .refused = refused, .accepted = still_the_same, .context = visit },
		.release = free,
		.offset = offset,
		.length = length,
		.size = link->size,
		.unversioned = link->unversioned,
		.etag = hashed || link->unversioned ? NULL
			: link->etag                ? link->etag
						    : link->weak_etag,
		.immutable = hashed,
		.confirm_end = link->unframed && !link->gunzip && !hashed,
	};

	visit->link = link;
	visit->access = access;
	visit->hashed = hashed;
	visit->whole = download.offset == 0 && download.length >= link->size;
	struct reader *content = http_download(access->http, &download, err);

	return content ? checksum_reader(content, &visit->checksum, link->size) : NULL;
}

struct reader *link_open(const struct link *link, const struct link_access *access, bool hashed, uint64_t offset,
			 uint64_t length, struct error *err)
{
	struct byte_range sent =
		link->gunzip ? (struct byte_range){ 0, SIZE_UNKNOWN } : (struct byte_range){ offset, length };
	struct reader *content = link->kept ? open_kept(link, sent.offset, sent.length)
					    : open_remote(link, access, hashed, sent.offset, sent.length, err);

	if (!content)
		return NULL;
	if (link->gunzip)
		content = reader_of_range(codec_reader(CODEC_GZIP, content), offset, length);
	/* A page that comes only now, as when a quota runs out, need not show in the size or the headers. */
	return offset || hashed || access->allow_html ? content : disguise_guard(content, link->says_html, link->name);
}
