/*
 * A reference is the name of an image: [HOST/]REPOSITORY[:TAG][@DIGEST] in a registry, or oci:DIR[:TAG][@DIGEST] in a
 * layout.
 */
#pragma once

#include "databake/base/digest.h"
#include "databake/base/memory.h"

#define TAG_LIMIT 128

/* Owns its texts. */
struct reference {
	char *layout;            /* the directory; NULL for a registry */
	char *host, *repository; /* normalised, as docker.io and library/x; NULL for a layout */
	char *tag;               /* NULL when none was written */
	bool is_file; /* `layout` is one EROFS or SquashFS file instead; reference_parse() never gives that */
	bool pinned;
	struct digest digest;
};

/* Failures are ERROR_USAGE. */
bool reference_parse(struct reference *reference, const char *text, struct error *err);
/* A registry as people write it, "https://Index.Docker.io/v1/" included, as a new normalised HOST[:PORT]. */
char *reference_parse_host(const char *text, struct error *err);
bool reference_is_tag(const char *text);
/* HOST/REPOSITORY or oci:DIR, then the tag and the digest, each unless NULL. The caller frees it. */
char *reference_format(const struct reference *reference, const char *tag, const struct digest *digest);
/* Whether both name one repository or one layout. */
bool reference_same_store(const struct reference *a, const struct reference *b);
void reference_release(struct reference *reference);
