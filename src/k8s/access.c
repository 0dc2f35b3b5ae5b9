/* A pull secret and a node's authorities serve only the kubelet: databake in a container needs its own copies. */
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/k8s/pod.h"

#define LOGIN_FOLDER "/etc/databake/login"
#define CA_FOLDER "/etc/databake/ca"
#define CA_NAME "ca.crt"
#define CA_FILE_LIMIT (16 * MiB)
/* An object's annotations may take 256 KiB in all, and `kubectl apply` keeps a second copy among them. */
#define CA_LIMIT (64 * KiB)

static bool add_der(struct buffer *pem, const struct buffer *content)
{
	const unsigned char *bytes = (const unsigned char *)buffer_text(content);
	X509 *certificate = d2i_X509(NULL, &bytes, (long)content->size);
	BIO *stream = memory_checked(BIO_new(BIO_s_mem()));
	char *text = NULL;

	if (certificate && PEM_write_bio_X509(stream, certificate)) {
		long size = BIO_get_mem_data(stream, &text);

		buffer_add(pem, text, (size_t)size);
	}
	BIO_free(stream);
	X509_free(certificate);
	ERR_clear_error();
	return pem->size;
}

void k8s_pick_certificates(struct buffer *pem, char *text)
{
	size_t whole = 0;
	bool inside = false;

	for (char *line; (line = text_next_line(&text));) {
		line = text_trim(line);
		if (text_after(line, "-----BEGIN ")) {
			buffer_truncate(pem, whole);
			inside = text_ends_with(line, " CERTIFICATE-----");
		}
		if (inside && *line)
			buffer_format(pem, "%s\n", line);
		if (text_after(line, "-----END ")) {
			whole = pem->size;
			inside = false;
		}
	}
	buffer_truncate(pem, whole);
}

static json_t *read_certificates(const char *path, struct error *err)
{
	SCOPED(buffer) content = { 0 };
	SCOPED(buffer) pem = { 0 };

	if (!file_read(path, &content, CA_FILE_LIMIT, err))
		return NULL;
	if (!add_der(&pem, &content) && text_decode_file(&content, err))
		k8s_pick_certificates(&pem, content.data);
	if (pem.size && pem.size <= CA_LIMIT && text_is_utf8(pem.data))
		return json_string(pem.data);
	if (pem.size > CA_LIMIT)
		error_set(err, "%s holds more than the %llu KiB of certificates that a pod can carry", path,
			  CA_LIMIT / KiB);
	else
		error_set(err, "%s holds no certificate", path);
	error_hint(err, "give --ca-file just the authority that signed the registry's certificate, as PEM or DER");
	return NULL;
}

static void add_flag(json_t *container, const char *flag)
{
	json_array_append_new(k8s_list_at(container, "args"), json_string(flag));
}

bool k8s_hand_access(json_t *pod, json_t *container, const char *prefix, const struct k8s_access *access,
		     struct error *err)
{
	AUTO_FREE char *login = string_format("%s" K8S_LOGIN_SUFFIX, prefix);
	AUTO_FREE char *ca = string_format("%s" K8S_CA_SUFFIX, prefix);

	if (access->pull_secret) {
		json_array_append_new(k8s_list_at(container, "env"),
				      json_pack("{s:s, s:s}", "name", "DOCKER_CONFIG", "value", LOGIN_FOLDER));
		k8s_add_volume(pod, container, login, LOGIN_FOLDER, true, "secret",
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
			pod, container, ca, CA_FOLDER, true, "downwardAPI",
			json_pack("{s:[{s:s, s:{s:s}}]}", "items", "path", CA_NAME, "fieldRef", "fieldPath", field));
		add_flag(container, "--ca-file=" CA_FOLDER "/" CA_NAME);
	}
	if (access->plain_http)
		add_flag(container, "--plain-http");
	if (access->skip_tls_verify)
		add_flag(container, "--skip-tls-verify");
	return true;
}
