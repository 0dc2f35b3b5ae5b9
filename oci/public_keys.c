#include "databake/oci/public_keys.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

#include "databake/io/file.h"

#define KEY_FILE_LIMIT (1 * MiB)
#define RSA_BITS_MIN 2048
#define CURVE_BITS_MIN 256
#define PEM_START "-----BEGIN "

/* With an Ed25519 key, cosign 3 makes Ed25519ph signatures, which OpenSSL 3.0 cannot check. */
static bool is_supported(const EVP_PKEY *key)
{
	return (EVP_PKEY_is_a(key, "EC") && EVP_PKEY_get_bits(key) >= CURVE_BITS_MIN) ||
	       (EVP_PKEY_is_a(key, "RSA") && EVP_PKEY_get_bits(key) >= RSA_BITS_MIN);
}

/* NULL unless the text starts with a public key. */
static EVP_PKEY *decode_key(const char *pem, size_t size)
{
	BIO *input = memory_checked(BIO_new_mem_buf(pem, (int)size));
	char *label = NULL, *headers = NULL;
	unsigned char *der = NULL;
	EVP_PKEY *key = NULL;
	long der_size;

	if (PEM_read_bio(input, &label, &headers, &der, &der_size) && strcmp(label, PEM_STRING_PUBLIC) == 0)
		key = d2i_PUBKEY(NULL, &(const unsigned char *){ der }, der_size);
	OPENSSL_free(label);
	OPENSSL_free(headers);
	OPENSSL_free(der);
	BIO_free(input);
	ERR_clear_error();
	return key;
}

static bool refuse(const char *problem, struct error *err)
{
	error_of_kind(err, ERROR_USAGE, "%s", problem);
	return error_hint(err, "give a file such as cosign.pub, which `cosign public-key --key KEY` prints");
}

bool public_keys_parse(struct public_keys *keys, const char *pem, struct error *err)
{
	const char *block = strstr(pem, PEM_START), *next;

	if (strstr(pem, "PRIVATE KEY-----"))
		return refuse("it holds a private key, and a signature is checked with the public one", err);
	if (!block)
		return refuse("it holds no public key in PEM", err);
	for (; block; block = next) {
		next = strstr(block + 1, PEM_START);
		EVP_PKEY *key = decode_key(block, next ? (size_t)(next - block) : strlen(block));

		if (!key)
			return refuse("it holds something that is not a valid PUBLIC KEY", err);
		LIST_PUSH(keys, key);
		if (!is_supported(key)) {
			error_of_kind(err, ERROR_USAGE,
				      "the key must be ECDSA of 256 bits or more, or RSA of 2,048 or more");
			return error_hint(err, "`cosign generate-key-pair` makes such a key");
		}
	}
	return true;
}

bool public_keys_load(struct public_keys *keys, const struct strings *paths, struct error *err)
{
	for (size_t i = 0; i < paths->count; i++) {
		const char *path = paths->items[i];
		SCOPED(buffer) text = { 0 };

		if (strstr(path, "://"))
			return refuse("--key takes a file, and asks no key service", err);
		if (!file_read_text(path, &text, KEY_FILE_LIMIT, err)) {
			/* To callers, ERROR_MISSING would say that there is no such image. */
			err->kind = ERROR_FAILED;
			return error_wrap(err, "--key");
		}
		if (!public_keys_parse(keys, buffer_text(&text), err))
			return error_wrap(err, "--key %s", path);
	}
	return true;
}

static bool verify_with(EVP_PKEY *key, const EVP_MD *hash, const struct buffer *message, const struct buffer *signature)
{
	EVP_MD_CTX *context = memory_checked(EVP_MD_CTX_new());
	bool valid = EVP_DigestVerifyInit(context, NULL, hash, NULL, key) == 1 &&
		     EVP_DigestVerify(context, (const uint8_t *)buffer_text(signature), signature->size,
				      (const uint8_t *)buffer_text(message), message->size) == 1;

	EVP_MD_CTX_free(context);
	ERR_clear_error();
	return valid;
}

/* A signature does not name its hash. cosign 2 uses SHA-256, and cosign 3 the one that suits the curve. */
static bool key_verifies(EVP_PKEY *key, const struct buffer *message, const struct buffer *signature)
{
	return verify_with(key, EVP_sha256(), message, signature) ||
	       verify_with(key, EVP_sha384(), message, signature) || verify_with(key, EVP_sha512(), message, signature);
}

bool public_keys_verify(const struct public_keys *keys, const struct buffer *message, const struct buffer *signature)
{
	for (size_t i = 0; i < keys->count; i++)
		if (key_verifies(keys->items[i], message, signature))
			return true;
	return false;
}

void public_keys_release(struct public_keys *keys)
{
	for (size_t i = 0; i < keys->count; i++)
		EVP_PKEY_free(keys->items[i]);
	free(keys->items);
	*keys = (struct public_keys){ 0 };
}
