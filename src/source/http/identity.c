#include "identity.h"

#include <string.h>
#include <strings.h>
#include <time.h>

#include "databake/base/text.h"
#include "databake/net/url.h"

#define DIGITS "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ALPHANUMERICS DIGITS LOWER_CASE UPPER_CASE
#define UNIX_TIME_DIGITS 10
#define MIN_TOKEN_LENGTH 16
#define MIN_SIGNATURE_LENGTH 20
#define CLOCK_SKEW_SECONDS 3600
#define MAX_EXPIRY_SECONDS (400 * 86400)

/* Short names such as `st` and `policy` mean other things elsewhere, so they count only beside their scheme's marks. */
static const struct signing {
	const char *mark;
	const char *second_mark; /* NULL: the first one's value must look like a signature */
	const char *parameters;
} signings[] = {
	{ "signature", NULL, " signature expires " },
	{ "sig", NULL, " sig expires " },
	/* Version 2 of S3, GCS and OSS */
	{ "signature", "awsaccesskeyid", " signature expires awsaccesskeyid x-amz-security-token " },
	{ "signature", "googleaccessid", " signature expires googleaccessid " },
	{ "signature", "ossaccesskeyid", " signature expires ossaccesskeyid security-token " },
	{ "signature", "accesskeyid", " signature expires accesskeyid security-token x-obs-security-token " },
	/* CloudFront and Cloud CDN */
	{ "signature", "key-pair-id", " signature expires key-pair-id policy hash-algorithm " },
	{ "signature", "keyname", " signature expires keyname urlprefix " },
	/* Azure, to whose signature GitHub adds one of its own */
	{ "sig", "sv",
	  " sig sv ss srt sr sp st se sip spr si sdd ses skoid sktid skt ske sks skv saoid suoid scid jwt " },
	/* Tencent COS, OpenStack Swift, Akamai and Meta */
	{ "q-signature", "q-ak",
	  " q-signature q-ak q-sign-algorithm q-sign-time q-key-time q-header-list q-url-param-list "
	  "x-cos-security-token " },
	{ "temp_url_sig", "temp_url_expires", " temp_url_sig temp_url_expires " },
	{ "hdnts", "hdnts", " hdnts " },
	{ "oh", "oe", " oh oe _nc_gid _nc_oc _nc_ohc " },
	{ "oh", "ccb", " oh oe _nc_gid _nc_oc _nc_ohc " },
};

/* Version 4 has the same names at every store, after x-amz-, x-goog-, x-oss- and so on. */
static const char version_4_names[] =
	" algorithm credential date expires signedheaders signature signature-version additional-headers "
	"security-token region-set ";

static const char token_words[] =
	" auth authorization authkey sig sign signature hmac jwt session sessionid nonce ticket expire expires expiry "
	"expiration ";

static bool is_listed(const char *list, const char *name, size_t length)
{
	AUTO_FREE char *word = string_format(" %.*s ", (int)length, name);

	return strcasestr(list, word);
}

/* A semicolon separates too, but only before NAME=, since some signatures hold one. */
static size_t parameter_length(const char *parameter)
{
	const char *end = parameter + strcspn(parameter, "&;");

	while (*end == ';' && end[1 + strcspn(end + 1, "&;=")] != '=')
		end += 1 + strcspn(end + 1, "&;");
	return (size_t)(end - parameter);
}

static const char *next_parameter(const char *parameter)
{
	parameter += parameter_length(parameter);
	return *parameter ? parameter + 1 : NULL;
}

/* NULL when the query has no such parameter. The caller frees it. */
static char *value_of(const char *query, const char *name)
{
	size_t length = strlen(name);

	for (; query; query = next_parameter(query))
		if (!strncasecmp(query, name, length) && query[length] == '=')
			return string_copy_n(query + length + 1, parameter_length(query) - length - 1);
	return NULL;
}

/* Long, and hex or base64. */
static bool looks_like_signature(const char *value)
{
	return strlen(value) >= MIN_SIGNATURE_LENGTH && (!value[strspn(value, DIGITS "abcdefABCDEF")] ||
							 (!value[strspn(value, ALPHANUMERICS "+/=-_~%")] &&
							  strpbrk(value, LOWER_CASE) && strpbrk(value, UPPER_CASE)));
}

/* A bit for each row of `signings` that the query follows. */
static unsigned signings_of(const char *query)
{
	unsigned found = 0;

	for (size_t i = 0; i < COUNT_OF(signings); i++) {
		const char *second_mark = signings[i].second_mark;
		AUTO_FREE char *first = value_of(query, signings[i].mark);
		AUTO_FREE char *second = second_mark ? value_of(query, second_mark) : NULL;

		if (first && (second_mark ? second != NULL : looks_like_signature(first)))
			found |= 1U << i;
	}
	return found;
}

/* Whether the name is x-STORE-NAME, and the query has that store's signature. */
static bool is_of_version_4(const char *query, const char *name, size_t length)
{
	const char *dash = strncasecmp(name, "x-", 2) ? NULL : memchr(name + 2, '-', length - 2);

	if (!dash || !is_listed(version_4_names, dash + 1, length - (size_t)(dash + 1 - name)))
		return false;

	AUTO_FREE char *mark = string_format("%.*s-signature", (int)(dash - name), name);
	AUTO_FREE char *signature = value_of(query, mark);

	return signature != NULL;
}

static bool only_grants_access(const char *query, const char *parameter, unsigned followed)
{
	size_t length = strcspn(parameter, "=&;");

	for (size_t i = 0; i < COUNT_OF(signings); i++)
		if (followed & 1U << i && is_listed(signings[i].parameters, parameter, length))
			return true;
	return is_of_version_4(query, parameter, length) ||
	       (!strncasecmp(parameter, "expires=", 8) && strspn(parameter + 8, DIGITS) >= UNIX_TIME_DIGITS);
}

char *identity_of_url(const char *text)
{
	struct buffer identity = { 0 };
	SCOPED(url) url = { 0 };
	struct error ignored;

	if (!url_parse(&url, text, &ignored))
		return string_copy(text);
	unsigned followed = signings_of(url.query);

	buffer_format(&identity, "%s://%s%s?", url.scheme, url.authority, url.path);
	for (const char *parameter = url.query; parameter; parameter = next_parameter(parameter))
		if (!only_grants_access(url.query, parameter, followed))
			buffer_format(&identity, "%.*s&", (int)parameter_length(parameter), parameter);
	return buffer_take(&identity);
}

/* Whether a parameter's name holds "token", or has one of the token words as a whole word. */
static bool names_token(const char *query)
{
	for (; query; query = next_parameter(query)) {
		AUTO_FREE char *name = string_copy_n(query, strcspn(query, "=&;"));

		if (strcasestr(name, "token"))
			return true;
		for (char *rest = name, *word; (word = strsep(&rest, "-_."));)
			if (is_listed(token_words, word, strlen(word)))
				return true;
	}
	return false;
}

/* In seconds or milliseconds. An earlier time is that of a release, and one years ahead is a date like 2024010112. */
static bool is_expiry_time(const char *word)
{
	size_t digits = strspn(word, DIGITS);
	AUTO_FREE char *seconds = string_copy_n(word, MIN(digits, UNIX_TIME_DIGITS));
	long long ahead = strtoll(seconds, NULL, 10) - time(NULL);

	return !word[digits] && (digits == UNIX_TIME_DIGITS || digits == UNIX_TIME_DIGITS + 3) &&
	       ahead > -CLOCK_SKEW_SECONDS && ahead < MAX_EXPIRY_SECONDS;
}

/* A date such as 20240101T120000Z has too few letters. */
static bool looks_random(const char *word)
{
	size_t letters = 0;

	for (const char *c = word; *c; c++)
		letters += *c > '9';
	return strlen(word) >= MIN_TOKEN_LENGTH && letters > 2 && strpbrk(word, DIGITS);
}

/* Whether the server has added an expiry time or a long random word. */
static bool holds_new_token(const char *text, const char *asked)
{
	for (size_t length; *(text += strcspn(text, ALPHANUMERICS)); text += length) {
		AUTO_FREE char *word = string_copy_n(text, length = strspn(text, ALPHANUMERICS));

		if ((is_expiry_time(word) || looks_random(word)) && !strstr(asked, word))
			return true;
	}
	return false;
}

bool identity_is_temporary(const char *target, const char *asked)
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

bool identity_may_work_once(const char *url)
{
	const char *query = strchr(url, '?');

	if (query && signings_of(query + 1))
		return false;
	return (query && names_token(query + 1)) || holds_new_token(url, "");
}
