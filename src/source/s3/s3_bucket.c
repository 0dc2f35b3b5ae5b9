/* s3:// and oss://: signed requests to one bucket, which follow it to its region and renew keys. */
#include <pthread.h>
#include <string.h>

#include "../common/checksum.h"
#include "../kinds.h"
#include "databake/base/text.h"
#include "databake/cloud/aws_credentials.h"
#include "databake/markup/xml.h"
#include "page.h"
#include "route.h"

#define PAGE_LIMIT (64 * MiB)

struct s3_bucket {
	struct bucket bucket;
	const struct environment *environment;
	const struct source_options *options;
	struct http_client *http;
	struct report *report;
	struct http_tls *tls;
	char *first_region;
	struct credential_chain *credentials; /* NULL with --anonymous */
	atomic_bool ask_for_gzip;

	pthread_mutex_t lock; /* for the rest */
	struct route route;
	time_t clock_offset;
	unsigned changes; /* of route or clock */
};

/* One request through all its attempts. */
struct exchange {
	struct s3_bucket *bucket;
	char *key, *query, *etag;
	uint64_t size;
	bool first_byte, whole, answered;
	struct checksum checksum;

	/* Of the latest attempt. */
	struct access_key signer;
	unsigned changes;
	bool asked_for_gzip;
	int status;
};

static void exchange_release(struct exchange *exchange)
{
	free(exchange->key);
	free(exchange->query);
	free(exchange->etag);
	access_key_release(&exchange->signer);
}

static void exchange_free(void *exchange)
{
	exchange_release(exchange);
	free(exchange);
}

static bool prepare(void *context, struct http_request *request, struct error *err)
{
	struct exchange *exchange = context;
	struct s3_bucket *bucket = exchange->bucket;

	if (bucket->credentials && !credential_chain_get(bucket->credentials, &exchange->signer, err))
		return false;
	pthread_mutex_lock(&bucket->lock);
	AUTO_FREE char *region = string_copy(bucket->route.region);
	time_t now = time(NULL) + bucket->clock_offset;

	request->url = route_url(&bucket->route, exchange->key, exchange->query);
	exchange->changes = bucket->changes;
	pthread_mutex_unlock(&bucket->lock);

	request->tls = bucket->tls;
	/* What was pasted as a key may have a signed query. */
	request->secret_path = strpbrk(exchange->key, "?#;");
	remote_add_headers(request, &bucket->options->headers);
	if (exchange->first_byte)
		http_request_header(request, "Range", "bytes=0-0");
	if (exchange->etag)
		http_request_header(request, "If-Match", *exchange->etag == '"' ? "%s" : "\"%s\"", exchange->etag);
	if (exchange->whole)
		http_request_header(request, "x-amz-checksum-mode", "ENABLED");
	exchange->asked_for_gzip = !exchange->query && bucket->ask_for_gzip;
	if (exchange->asked_for_gzip)
		http_request_header(request, "Accept-Encoding", "gzip");
	if (exchange->signer.id)
		sigv4_sign(&(struct sigv4_request){ request->method ? request->method : "GET", request->url, NULL,
						    region, "s3", now },
			   &exchange->signer, request);
	return true;
}

/* `list` is like " A B ". */
static bool is_among(const char *code, const char *list)
{
	AUTO_FREE char *word = string_format(" %s ", code);

	return strstr(list, word);
}

static bool correct_clock(struct s3_bucket *bucket, const struct http_response *response)
{
	time_t theirs = http_header_time(response, "Date");

	if (theirs < 0 || labs(theirs - time(NULL) - bucket->clock_offset) < 60)
		return false;
	bucket->clock_offset = theirs - time(NULL);
	return true;
}

/* Some refusals say only that the region is wrong. The reply to a HEAD of the bucket names it, whatever its status. */
static char *ask_region(struct s3_bucket *bucket)
{
	SCOPED(exchange) exchange = { bucket, string_copy("") };
	SCOPED(http_request) request = { .method = "HEAD", .no_redirects = true };
	struct error ignored;
	AUTO(http_response) *response =
		prepare(&exchange, &request, &ignored) ? http_send(bucket->http, &request, &ignored) : NULL;

	return response ? string_copy(http_header(response, "x-amz-bucket-region")) : NULL;
}

/* A new bucket's region is reached by a redirect, where the request arrives without its signature. */
static bool is_misdirected(const struct http_response *response, const char *code)
{
	return response->status == 301 || !strcmp(code, "IllegalLocationConstraintException") ||
	       (response->other_origin && response->status == 403);
}

/* Whether the next attempt will differ, by what this refusal teaches or by what another thread has learnt. */
static bool adjust(struct exchange *exchange, const struct http_response *response, const struct buffer *body,
		   const char *code)
{
	struct s3_bucket *bucket = exchange->bucket;
	struct route *route = &bucket->route;
	const char *header = http_header(response, "x-amz-bucket-region");
	AUTO_FREE char *region = header ? string_copy(header) : xml_find(body, "Region");
	AUTO_FREE char *endpoint = xml_find(body, "Endpoint");

	if (!region && is_misdirected(response, code))
		region = ask_region(bucket);

	pthread_mutex_lock(&bucket->lock);
	if (exchange->changes == bucket->changes &&
	    (route_move_oss_endpoint(route, endpoint) || route_move_region(route, region) ||
	     (is_among(code, " SecondLevelDomainForbidden PathStyleDomainForbidden InvalidPathAccess ") &&
	      route_use_virtual_host(route)) ||
	     (!strcmp(code, "RequestTimeTooSkewed") && correct_clock(bucket, response)))) {
		bucket->changes++;
		report_detail(bucket->report, "bucket %s: %s; going on at %s in region %s", route->bucket, code,
			      route->endpoint.authority, route->region);
	}
	bool changed = exchange->changes != bucket->changes;

	pthread_mutex_unlock(&bucket->lock);
	return changed;
}

static bool key_was_refused(const char *code)
{
	return is_among(code, " ExpiredToken InvalidToken TokenRefreshRequired InvalidTokenId InvalidAccessKeyId "
			      "SecurityTokenExpired InvalidSecurityToken SignatureDoesNotMatch ");
}

static bool advise(const struct exchange *exchange, const char *code, struct error *err)
{
	struct credential_chain *credentials = exchange->bucket->credentials;

	if (!strcmp(code, "InvalidObjectState"))
		return error_hint(err, "the object is archived: restore it first, or leave it out with --exclude");
	if (!strcmp(code, "NoSuchBucket"))
		return error_hint(err, "check the bucket's name, and --endpoint");
	if (exchange->status == 301 || !strcmp(code, "AuthorizationHeaderMalformed"))
		return error_hint(err, "give the bucket's own --region or --endpoint");
	if (exchange->status != 401 && exchange->status != 403 && !key_was_refused(code))
		return false;
	if (!credentials)
		return error_hint(err, "it is not public: leave out --anonymous, and provide a key");
	if (!exchange->signer.id)
		return error_hint(err, "no credentials were found: set %s, or pass --profile",
				  exchange->bucket->route.is_oss ? "OSS_ACCESS_KEY_ID and OSS_ACCESS_KEY_SECRET"
								 : "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
	return error_hint(err, "%s; for a public bucket, pass --anonymous (the key came from %s)",
			  key_was_refused(code) ? "the key is wrong or has expired"
						: "the key needs s3:ListBucket and s3:GetObject",
			  credential_chain_origin(credentials));
}

static bool refused(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	struct exchange *exchange = context;
	SCOPED(buffer) body = { 0 };

	exchange->status = response->status;
	/* An empty object has no first byte. */
	if (response->status == 416 && exchange->first_byte) {
		exchange->first_byte = false;
		return true;
	}
	if (exchange->etag && (response->status == 412 || response->status == 404))
		return bucket_refuse_change(response->status == 412 ? "replaced" : "deleted", err);
	buffer_add_string(&body, http_text(response));
	AUTO_FREE char *code = xml_find(&body, "Code"), *message = xml_find(&body, "Message");

	if (!code)
		code = string_copy("");
	if (earlier < 4 && response->status < 500 && adjust(exchange, response, &body, code))
		return true;
	if (earlier < 2 && key_was_refused(code) && exchange->signer.id &&
	    credential_chain_renew(exchange->bucket->credentials, &exchange->signer))
		return true;
	/* The rest of the body may repeat the session token. */
	AUTO_FREE char *words = string_format("%s%s%s", code, message ? ": " : "", message ? message : "");

	http_status_error(response, *words ? words : NULL, err);
	if (!strcmp(code, "RequestTimeout"))
		err->kind = ERROR_TRANSIENT;
	return advise(exchange, code, err);
}

/*
 * Google and Cloudflare unpack an object that is stored with Content-Encoding: gzip, unless gzip is asked for. It is
 * not asked for from the start, because proxies and other servers would then compress every object.
 */
static bool check_stored_form(struct exchange *exchange, const struct http_response *response, struct error *err)
{
	uint64_t total = http_total_size(response);
	const char *etag = http_header(response, "ETag");
	bool unpacked = total == SIZE_UNKNOWN || (exchange->size != SIZE_UNKNOWN && total != exchange->size) ||
			(etag && text_after(etag, "W/"));

	if (!unpacked || exchange->asked_for_gzip || http_header(response, "Content-Encoding"))
		return true;
	exchange->bucket->ask_for_gzip = true;
	return error_of_kind(err, ERROR_TRANSIENT, "%s was not sent as it is stored", exchange->key);
}

static bool accepted(void *context, const struct http_response *response, struct error *err)
{
	struct exchange *exchange = context;

	if (!check_stored_form(exchange, response, err))
		return false;
	if (exchange->whole && !exchange->answered)
		exchange->checksum = checksum_offered(response);
	exchange->answered = true;
	return true;
}

/* The names are in the order that the signature needs. */
static char *list_query(const char *prefix, const char *token, unsigned maximum)
{
	struct buffer query = { 0 };

	if (token) {
		buffer_add_string(&query, "continuation-token=");
		text_add_percent_encoded(&query, token, "");
		buffer_add_char(&query, '&');
	}
	buffer_format(&query, "encoding-type=url&list-type=2&max-keys=%u&prefix=", maximum);
	text_add_percent_encoded(&query, prefix, "");
	return buffer_take(&query);
}

/* OSS encodes the token along with the keys. AWS and the others leave it as it is. */
static bool decode_token(const struct s3_bucket *bucket, const struct http_response *response, struct bucket_page *page,
			 struct error *err)
{
	bool is_oss = bucket->route.is_oss || http_header(response, "x-oss-request-id");

	return !is_oss || !page->next_token || text_percent_decode(page->next_token) ||
	       error_set(err, "the listing's continuation token holds a malformed escape");
}

static void note_age(struct bucket_object *object, time_t now)
{
	if (object->etag)
		object->trust = remote_etag_trust(object->etag, object->size, object->modified, now);
}

static bool s3_list(struct bucket *base, const char *prefix, const char *token, unsigned maximum,
		    struct bucket_page *page, struct error *err)
{
	struct s3_bucket *bucket = (struct s3_bucket *)base;
	SCOPED(exchange) exchange = { bucket, string_copy(""), .query = list_query(prefix, token, maximum) };
	struct http_plan plan = { .prepare = prepare, .refused = refused, .context = &exchange };
	struct http_retry retry = { .client = bucket->http };
	SCOPED(buffer) body = { 0 };

	do {
		AUTO(http_response) *response = http_call(bucket->http, &plan, &body, PAGE_LIMIT, err);

		if (!response)
			return false;
		if (s3_page_parse(page, &body, err)) {
			time_t now = http_header_time(response, "Date");

			for (size_t i = 0; i < page->count; i++)
				note_age(&page->items[i], now);
			return decode_token(bucket, response, page, err);
		}
		bucket_page_release(page);
		if (strcasestr(buffer_text(&body), "<html")) {
			error_set(err, "the server sent an HTML page in place of a listing");
			return error_hint(err, "--endpoint takes the URL of the S3 API, not of a web console");
		}
	} while (http_retry_wait(&retry, NULL, err));
	return false;
}

static bool s3_stat(struct bucket *base, struct bucket_object *object, bool *denied, struct error *err)
{
	struct s3_bucket *bucket = (struct s3_bucket *)base;
	SCOPED(exchange) exchange = { bucket, string_copy(object->key), .size = SIZE_UNKNOWN, .first_byte = true };
	struct http_plan plan = { .prepare = prepare, .refused = refused, .accepted = accepted, .context = &exchange };
	/* Not HEAD: its refusals have no body to tell the region or the reason. */
	AUTO(http_response) *response = http_fetch(bucket->http, &plan, err);

	*denied = !response && exchange.status == 403 && err->kind == ERROR_FAILED;
	if (!response)
		return false;
	const char *etag = http_header(response, "ETag"), *type = http_header(response, "Content-Type");

	if (!etag && type && text_after(type, "text/html"))
		return error_of_kind(err, ERROR_MISSING, "the server sent an HTML page in place of the object");
	object->size = http_total_size(response);
	object->etag = etag && !text_after(etag, "W/") ? string_copy(etag) : NULL;
	object->modified = http_header_time(response, "Last-Modified");
	note_age(object, http_header_time(response, "Date"));
	return true;
}

static bool s3_check_empty(struct bucket *base, const struct bucket_object *object, struct error *err)
{
	struct s3_bucket *bucket = (struct s3_bucket *)base;
	SCOPED(exchange) exchange = { bucket, string_copy(object->key), .etag = string_copy(object->etag) };
	struct http_plan plan = { .prepare = prepare, .refused = refused, .context = &exchange };
	AUTO(http_response) *response = http_fetch(bucket->http, &plan, err);
	char byte;
	ssize_t got = response ? reader_read(&response->body, &byte, 1, err) : -1;

	return got == 0 || (got > 0 && bucket_refuse_change("replaced", err));
}

static char *s3_place(const struct bucket *base)
{
	const struct s3_bucket *bucket = (const struct s3_bucket *)base;
	const struct route *route = &bucket->route;

	/* A cloud's own endpoint follows from the bucket's name, and may be corrected on the way. */
	if (!route->is_given)
		return string_format("%s %s", route->is_oss ? "oss" : aws_domain(route->region), route->bucket);
	return string_format("%s%s %s", route->endpoint.authority, route->endpoint.path, route->bucket);
}

static struct reader *s3_read(struct bucket *base, const struct bucket_object *object, uint64_t offset, uint64_t length,
			      struct error *err)
{
	struct s3_bucket *bucket = (struct s3_bucket *)base;
	struct exchange *exchange = NEW(struct exchange);
	struct http_download download = {
		.plan = { .prepare = prepare, .refused = refused, .accepted = accepted, .context = exchange },
		.release = exchange_free,
		.offset = offset,
		.length = length,
		.size = object->size,
		.etag = object->etag,
	};

	*exchange = (struct exchange){ bucket, string_copy(object->key), .etag = string_copy(object->etag),
				       .size = object->size, .whole = offset == 0 && length >= object->size };
	struct reader *content = http_download(bucket->http, &download, err);

	return content ? checksum_reader(content, &exchange->checksum, object->size) : NULL;
}

/* S3 sends no checksum with a range, so it takes a request of its own. */
static bool ask_checksum(struct s3_bucket *bucket, const struct bucket_object *object, struct checksum *checksum,
			 struct error *err)
{
	SCOPED(exchange)
	exchange = { bucket, string_copy(object->key), .etag = string_copy(object->etag), .size = object->size,
		     .whole = true };
	const struct http_request head = { .method = "HEAD" };
	struct http_plan plan = { .request = &head, .prepare = prepare, .context = &exchange };
	AUTO(http_response) *response = http_fetch(bucket->http, &plan, err);

	/* Only the refusal of a GET says what is wrong, such as a key to renew. Its body is left unread. */
	if (!response && err->kind != ERROR_CANCELLED) {
		plan = (struct http_plan){
			.prepare = prepare, .refused = refused, .accepted = accepted, .context = &exchange
		};
		response = http_fetch(bucket->http, &plan, err);
	}
	if (response)
		*checksum = checksum_offered(response);
	return response;
}

struct joined {
	struct reader reader;
	struct reader *content;
	struct s3_bucket *bucket;
	struct bucket_object object;
	bool asked;
};

static ssize_t joined_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct joined *joined = (struct joined *)self;
	struct checksum checksum;

	if (!joined->asked) {
		if (!ask_checksum(joined->bucket, &joined->object, &checksum, err))
			return -1;
		joined->content = checksum_reader(joined->content, &checksum, joined->object.size);
		joined->asked = true;
	}
	return reader_read(joined->content, data, size, err);
}

static void joined_close(struct reader *self)
{
	struct joined *joined = (struct joined *)self;

	reader_close(joined->content);
	free(joined->object.key);
	free(joined->object.etag);
	free(joined);
}

static struct reader *s3_check(struct bucket *base, const struct bucket_object *object, struct reader *content)
{
	struct s3_bucket *bucket = (struct s3_bucket *)base;
	struct joined *joined = NEW(struct joined);

	*joined = (struct joined){ { joined_read, joined_close },
				   content,
				   bucket,
				   { string_copy(object->key), string_copy(object->etag), object->size } };
	return &joined->reader;
}

static void open_credentials(struct s3_bucket *bucket, const struct profiles *profiles, const char *profile)
{
	const struct route *route = &bucket->route;
	struct credential_settings settings = {
		.http = bucket->http,
		.environment = profiles->environment,
		.tls = bucket->tls,
		.profile = profile,
		.profile_is_given = bucket->options->profile,
		.region = bucket->first_region = string_copy(route->region),
		.alibaba = route->is_oss || text_ends_with(route->endpoint.host, ".aliyuncs.com"),
		/* A key or session token for AWS does not go to another cloud unless the user points it there. */
		.aws_keys = !route->is_oss || bucket->options->profile || bucket->options->endpoint,
		.needs_metadata_token =
			profiles_switch(profiles, profile, "ec2_metadata_v1_disabled", "AWS_EC2_METADATA_V1_DISABLED"),
	};

	settings.aws_roles = !settings.alibaba;
	bucket->credentials = credential_chain_open(&settings);
}

static bool s3_connect(struct bucket *base, struct error *err)
{
	struct s3_bucket *bucket = (struct s3_bucket *)base;
	const struct source_options *options = bucket->options;
	const char *variable =
		environment_get(bucket->environment, "AWS_PROFILE") ? "AWS_PROFILE" : "AWS_DEFAULT_PROFILE";
	const char *named = options->profile || (bucket->route.is_oss && !options->endpoint)
				    ? options->profile
				    : environment_get(bucket->environment, variable);
	const char *profile = named ? named : "default";
	SCOPED(profiles) profiles = { bucket->environment };
	SCOPED(strings) ca_files = { 0 };

	if ((named || !bucket->route.is_oss) && !profiles_load(&profiles, err))
		return false;
	if (named && !profiles_require(&profiles, named, options->profile ? "--profile" : variable, err))
		return false;
	if (!route_resolve(&bucket->route, options, &profiles, profile, err))
		return false;
	const char *bundle = environment_get(bucket->environment, "AWS_CA_BUNDLE");

	if (bundle || (bundle = profiles_get(&profiles, profile, "ca_bundle"))) {
		strings_add(&ca_files, bundle);
		bucket->tls = http_tls_open(bucket->http, &ca_files, NULL, NULL);
	}
	if (!options->anonymous)
		open_credentials(bucket, &profiles, profile);
	return true;
}

static void s3_close(struct bucket *base)
{
	struct s3_bucket *bucket = (struct s3_bucket *)base;

	credential_chain_close(bucket->credentials);
	http_tls_close(bucket->tls);
	pthread_mutex_destroy(&bucket->lock);
	route_release(&bucket->route);
	free(bucket->first_region);
	free(bucket);
}

struct source *s3_source_open(const struct source_options *options, const struct source_context *context,
			      struct error *err)
{
	static const struct bucket_ops ops = { s3_connect, s3_list, s3_stat,  s3_check_empty,
					       s3_place,   s3_read, s3_check, s3_close };
	struct s3_bucket *bucket = NEW(struct s3_bucket);
	const char *key;

	*bucket = (struct s3_bucket){ { &ops }, context->environment, options, context->http, context->report };
	pthread_mutex_init(&bucket->lock, NULL);
	if (route_parse(&bucket->route, options->from, &key, err))
		return bucket_source_open(&bucket->bucket, key, options, context, err);
	s3_close(&bucket->bucket);
	return NULL;
}
