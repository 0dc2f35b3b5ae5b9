#include "coding.h"

#include <string.h>
#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

#include "names.h"

#define GZIP_WINDOW (16 + MAX_WBITS)

const char *coding_of(const struct http_response *response)
{
	static const char *const codings[] = { "gzip", "br", "zstd", "deflate", "compress" };
	const char *value = http_header(response, "Content-Encoding");

	/* Anything else, such as "aws-chunked" or a charset, is a stray label on plain bytes. */
	for (size_t i = 0; value && i < COUNT_OF(codings); i++)
		if (strcasestr(value, codings[i]))
			return codings[i];
	return NULL;
}

bool coding_suits_name(const char *coding, const char *name)
{
	return name_has_extension(name, !strcmp(coding, "gzip")   ? ".gz.tgz.gzip.bgz.svgz."
					: !strcmp(coding, "zstd") ? ".zst.zstd.tzst."
					: !strcmp(coding, "br")   ? ".br."
								  : ".z.zz.");
}

size_t coding_peek_gzip(const void *packed, size_t packed_size, void *out, size_t out_size)
{
	z_stream stream = {
		.next_in = packed, .avail_in = (uInt)packed_size, .next_out = out, .avail_out = (uInt)out_size
	};

	if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK)
		return 0;
	inflate(&stream, Z_SYNC_FLUSH);
	inflateEnd(&stream);
	return out_size - stream.avail_out;
}

bool coding_says_html(const struct http_response *response)
{
	const char *type = http_header(response, "Content-Type");

	return type && (!strncasecmp(type, "text/html", 9) || !strncasecmp(type, "application/xhtml", 17));
}
