#include "identity.h"

#include <string.h>
#include <strings.h>

#include "databake/base/text.h"
#include "databake/net/url.h"

#define DIGITS "0123456789"
#define ALPHANUMERICS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define UNIX_TIME_DIGITS 10
#define TOKEN_LENGTH_MIN 16

/* Short names such as `st` and `policy` mean other things elsewhere, so they count only beside their scheme's marks. */
static const struct signing {
	const char *mark, *second_mark, *parameters;
} signings[] = {
	/* Version 2 of S3, GCS and OSS; CloudFront and Cloud CDN */
	{ "signature", "signature",
	  " signature expires awsaccesskeyid googleaccessid ossaccesskeyid accesskeyid security-token policy "
	  "key-pair-id hash-algorithm keyname urlprefix " },
	{ "sig", "sig", " sig expires " },
	/* Azure, to whose signature GitHub adds one of its own */
	{ "sig", "sv", " sv ss srt sr sp st se sip spr si sdd ses skoid sktid skt ske sks skv saoid suoid scid jwt " },
	/* Tencent COS, OpenStack Swift, Akamai and Meta */
	{ "q-signature", "q-ak",
	  " q-signature q-ak q-sign-algorithm q-sign-time q-key-time q-header-list q-url-param-list " },
	{ "temp_url_sig", "temp_url_expires", " temp_url_sig temp_url_expires " },
	{ "hdnts", "hdnts", " hdnts " },
	{ "oh", "oh", " oh oe _nc_gid _nc_oc _nc_ohc " },
};

/* Version 4 has the same names at every store, after x-amz-, x-goog-, x-oss- and so on. */
static const char version_4_names[] =
	" algorithm credential date expires signedheaders signature signature-version additional-headers "
	"security-token region-set ";

static const char *const token_words[] = {
	"token", "auth", "sig", "hmac", "jwt", "session", "nonce", "ticket", "expir"
};

static bool is_listed(const char *list, const char *name, size_t length)
{
	AUTO_FREE char *word = string_format(" %.*s ", (int)length, name);

	return strcasestr(list, word);
}

static const char *next_parameter(const char *parameter)
{
	const char *ampersand = strchr(parameter, '&');

	return ampersand ? ampersand + 1 : NULL;
}

static bool has_parameter(const char *query, const char *name)
{
	for (; query; query = next_parameter(query))
		if (!strncasecmp(query, name, strlen(name)) && query[strlen(name)] == '=')
			return true;
	return false;
}

/* A bit for each row of `signings` that the query follows. */
static unsigned signings_of(const char *query)
{
	unsigned found = 0;

	for (size_t i = 0; i < COUNT_OF(signings); i++)
		if (has_parameter(query, signings[i].mark) && has_parameter(query, signings[i].second_mark))
			found |= 1U << i;
	return found;
}

static bool only_grants_access(const char *parameter, unsigned followed)
{
	size_t length = strcspn(parameter, "=&");
	const char *dash = strncasecmp(parameter, "x-", 2) ? NULL : memchr(parameter + 2, '-', length - 2);

	if (dash && is_listed(version_4_names, dash + 1, length - (size_t)(dash + 1 - parameter)))
		return true;
	for (size_t i = 0; i < COUNT_OF(signings); i++)
		if (followed & 1U << i && is_listed(signings[i].parameters, parameter, length))
			return true;
	return !strncasecmp(parameter, "expires=", 8) && strspn(parameter + 8, DIGITS) >= UNIX_TIME_DIGITS;
}

char *identity_of_url(const char *text)
{
	struct buffer identity = { 0 };
	SCOPED(url) url = { 0 };
	struct error ignored;

	if (!url_parse(&url, text, &ignored))
		return string_copy(text);
	unsigned followed = signings_of(url.query);

	buffer_format(&identity, "%s %s://%s%s?", url.user ? url.user : "", url.scheme, url.authority, url.path);
	for (const char *parameter = url.query; parameter; parameter = next_parameter(parameter))
		if (!only_grants_access(parameter, followed))
			buffer_format(&identity, "%.*s&", (int)strcspn(parameter, "&"), parameter);
	return buffer_take(&identity);
}

static bool names_token(const char *query)
{
	for (; query; query = next_parameter(query)) {
		AUTO_FREE char *name = string_copy_n(query, strcspn(query, "=&"));

		for (size_t i = 0; i < COUNT_OF(token_words); i++)
			if (strcasestr(name, token_words[i]))
				return true;
	}
	return false;
}

/* A time or a long random word, which the server has added. */
static bool holds_new_token(const char *text, const char *asked)
{
	for (size_t length; *(text += strcspn(text, ALPHANUMERICS)); text += length) {
		AUTO_FREE char *word = string_copy_n(text, length = strspn(text, ALPHANUMERICS));

		if ((strspn(word, DIGITS) >= UNIX_TIME_DIGITS ||
		     (length >= TOKEN_LENGTH_MIN && strpbrk(word, DIGITS))) &&
		    !strstr(asked, word))
			return true;
	}
	return false;
}

bool identity_is_fleeting(const char *target, const char *asked)
{
	AUTO_FREE char *identity = identity_of_url(target);
	const char *query = strchr(identity, '?');

	if (query && names_token(query + 1))
		return true;
	/* Beside a signature that we know, a random word is the name of an object. */
	return !strcasestr(target, "signature=") &&
	       !signings_of(strchr(target, '?') ? strchr(target, '?') + 1 : NULL) && holds_new_token(identity, asked);
}

bool identity_may_expire(const char *url)
{
	const char *query = strchr(url, '?');

	return query && (names_token(query + 1) || signings_of(query + 1));
}
