/* Whom to trust. The authorities are parsed once and shared by all connections: a system bundle takes 50 ms to read. */
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "net.h"

#define BUNDLE_LIMIT (16 * MiB)

struct http_tls *http_tls_open(const struct strings *ca_files, const char *certificate, const char *key)
{
	struct http_tls *tls = NEW(struct http_tls);

	pthread_mutex_init(&tls->lock, NULL);
	for (size_t i = 0; i < ca_files->count; i++)
		strings_add(&tls->ca_files, ca_files->items[i]);
	tls->certificate = string_copy(certificate);
	tls->key = string_copy(key);
	return tls;
}

void http_tls_close(struct http_tls *tls)
{
	if (!tls)
		return;
	X509_STORE_free(tls->store);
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

/* Lines are trimmed: a certificate copied out of a YAML file is indented. */
static bool clean_pem(struct buffer *content, struct error *err)
{
	struct buffer clean = { 0 };

	if (!text_decode_file(content, err))
		return false;
	for (char *text = content->data, *line; text && (line = text_next_line(&text));)
		if (*(line = text_trim(line)))
			buffer_format(&clean, "%s\n", line);
	buffer_release(content);
	*content = clean;
	return true;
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
		return error_wrap(err, "read the certificate authorities");
	}
	if (add_der(store, &content) || (clean_pem(&content, err) && add_pem(store, &content)))
		return true;
	error_set(err, "%s holds no certificate", path);
	return error_hint(err, "give the authority's certificate as PEM (\"-----BEGIN CERTIFICATE-----\") or DER");
}

/* libcurl knows the bundle of the system that it was built on. The portable tarball takes it to others. */
static bool add_bundle(X509_STORE *store, const char *expected)
{
	const char *const bundles[] = { expected, "/etc/pki/tls/certs/ca-bundle.crt",
					"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem",
					"/etc/ssl/cert.pem" };
	struct error err;

	for (size_t i = 0; i < COUNT_OF(bundles); i++)
		if (add_file(store, bundles[i], &err))
			return true;
	return false;
}

static void add_system(X509_STORE *store, struct report *report)
{
	static const char *const variables[] = { "SSL_CERT_FILE", "CURL_CA_BUNDLE" };
	const curl_version_info_data *curl = curl_version_info(CURLVERSION_NOW);
	const char *folder = getenv("SSL_CERT_DIR");
	struct error err;

	if (!curl->cainfo || !add_bundle(store, curl->cainfo))
		X509_STORE_set_default_paths(store);
	if (curl->capath)
		X509_STORE_load_locations(store, NULL, curl->capath);
	if (folder && *folder)
		X509_STORE_load_locations(store, NULL, folder);
	for (size_t i = 0; i < COUNT_OF(variables); i++) {
		const char *path = getenv(variables[i]);

		if (path && *path && !add_file(store, path, &err))
			report_warning(report, "ignoring %s: %s", variables[i], err.message);
	}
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

static X509_STORE *read_store(const struct http_client *client, const struct http_tls *tls, struct error *err)
{
	X509_STORE *store = X509_STORE_new();
	bool good = !client->ca_file || add_file(store, client->ca_file, err);

	for (size_t i = 0; good && i < tls->ca_files.count; i++)
		good = add_file(store, tls->ca_files.items[i], err);
	if (good) {
		add_system(store, client->options.report);
		decode_extensions(store);
		/* As libcurl does: an intermediate that the user names is enough. */
		X509_STORE_set_flags(store, X509_V_FLAG_TRUSTED_FIRST | X509_V_FLAG_PARTIAL_CHAIN);
	} else {
		X509_STORE_free(store);
	}
	ERR_clear_error();
	return good ? store : NULL;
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

	if (!file_read(path, &content, BUNDLE_LIMIT, err)) {
		err->kind = ERROR_FAILED;
		return error_wrap(err, "read the client certificate");
	}
	if (!clean_pem(&content, err) || !strstr(buffer_text(&content), "-----BEGIN ")) {
		error_set(err, "%s holds no PEM", path);
		return error_hint(err, IDENTITY_HINT);
	}
	curl_easy_setopt(easy, option, (&(struct curl_blob){ content.data, content.size, CURL_BLOB_COPY }));
	return true;
}

bool tls_configure(CURL *easy, struct http_client *client, struct http_tls *extra, bool identify, struct error *err)
{
	struct http_tls *tls = extra ? extra : client->tls;
	X509_STORE *store;

	if (identify && tls->certificate) {
		if (!set_pem(easy, CURLOPT_SSLCERT_BLOB, tls->certificate, err) ||
		    !set_pem(easy, CURLOPT_SSLKEY_BLOB, tls->key ? tls->key : tls->certificate, err))
			return false;
		/* Without one, OpenSSL would ask on the terminal for an encrypted key's. */
		curl_easy_setopt(easy, CURLOPT_KEYPASSWD, "");
	}
	curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
	curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
	if (client->options.skip_tls_verify) {
		curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
		curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
		return true;
	}

	pthread_mutex_lock(&tls->lock);
	if (!tls->store)
		tls->store = read_store(client, tls, err);
	store = tls->store;
	pthread_mutex_unlock(&tls->lock);
	if (!store)
		return false;
	if (curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, share_store) != CURLE_OK ||
	    strncmp(curl_version_info(CURLVERSION_NOW)->ssl_version, "OpenSSL", strlen("OpenSSL")) != 0)
		return error_set(err, "HTTPS needs a libcurl that is built with OpenSSL");
	curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, store);
	return true;
}
