#include <string.h>
#include <time.h>

#include "../common/remote.h"
#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "lfs_server.h"

/* A link this close to its end is not used: the request has yet to travel. */
#define MARGIN_SECONDS 5.0

bool lfs_link_parse(struct lfs_link *link, const json_t *action)
{
	const char *url = json_string_value(json_object_get(action, "href")), *name;
	json_t *headers = json_object_get(action, "header"), *value;
	double lifetime = json_number_value(json_object_get(action, "expires_in"));

	if (!url || (!text_after(url, "https://") && !text_after(url, "http://")))
		return false;
	link->url = string_copy(url);
	link->handed_out = true;
	json_object_foreach(headers, name, value)
	{
		AUTO_FREE char *header =
			string_format("%s: %s", name, json_is_string(value) ? json_string_value(value) : "");

		/* Servers name this for uploads, and some repeat it here, where there is no body. */
		if (strcasecmp(name, "Transfer-Encoding") != 0)
			strings_add(&link->headers, header);
	}
	if (lifetime == 0)
		lifetime = difftime(text_to_time(json_string_value(json_object_get(action, "expires_at"))), time(NULL));
	/* A link that seems dead on arrival means that a clock is wrong. A refusal will tell when it really ends. */
	if (lifetime > 0)
		link->expiry = clock_seconds() + lifetime - MIN(MARGIN_SECONDS, lifetime / 2);
	return true;
}

bool lfs_link_is_fresh(const struct lfs_link *link)
{
	return link->url && (link->expiry == 0 || clock_seconds() < link->expiry);
}

void lfs_link_apply(const struct lfs_link *link, struct http_request *request)
{
	request->url = string_copy(link->url);
	request->secret_path = link->handed_out;
	for (size_t i = 0; i < link->headers.count; i++)
		strings_add(&request->headers, link->headers.items[i]);
}

void lfs_link_release(struct lfs_link *link)
{
	free(link->url);
	free(link->refusal);
	strings_release(&link->headers);
	*link = (struct lfs_link){ 0 };
}

static void parse_object(struct lfs_link *link, const json_t *object)
{
	const json_t *problem = json_object_get(object, "error");
	const char *message = json_string_value(json_object_get(problem, "message"));
	long long code = json_integer_value(json_object_get(problem, "code"));

	lfs_link_release(link);
	link->authenticated = json_is_true(json_object_get(object, "authenticated"));
	link->missing = code == 404 || code == 410;
	if (json_is_object(problem))
		link->refusal = string_format("%s (%lld)", message ? message : "refused", code);
	else if (!lfs_link_parse(link, json_object_get(json_object_get(object, "actions"), "download")))
		link->refusal = string_copy("no link to download it from");
}

bool lfs_links_parse(struct lfs_link *links, const struct lfs_pointer *objects, size_t count, const json_t *reply)
{
	const json_t *answers = json_object_get(reply, "objects");

	for (size_t i = 0; i < json_array_size(answers); i++) {
		const json_t *answer = json_array_get(answers, i);
		const char *hex = json_string_value(json_object_get(answer, "oid"));
		struct digest oid;

		if (!hex || !text_from_hex(oid.bytes, DIGEST_SIZE, hex))
			continue;
		for (size_t j = 0; j < count; j++)
			if (digest_equal(&objects[j].oid, &oid))
				parse_object(&links[j], answer);
	}
	return json_is_array(answers);
}
