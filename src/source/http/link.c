#include "link.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "checksum.h"
#include "coding.h"
#include "databake/codec.h"
#include "databake/text.h"
#include "databake/url.h"
#include "names.h"
#include "remote.h"

#define PROBE_SIZE 1024
#define SETTLED_SECONDS 2

/* The state of one probe or read. */
struct visit {
	const struct link *link;
	const struct link_access *access;
	bool probing, whole, hashed;
	bool no_range, refused, answered;
	struct checksum checksum;
	char start[PROBE_SIZE + 1];
	size_t start_size;
};

void link_release(struct link *link)
{
	free(link->url);
	free(link->name);
	free(link->sha256);
	free(link->etag);
	free(link->weak_etag);
	free(link->modified);
}

void links_release(struct links *links)
{
	for (size_t i = 0; i < links->count; i++)
		link_release(&links->items[i]);
	free(links->items);
	*links = (struct links){ 0 };
}

bool link_header_is_public(const char *line)
{
	return !strncasecmp(line, "User-Agent:", 11) || !strncasecmp(line, "Accept", 6) ||
	       !strncasecmp(line, "Referer:", 8);
}

static bool is_signed(const char *url)
{
	static const char *const marks[] = { "signature=", "&sig=", "?sig=", "token=", "expires=", "&oe=" };
	const char *query = strchr(url, '?');

	for (size_t i = 0; query && i < COUNT_OF(marks); i++)
		if (strcasestr(query, marks[i]))
			return true;
	return false;
}

static bool prepare(void *context, struct http_request *request, struct error *err)
{
	const struct visit *visit = context;
	const struct strings *headers = visit->access->headers;

	(void)err;
	/* Some servers compress whatever is not asked for as a range, so a read asks the way the probe did. */
	if (visit->link->ranges && !request->headers.count)
		http_request_header(request, "Range", "bytes=0-");
	/* The Range is the only header so far. Without it, the download skips to its place. */
	if (visit->link->refuses_ranges)
		strings_release(&request->headers);
	request->url = string_copy(visit->link->url);
	request->netrc = !visit->access->anonymous;
	for (size_t i = 0; i < headers->count; i++)
		if (!visit->link->foreign || link_header_is_public(headers->items[i]))
			remote_add_header(request, headers->items[i]);
	/* Not HEAD: a link that was signed for GET refuses it. */
	if (visit->probing && !visit->no_range)
		http_request_header(request, "Range", "bytes=0-%d", PROBE_SIZE - 1);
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
	/* Each attempt starts from the first address, which hands out a fresh link. */
	if (denied && !visit->probing && response->other_origin && earlier < 2)
		return true;
	visit->refused = !http_status_is_transient(status);
	if (denied && is_signed(visit->link->url))
		return error_hint(err, "signed links expire: get fresh ones and build again");
	if (status == 401 || status == 403)
		return error_hint(
			err, response->other_origin
				     ? "logins do not follow a redirect: put one for that host in ~/.netrc"
				     : "put a login for the host in ~/.netrc, or pass --header 'Authorization: ...'");
	return false;
}

static bool read_start(void *context, const struct http_response *response, struct error *err)
{
	struct visit *visit = context;
	struct reader *body = (struct reader *)&response->body;
	/* Asking for one byte more reaches the end of the range, which keeps the connection. */
	ssize_t got = reader_fill(body, visit->start, sizeof(visit->start), err);

	visit->start_size = got < 0 ? 0 : MIN((size_t)got, PROBE_SIZE);
	visit->start[visit->start_size] = '\0';
	return got >= 0;
}

static bool choose_name(struct link *link, const struct http_response *response, struct error *err)
{
	if (!link->name)
		link->name = name_of_disposition(http_header(response, "Content-Disposition"));
	if (!link->name)
		link->name = name_of_url(link->url, 1);
	if (!link->name && !coding_says_html(response))
		link->name = name_of_url(response->url, 1);
	if (link->name)
		return true;
	error_set(err, "it names a folder or a web page, not a file");
	return error_hint(err, "name the files with braces, as in part-{00..15}.tar, or list them and use urls:FILE");
}

/* Servers label a stored x.tar.gz as "encoded" too. It is so only if there is more gzip inside. */
static bool judge_coding(struct link *link, struct visit *visit, struct error *err)
{
	char inner[PROBE_SIZE + 1] = { 0 };

	if (!link->coding)
		return true;
	bool suits = coding_suits_name(link->coding, link->name);

	if (strcmp(link->coding, "gzip") != 0)
		return suits || error_set(err, "the server sends it in the %s encoding, unasked", link->coding);
	if (!text_after(visit->start, "\x1f\x8b"))
		return true;
	coding_peek_gzip(visit->start, visit->start_size, inner, PROBE_SIZE);
	link->gunzip = !suits || text_after(inner, "\x1f\x8b");
	memcpy(visit->start, inner, sizeof(inner));
	return true;
}

/* Most ETags are made of a size and a time in seconds, and would miss another write in the same second. */
static bool etag_is_settled(const struct link *link, const struct http_response *response)
{
	time_t now = http_header_time(response, "Date");

	if (strspn(link->etag + (*link->etag == '"'), "0123456789abcdefABCDEF") >= 32 || !link->modified || now < 0)
		return true;
	return now - http_header_time(response, "Last-Modified") >= SETTLED_SECONDS;
}

static uint64_t version_of(const struct link *link, const struct http_response *response)
{
	if (link->sha256)
		return remote_version("%s", digest_format(link->sha256).text);
	if (!link->etag || !etag_is_settled(link, response))
		return 0;
	/* An ETag means something only for its own address, of which a signature is no part. */
	AUTO_FREE char *address = url_redact(link->url), *final = url_redact(response->url);
	const char *query = is_signed(link->url) ? "" : link->url + strcspn(link->url, "?");
	const char *final_path = strchr(strstr(final, "://") ? strstr(final, "://") + 3 : final, '/');

	return remote_version("%s%s %s %s %" PRIu64, address, query, final_path ? final_path : "", link->etag,
			      link->size);
}

static bool learn(struct link *link, struct visit *visit, const struct http_response *response, struct error *err)
{
	const char *etag = http_header(response, "ETag");
	struct checksum offered = checksum_offered(response);

	link->size = http_total_size(response);
	link->ranges = response->status == 206 && link->size != SIZE_UNKNOWN;
	link->refuses_ranges = visit->no_range;
	link->etag = etag && *etag && !text_after(etag, "W/") ? string_copy(etag) : NULL;
	link->modified = string_copy(http_header(response, "Last-Modified"));
	link->weak_etag = etag && text_after(etag, "W/") && link->ranges && !link->modified ? string_copy(etag) : NULL;
	link->coding = coding_of(response);
	link->says_html = coding_says_html(response);
	link->unframed = response->length == SIZE_UNKNOWN && link->size == SIZE_UNKNOWN &&
			 !http_header(response, "Transfer-Encoding");
	if (response->status != 200 && response->status != 203 && response->status != 206)
		return error_set(err, "the server answered %d, and sent no file", response->status);
	if (!choose_name(link, response, err) || !judge_coding(link, visit, err))
		return false;
	if (!link->sha256 && coding_is_stray_page(visit->start, link->says_html, link->name)) {
		error_set(err, "the server sent an HTML page in place of %s", link->name);
		return error_hint(err, "open the address in a browser: it may want a login or consent, or not be the "
				       "download link; to bake the page itself, give its --sha256");
	}
	if (!link->sha256 && !link->gunzip && offered.kind == CHECKSUM_SHA256)
		*(link->sha256 = NEW(struct digest)) = offered.value;
	if (!link->sha256)
		link->checksum = offered;
	link->version = version_of(link, response);
	if (!link->sha256)
		link->pin = remote_version("%s", etag ? etag : link->modified ? link->modified : "");
	return true;
}

bool link_probe(struct link *link, const struct link_access *access, bool *was_refused, struct error *err)
{
	struct visit visit = { .link = link, .access = access, .probing = true };
	struct http_plan plan = { .prepare = prepare, .refused = refused, .accepted = read_start, .context = &visit };
	AUTO(http_response) *response = http_fetch(access->http, &plan, err);

	*was_refused = response || visit.refused;
	if (!response)
		return false;
	AUTO_FREE char *shown = url_redact(link->url);

	return learn(link, &visit, response, err) || error_wrap(err, "%s", shown);
}

/* The download itself compares sizes and ETags. */
static bool still_the_same(void *context, const struct http_response *response, struct error *err)
{
	struct visit *visit = context;
	const struct link *link = visit->link;
	const char *modified = http_header(response, "Last-Modified");

	if (!link->says_html && coding_says_html(response)) {
		error_set(err, "the server now sends an HTML page in place of the data");
		return error_hint(err, "the link may have expired, or a download quota may be used up");
	}
	if (coding_of(response) != link->coding)
		return error_set(err, "the server changed its Content-Encoding during the build");
	if (!visit->hashed && !link->etag && link->modified && modified && strcmp(modified, link->modified) != 0) {
		error_set(err, "it changed on the server during the build");
		return error_hint(err, "build again once it is no longer being written");
	}
	if (visit->whole && !visit->answered && !link->sha256)
		visit->checksum = checksum_offered(response);
	visit->answered = true;
	return true;
}

struct reader *link_open(const struct link *link, const struct link_access *access, bool hashed, uint64_t offset,
			 uint64_t length, struct error *err)
{
	struct visit *visit = NEW(struct visit);
	struct http_download download = {
		.plan = { .prepare = prepare, .refused = refused, .accepted = still_the_same, .context = visit },
		.release = free,
		.offset = link->gunzip ? 0 : offset,
		.length = link->gunzip ? SIZE_UNKNOWN : length,
		.size = link->size,
		.etag = hashed       ? NULL
			: link->etag ? link->etag
				     : link->weak_etag,
		.immutable = hashed,
	};

	visit->link = link;
	visit->access = access;
	visit->hashed = hashed;
	visit->whole = download.offset == 0 && download.length >= link->size;
	struct reader *content = http_download(access->http, &download, err);

	if (!content)
		return NULL;
	content = checksum_reader(content, &visit->checksum, link->size);
	return link->gunzip ? reader_of_range(codec_reader(CODEC_GZIP, content), offset, length) : content;
}
