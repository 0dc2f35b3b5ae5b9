#include "coding.h"

#include <string.h>
#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

#include "databake/text.h"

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

/* `extensions` is like ".a.b.". */
static bool has_extension(const char *name, const char *extensions)
{
	const char *dot = strrchr(name, '.');
	AUTO_FREE char *wanted = dot ? string_format("%s.", dot) : NULL;

	return wanted && strcasestr(extensions, wanted);
}

bool coding_suits_name(const char *coding, const char *name)
{
	return has_extension(name, !strcmp(coding, "gzip")   ? ".gz.tgz.gzip.bgz.svgz."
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

bool coding_is_stray_page(const char *start, bool says_html, const char *name)
{
	static const char *const openings[] = { "<!doctype html", "<html", "<head>", "<body" };

	if (has_extension(name, ".html.htm.xhtml.shtml."))
		return false;
	if (text_after(start, BYTE_ORDER_MARK))
		start += strlen(BYTE_ORDER_MARK);
	start += strspn(start, " \t\r\n");
	if (*start != '<')
		return false;
	/* Scripts label any download text/html, so the label counts only when the content is markup. */
	if (says_html && !has_extension(name, ".xml.svg.md.txt."))
		return true;
	for (size_t i = 0; i < COUNT_OF(openings); i++) {
		const char *found = strcasestr(start, openings[i]);

		if (found && (found == start || (i < 2 && text_after(start, "<!--"))))
			return true;
	}
	return false;
}
