#include "databake/base/text.h"

#include <openssl/evp.h>
#include <string.h>

bool base64_decode(struct buffer *out, const char *text)
{
	EVP_ENCODE_CTX *decoder = memory_checked(EVP_ENCODE_CTX_new());
	unsigned char *bytes = buffer_extend(out, strlen(text));
	int size = 0, rest = 0;

	EVP_DecodeInit(decoder);
	bool valid = EVP_DecodeUpdate(decoder, bytes, &size, (const unsigned char *)text, (int)strlen(text)) >= 0 &&
		     EVP_DecodeFinal(decoder, bytes + size, &rest) == 1;

	EVP_ENCODE_CTX_free(decoder);
	buffer_truncate(out, (size_t)size + (size_t)rest);
	/* OpenSSL takes a "-" for the end of the data, as in PEM. */
	return valid && !strchr(text, '-');
}

void base64_add(struct buffer *out, const void *data, size_t size)
{
	EVP_EncodeBlock(buffer_extend(out, (size + 2) / 3 * 4), data, (int)size);
}
