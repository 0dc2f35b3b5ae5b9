#include "databake/oci/reference.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "databake/base/text.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define NAME_LIMIT 255
#define DOCKER_HUB "docker.io"

bool reference_is_tag(const char *text)
{
	size_t length = strspn(text, LOWER UPPER DIGITS "_.-");

	return length > 0 && length <= TAG_LIMIT && !text[length] && *text != '.' && *text != '-';
}

static bool is_host(const char *text)
{
	size_t length = *text == '[' ? 1 + strspn(text + 1, DIGITS "abcdefABCDEF:.") : 0;
	uint64_t port;

	if (length > 1 && text[length] == ']')
		length++;
	else
		length = strchr(".-", *text) ? 0 : strspn(text, LOWER UPPER DIGITS ".-_");
	if (length == 0 || length > NAME_LIMIT)
		return false;
	return !text[length] || (text[length] == ':' && text_to_u64(text + length + 1, &port) && port && port <= 65535);
}

static char *normal_host(const char *text, size_t length, struct error *err)
{
	AUTO_FREE char *host = string_copy_n(text, length);

	if (!is_host(host)) {
		error_of_kind(err, ERROR_USAGE, "the registry is not written as HOST or HOST:PORT");
		if (strchr("./~", *host))
			error_hint(err, "a layout on disk is written as oci:DIR");
		return NULL;
	}
	for (char *c = host; *c; c++)
		if (strchr(UPPER, *c))
			*c += 'a' - 'A';
	if (strcmp(host, "index.docker.io") == 0 || strcmp(host, "registry-1.docker.io") == 0 ||
	    strcmp(host, "registry.hub.docker.com") == 0)
		return string_copy(DOCKER_HUB);
	return TAKE(host);
}

char *reference_parse_host(const char *text, struct error *err)
{
	if (strncasecmp(text, "https://", 8) == 0 || strncasecmp(text, "http://", 7) == 0)
		text = strchr(text, '/') + 2;
	return normal_host(text, strcspn(text, "/"), err);
}

/* Runs of lower-case letters and digits, joined by one "/", one ".", one or two "_", or any number of "-". */
static bool is_repository(const char *text)
{
	for (size_t run; (run = strspn(text, LOWER DIGITS)) > 0;) {
		text += run;
		if (!*text)
			return true;
		if (*text == '-')
			text += strspn(text, "-");
		else if (strchr("/._", *text))
			text += text_after(text, "__") ? 2 : 1;
	}
	return false;
}

static bool take_digest(struct reference *reference, char *at, struct error *err)
{
	*at = '\0';
	reference->pinned = digest_parse(&reference->digest, at + 1);
	return reference->pinned ||
	       error_of_kind(err, ERROR_USAGE, "a digest is written as sha256: and 64 hexadecimal digits");
}

static bool take_tag(struct reference *reference, char *name, struct error *err)
{
	char *colon = strrchr(name, ':');

	if (!colon || strchr(colon, '/'))
		return true;
	*colon = '\0';
	reference->tag = string_copy(colon + 1);
	if (reference_is_tag(reference->tag))
		return true;
	error_of_kind(err, ERROR_USAGE, "\"%s\" is not a valid tag", reference->tag);
	return error_hint(
		err, "a tag has 1 to %d letters, digits, \"_\", \".\" and \"-\", and starts with no \".\" or \"-\"",
		TAG_LIMIT);
}

static bool is_layout_dir(const char *dir)
{
	AUTO_FREE char *marker = string_format("%s/oci-layout", dir);
	struct stat status;

	return stat(marker, &status) == 0;
}

static bool parse_layout(struct reference *reference, char *name, struct error *err)
{
	char *at = strrchr(name, '@');

	if (at && text_after(at, "@sha256:") && !strchr(at, '/') && !take_digest(reference, at, err))
		return false;
	/* A directory's own name may hold a colon, as one named for a time does. */
	if (!(strchr(name, ':') && is_layout_dir(name)) && !take_tag(reference, name, err))
		return false;
	if (!*name)
		return error_of_kind(err, ERROR_USAGE, "a layout is written as oci:DIR or oci:DIR:TAG");
	reference->layout = string_copy(name);
	return true;
}

static bool parse_remote(struct reference *reference, char *name, struct error *err)
{
	char *at = strchr(name, '@');
	size_t first;
	bool has_host;

	if (strstr(name, "://")) {
		error_of_kind(err, ERROR_USAGE, "an image's name has no scheme");
		return error_hint(err, "write HOST/REPOSITORY:TAG, and add --plain-http if the registry has no TLS");
	}
	if ((at && !take_digest(reference, at, err)) || !take_tag(reference, name, err))
		return false;
	first = strcspn(name, "/");
	has_host = name[first] && (strcspn(name, ".:" UPPER) < first || text_after(name, "localhost/"));
	reference->host = has_host ? normal_host(name, first, err) : string_copy(DOCKER_HUB);
	if (!reference->host)
		return false;
	name += has_host ? first + 1 : 0;
	if (!is_repository(name)) {
		error_of_kind(err, ERROR_USAGE, "\"%s\" is not a valid repository name", name);
		if (!has_host && (strchr(name, '/') || *name == '.'))
			return error_hint(
				err, "use lower-case letters, digits and \"._-/\"; a directory is written oci:DIR");
		return error_hint(err,
				  "use lower-case letters and digits, with \".\", \"_\", \"-\" or \"/\" between them");
	}
	reference->repository = string_format(
		"%s%s", strcmp(reference->host, DOCKER_HUB) == 0 && !strchr(name, '/') ? "library/" : "", name);
	if (strlen(reference->host) + 1 + strlen(reference->repository) > NAME_LIMIT)
		return error_of_kind(err, ERROR_USAGE, "the name is longer than %d characters", NAME_LIMIT);
	return true;
}

/* Other errors quote the name, so one with credentials or a query is refused first, and only its safe part is shown. */
static bool check_no_secret(const char *text, struct error *err)
{
	const char *last = strrchr(text, '@');
	size_t length =
		last && text_after(last, "@sha256:") && !strchr(last, '/') ? (size_t)(last - text) : strlen(text);
	const char *at = memrchr(text, '@', length), *query = text + strcspn(text, "?#;");
	const char *start = at ? MIN(at, query) : text;

	if (!at && !*query)
		return true;
	error_of_kind(err, ERROR_USAGE, "image %s%.*s%s: %s", at ? "..." : "", (int)(query - start), start,
		      *query ? "..." : "",
		      at ? "credentials do not belong in an image's name, and a digest is written @sha256:HEX"
			 : "a query does not belong in an image's name");
	return error_hint(err, "run `databake login`, or set DATABAKE_USERNAME and DATABAKE_PASSWORD");
}

bool reference_parse(struct reference *reference, const char *text, struct error *err)
{
	const char *dir = text_after(text, "oci:");
	AUTO_FREE char *name = string_copy(dir ? dir : text);

	*reference = (struct reference){ 0 };
	if (!dir && !check_no_secret(text, err))
		return false;
	if (dir ? parse_layout(reference, name, err) : parse_remote(reference, name, err))
		return true;
	reference_release(reference);
	return error_wrap(err, "image \"%s\"", text);
}

char *reference_format(const struct reference *reference, const char *tag, const struct digest *digest)
{
	SCOPED(buffer) text = { 0 };

	if (reference->is_file)
		return string_copy(reference->layout);
	if (reference->layout)
		buffer_format(&text, "oci:%s", reference->layout);
	else
		buffer_format(&text, "%s/%s", reference->host, reference->repository);
	if (tag)
		buffer_format(&text, ":%s", tag);
	if (digest)
		buffer_format(&text, "@%s", digest_format(digest).text);
	return buffer_take(&text);
}

bool reference_same_store(const struct reference *a, const struct reference *b)
{
	struct stat first, second;

	if (!a->layout && !b->layout)
		return strcmp(a->host, b->host) == 0 && strcmp(a->repository, b->repository) == 0;
	if (!a->layout || !b->layout)
		return false;
	return strcmp(a->layout, b->layout) == 0 || (stat(a->layout, &first) == 0 && stat(b->layout, &second) == 0 &&
						     first.st_dev == second.st_dev && first.st_ino == second.st_ino);
}

void reference_release(struct reference *reference)
{
	free(reference->layout);
	free(reference->host);
	free(reference->repository);
	free(reference->tag);
	*reference = (struct reference){ 0 };
}
