/* CAs and client certificates. The parsed CAs are shared by connections, as a system bundle takes 50 ms to read. */
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/base/digest.h"
#include "databake/base/text.h"
#include "databake/io/file.h"
#include "net.h"

#define BUNDLE_LIMIT (16 * MiB)

static const char *const file_variables[] = { "SSL_CERT_FILE", "CURL_CA_BUNDLE" };

struct http_tls *http_tls_open(struct http_client *client, const struct strings *ca_files, const char *certificate,
			       const char *key)
{
	struct http_tls *tls = NEW(struct http_tls);

	tls->client = client;
	tls->skip_verify = client->options.skip_tls_verify;
	pthread_mutex_init(&tls->lock, NULL);
	for (size_t i = 0; i < ca_files->count; i++)
		strings_add(&tls->ca_files, ca_files->items[i]);
	tls->certificate = string_copy(certificate);
	tls->key = string_copy(key);
	return tls;
}

void http_tls_skip_verify(struct http_tls *tls)
{
	tls->skip_verify = true;
}

void http_tls_close(struct http_tls *tls)
{
	if (!tls)
		return;
	channels_close(tls);
	X509_STORE_free(tls->trusted);
	strings_release(&tls->ca_files);
	free(tls->certificate);
	free(tls->key);
	pthread_mutex_destroy(&tls->lock);
	free(tls);
}

static bool add_certificate(X509_STORE *store, X509 *certificate)
{
	bool added = certificate && X509_STORE_add_cert(store, certificate);

	X509_free(certificate);
	return added;
}

static bool add_der(X509_STORE *store, const struct buffer *content)
{
	const unsigned char *bytes = (const unsigned char *)buffer_text(content);

	return add_certificate(store, d2i_X509(NULL, &bytes, (long)content->size));
}

static bool add_pem(X509_STORE *store, const struct buffer *content)
{
	BIO *stream = BIO_new_mem_buf(buffer_text(content), (int)content->size);
	bool any = false;

	while (add_certificate(store, PEM_read_bio_X509_AUX(stream, NULL, NULL, NULL)))
		any = true;
	BIO_free(stream);
	return any;
}

static bool add_file(X509_STORE *store, const char *path, struct error *err)
{
	SCOPED(buffer) content = { 0 };

	if (!file_read(path, &content, BUNDLE_LIMIT, err)) {
		err->kind = ERROR_FAILED;
		return error_wrap(err, "read the CA certificates");
	}
	if (add_der(store, &content) || (text_decode_file(&content, err) && add_pem(store, &content)))
		return true;
	error_set(err, "%s holds no certificate", path);
	return error_hint(err, "give the CA's certificate as DER, or as PEM (\"-----BEGIN CERTIFICATE-----\") in "
			       "UTF-8, with LF or CRLF line ends and no indentation");
}

/* libcurl knows the bundle of the system that it was built on. The portable tarball takes it to others. */
static const char *system_bundle(const char *expected)
{
	const char *const bundles[] = { expected, "/etc/pki/tls/certs/ca-bundle.crt",
					"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem",
					"/etc/ssl/cert.pem" };

	for (size_t i = 0; i < COUNT_OF(bundles); i++)
		if (bundles[i] && access(bundles[i], R_OK) == 0)
			return bundles[i];
	return NULL;
}

static bool add_system(X509_STORE *store, const struct http_client *client, struct error *err)
{
	const struct environment *environment = client->options.environment;
	const char *bundle = system_bundle(client->curl->cainfo);
	const char *directory = environment_get(environment, "SSL_CERT_DIR");

	if (!bundle || !add_file(store, bundle, err))
		X509_STORE_set_default_paths(store);
	if (client->curl->capath)
		X509_STORE_load_locations(store, NULL, client->curl->capath);
	if (directory)
		X509_STORE_load_locations(store, NULL, directory);
	for (size_t i = 0; i < COUNT_OF(file_variables); i++) {
		const char *path = environment_get(environment, file_variables[i]);

		if (path && !add_file(store, path, err)) {
			if (!*err->hint)
				error_hint(err, "correct the variable, or unset it");
			return error_wrap(err, "%s", file_variables[i]);
		}
	}
	return true;
}

/* OpenSSL decodes a certificate's extensions on first use. Doing so now leaves the threads only reading them. */
static void decode_extensions(X509_STORE *store)
{
	STACK_OF(X509_OBJECT) *objects = X509_STORE_get0_objects(store);

	for (int i = 0; i < sk_X509_OBJECT_num(objects); i++) {
		X509 *certificate = X509_OBJECT_get0_X509(sk_X509_OBJECT_value(objects, i));

		if (certificate)
			X509_check_purpose(certificate, -1, 0);
	}
}

static X509_STORE *read_store(const struct http_tls *tls, struct error *err)
{
	const struct http_client *client = tls->client;
	X509_STORE *store = X509_STORE_new();
	bool good = !client->ca_file || add_file(store, client->ca_file, err);

	for (size_t i = 0; good && i < tls->ca_files.count; i++)
		good = add_file(store, tls->ca_files.items[i], err);
	good = good && add_system(store, client, err);
	if (good) {
		decode_extensions(store);
		/* As libcurl does: an intermediate that the user names is enough. */
		X509_STORE_set_flags(store, X509_V_FLAG_TRUSTED_FIRST | X509_V_FLAG_PARTIAL_CHAIN);
	} else {
		X509_STORE_free(store);
	}
	ERR_clear_error();
	return good ? store : NULL;
}

/* 0 for NULL, and for a pipe, which can be read only once. */
static uint64_t version_of(const char *path)
{
	struct stat status;

	if (!path || stat(path, &status) != 0 || S_ISFIFO(status.st_mode))
		return 0;

	const uint64_t facts[] = { status.st_ino, (uint64_t)status.st_size, (uint64_t)status.st_ctim.tv_sec,
				   (uint64_t)status.st_ctim.tv_nsec };

	return hash64(facts, sizeof(facts));
}

/* Changes when any of the files that read_store() reads does. */
static uint64_t version_of_files(const struct http_tls *tls)
{
	const struct http_client *client = tls->client;
	const struct environment *environment = client->options.environment;
	uint64_t sum = version_of(system_bundle(client->curl->cainfo)) + version_of(client->ca_file) +
		       version_of(environment_get(environment, "SSL_CERT_DIR"));

	for (size_t i = 0; i < COUNT_OF(file_variables); i++)
		sum += version_of(environment_get(environment, file_variables[i]));
	for (size_t i = 0; i < tls->ca_files.count; i++)
		sum += version_of(tls->ca_files.items[i]);
	return sum;
}

X509_STORE *tls_trusted(struct http_tls *tls, struct error *err)
{
	uint64_t version = version_of_files(tls);
	X509_STORE *store;

	pthread_mutex_lock(&tls->lock);
	/* A file that is half written, or gone, leaves the CAs that were read before. */
	if ((!tls->trusted || version != tls->version) && (store = read_store(tls, err))) {
		X509_STORE_free(tls->trusted);
		tls->trusted = store;
	}
	tls->version = version;
	store = tls->trusted;
	if (store)
		X509_STORE_up_ref(store);
	pthread_mutex_unlock(&tls->lock);
	return store;
}

static CURLcode share_store(CURL *easy, void *context, void *store)
{
	(void)easy;
	return SSL_CTX_set1_verify_cert_store((SSL_CTX *)context, store) ? CURLE_OK : CURLE_SSL_CACERT_BADFILE;
}

/* Read for each request, since such files are often short-lived and replaced in place. */
static bool set_pem(CURL *easy, CURLoption option, const char *path, struct error *err)
{
	SCOPED(buffer) content = { 0 };

	if (!file_read_text(path, &content, BUNDLE_LIMIT, err)) {
		err->kind = ERROR_FAILED;
		error_hint(err, IDENTITY_HINT);
		return error_wrap(err, "read the client certificate");
	}
	if (!strstr(buffer_text(&content), "-----BEGIN ")) {
		error_set(err, "%s holds no PEM", path);
		return error_hint(err, IDENTITY_HINT);
	}
	curl_easy_setopt(easy, option, (&(struct curl_blob){ content.data, content.size, CURL_BLOB_COPY }));
	return true;
}

bool tls_configure(const struct http_tls *tls, CURL *easy, X509_STORE *trusted, bool identify, struct error *err)
{
	if (identify && tls->certificate) {
		if (!set_pem(easy, CURLOPT_SSLCERT_BLOB, tls->certificate, err) ||
		    !set_pem(easy, CURLOPT_SSLKEY_BLOB, tls->key ? tls->key : tls->certificate, err))
			return false;
		/* Without one, OpenSSL would ask on the terminal for an encrypted key's. */
		curl_easy_setopt(easy, CURLOPT_KEYPASSWD, "");
	}
	curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
	curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
	if (tls->skip_verify) {
		curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
		curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
		return true;
	}
	if (curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, share_store) != CURLE_OK ||
	    strncmp(tls->client->curl->ssl_version, "OpenSSL", strlen("OpenSSL")) != 0)
		return error_set(err, "HTTPS needs a libcurl that is built with OpenSSL");
	curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, trusted);
	return true;
}
