/* Listings of buckets and the hub, checksum headers, gzip in transit, times, AWS profiles and Git's keywords. */
#include <string.h>

#include "../../src/source/bucket/rest_bucket.h"
#include "../../src/source/common/coding.h"
#include "../../src/source/common/remote.h"
#include "../../src/source/git/ident.h"
#include "../../src/source/http/disguise.h"
#include "../../src/source/hub/tree_page.h"
#include "../../src/source/s3/page.h"
#include "databake/cloud/aws_profile.h"
#include "databake/io/codec.h"
#include "databake/markup/xml.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(buffer) text = { 0 }, stamped = { 0 };
	char start[64];
	SCOPED(bucket_page) objects = { 0 };
	SCOPED(tree_page) files = { 0 };
	SCOPED(profiles) profiles = { 0 };
	AUTO(reader) *unpacked = reader_of_range(codec_reader(CODEC_GZIP, reader_of_memory(data, size)), 3, 100000);
	struct error err;

	buffer_add(&text, data, size);
	buffer_add_char(&text, '\0');
	buffer_truncate(&text, size);
	s3_page_parse(&objects, &text, &err);
	bucket_page_release(&objects);
	gcs_parse_page(&objects, &text, &err);
	bucket_page_release(&objects);
	azure_parse_page(&objects, &text, &err);
	free(xml_find(&text, "Code"));
	tree_page_parse(&files, &text, &err);
	checksum_offered(&(struct http_response){ .headers = { &text.data, 1, 1 } });
	disguise_judge_page(data, size, false, "data.bin");
	disguise_missing_ending(data, size, "data.csv", text.data);
	reader_drain(unpacked, &err);
	coding_peek_gzip(data, size, start, sizeof(start));
	text_to_time(text.data);
	ident_expand(&stamped, (const char *)data, size, "0");
	profiles_parse(&profiles, text.data, &err);
	return 0;
}
