#include "charset.h"

#include <iconv.h>
#include <stdint.h>
#include <string.h>

struct charset {
	iconv_t converter;
};

struct charset *charset_open(const char *name, struct error *err)
{
	iconv_t converter = iconv_open("UTF-8", name);

	if ((intptr_t)converter == -1) {
		error_of_kind(err, ERROR_USAGE, "this system does not know the charset \"%s\"", name);
		error_hint(err, "give --charset one that `iconv -l` lists, such as GBK, CP932 or CP866");
		return NULL;
	}
	struct charset *charset = NEW(struct charset);
	charset->converter = converter;
	return charset;
}

char *charset_decode(struct charset *charset, const char *name)
{
	size_t left = strlen(name), space = 4 * left;
	AUTO_FREE char *decoded = memory_zeroed(space + 1, 1);
	char *in = (char *)name, *out = decoded;

	iconv(charset->converter, NULL, NULL, NULL, NULL);
	/* The second call gives out a letter that was held back in case an accent followed. */
	if (iconv(charset->converter, &in, &left, &out, &space) == (size_t)-1 ||
	    iconv(charset->converter, NULL, NULL, &out, &space) == (size_t)-1)
		return NULL;
	return TAKE(decoded);
}

void charset_close(struct charset *charset)
{
	iconv_close(charset->converter);
	free(charset);
}
