/* A pull secret and a node's CAs serve only the kubelet: databake in a container needs its own copies. */
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/k8s/pod.h"

#define CREDENTIALS_DIR "/etc/databake/login"
#define CA_DIR "/etc/databake/ca"
#define CA_NAME "ca.crt"
#define CA_FILE_LIMIT (16 * MiB)
/* An object's annotations may take 256 KiB in all, and `kubectl apply` keeps a second copy among them. */
#define CA_LIMIT (64 * KiB)

/* Copies the certificates among the PEM blocks of `content`, and never a private key. Fails at a damaged block. */
static bool copy_pem(BIO *out, const struct buffer *content)
{
	BIO *in = memory_checked(BIO_new_mem_buf(buffer_text(content), (int)content->size));
	char *name, *header;
	unsigned char *data;
	long size;

	while (PEM_read_bio(in, &name, &header, &data, &size)) {
		if (text_ends_with(name, "CERTIFICATE"))
			PEM_write_bio(out, name, "", data, size);
		OPENSSL_free(name);
		OPENSSL_free(header);
		OPENSSL_clear_free(data, (size_t)size);
	}
	BIO_free(in);
	return ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
}

/* Adds the certificates of a DER or PEM file to `pem`. */
static bool add_certificates(struct buffer *pem, const struct buffer *content)
{
	const unsigned char *bytes = (const unsigned char *)buffer_text(content);
	X509 *der = d2i_X509(NULL, &bytes, (long)content->size);
	BIO *out = memory_checked(BIO_new(BIO_s_mem()));
	bool whole = der ? PEM_write_bio_X509(out, der) : copy_pem(out, content);
	char *text = NULL;
	long size = BIO_get_mem_data(out, &text);

	if (size > 0)
		buffer_add(pem, text, (size_t)size);
	BIO_free(out);
	X509_free(der);
	ERR_clear_error();
	return whole;
}

static json_t *read_certificates(const char *path, struct error *err)
{
	SCOPED(buffer) content = { 0 };
	SCOPED(buffer) pem = { 0 };

	if (!file_read(path, &content, CA_FILE_LIMIT, err))
		return NULL;
	bool whole = add_certificates(&pem, &content);

	if (pem.size > CA_LIMIT)
		error_set(err, "%s holds more than the %llu KiB of certificates that a pod can carry", path,
			  CA_LIMIT / KiB);
	else if (!whole || !text_is_utf8(buffer_text(&pem)))
		error_set(err, "%s holds a damaged PEM block", path);
	else if (!pem.size)
		error_set(err, "%s holds no certificate", path);
	else
		return json_string(pem.data);
	error_hint(err, "give --ca-file just the CA that signed the registry's certificate, as DER or as PEM in ASCII");
	return NULL;
}

static void add_flag(json_t *container, const char *flag)
{
	json_array_append_new(k8s_list_at(container, "args"), json_string(flag));
}

bool k8s_add_registry_access(json_t *pod, json_t *container, const char *prefix, const struct k8s_access *access,
			     struct error *err)
{
	AUTO_FREE char *credentials = string_format("%s" K8S_CREDENTIALS_SUFFIX, prefix);
	AUTO_FREE char *ca = string_format("%s" K8S_CA_SUFFIX, prefix);

	if (access->pull_secret) {
		json_array_append_new(k8s_list_at(container, "env"),
				      json_pack("{s:s, s:s}", "name", "DOCKER_CONFIG", "value", CREDENTIALS_DIR));
		k8s_add_volume(pod, container, credentials, CREDENTIALS_DIR, true, "secret",
			       json_pack("{s:s}", "secretName", access->pull_secret));
	}
	if (access->ca_file) {
		AUTO_FREE char *key = string_format(K8S_CA_ANNOTATION "%s", prefix);
		AUTO_FREE char *field = string_format("metadata.annotations['%s']", key);
		json_t *certificates = read_certificates(access->ca_file, err);

		if (!certificates)
			return false;
		json_object_set_new(k8s_mapping_at(k8s_mapping_at(pod, "metadata"), "annotations"), key, certificates);
		k8s_add_volume(
			pod, container, ca, CA_DIR, true, "downwardAPI",
			json_pack("{s:[{s:s, s:{s:s}}]}", "items", "path", CA_NAME, "fieldRef", "fieldPath", field));
		add_flag(container, "--ca-file=" CA_DIR "/" CA_NAME);
	}
	if (access->plain_http)
		add_flag(container, "--plain-http");
	if (access->skip_tls_verify)
		add_flag(container, "--skip-tls-verify");
	return true;
}
