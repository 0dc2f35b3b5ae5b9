#include <ctype.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/k8s/pod.h"
#include "databake/markup/markup_writer.h"
#include "databake/oci/reference.h"

#define NAME_LIMIT 253
#define HASH_DIGITS 8
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define ALPHANUMERIC LOWER_CASE "0123456789"

static bool is_label(const char *text, size_t length)
{
	return length && strspn(text, ALPHANUMERIC "-") == length && text[0] != '-' && text[length - 1] != '-';
}

static bool bad_name(const char *text, int limit, const char *marks, struct error *err)
{
	error_of_kind(err, ERROR_USAGE, "\"%s\" is not a name that Kubernetes takes", text);
	return error_hint(err, "use up to %d lower-case letters and digits, with %s only between them", limit, marks);
}

bool k8s_check_label(const char *text, struct error *err)
{
	return (strlen(text) <= K8S_LABEL_LIMIT && is_label(text, strlen(text))) ||
	       bad_name(text, K8S_LABEL_LIMIT, "\"-\"", err);
}

bool k8s_check_name(const char *text, struct error *err)
{
	for (const char *part = text; strlen(text) <= NAME_LIMIT && is_label(part, strcspn(part, ".")); part++) {
		part += strcspn(part, ".");
		if (!*part)
			return true;
	}
	return bad_name(text, NAME_LIMIT, "\"-\" and \".\"", err);
}

static bool is_label_value(const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (!isalnum((unsigned char)text[i]) && (!i || i == length - 1 || !strchr("-_.", text[i])))
			return false;
	return length <= K8S_LABEL_LIMIT;
}

bool k8s_check_node_label(const char *pair, struct error *err)
{
	size_t key_length = strcspn(pair, "="), slash = strcspn(pair, "/");
	AUTO_FREE char *prefix = slash < key_length ? string_copy_n(pair, slash) : NULL;
	size_t start = prefix ? slash + 1 : 0;

	if (pair[key_length] && start < key_length && (!prefix || k8s_check_name(prefix, err)) &&
	    is_label_value(pair + start, key_length - start) &&
	    is_label_value(pair + key_length + 1, strlen(pair + key_length + 1)))
		return true;
	error_of_kind(err, ERROR_USAGE, "\"%s\" is not a node's label", pair);
	return error_hint(err,
			  "write KEY=VALUE as `kubectl get nodes --show-labels` does, and repeat the flag for more");
}

bool k8s_check_image(const char *text, struct error *err)
{
	SCOPED(reference) reference = { 0 };

	if (!reference_parse(&reference, text, err))
		return false;
	if (!reference.layout)
		return true;
	error_of_kind(err, ERROR_USAGE, "a cluster cannot pull %s, which is a layout on this machine", text);
	return error_hint(err, "`databake push %s HOST/REPO:TAG` copies it to a registry", text);
}

static char *label_of(const char *text, size_t limit)
{
	SCOPED(buffer) label = { 0 };

	for (; *text; text++) {
		char c = (char)tolower((unsigned char)*text);

		if (!label.size && isdigit((unsigned char)c))
			buffer_add_string(&label, "data-");
		if (strchr(ALPHANUMERIC, c))
			buffer_add_char(&label, c);
		else if (label.size && label.data[label.size - 1] != '-')
			buffer_add_char(&label, '-');
	}
	if (!label.size)
		buffer_add_string(&label, "data");
	buffer_truncate(&label, MIN(label.size, limit));
	if (text_ends_with(label.data, "-"))
		buffer_truncate(&label, label.size - 1);
	return buffer_take(&label);
}

char *k8s_unique_label(const char *text, const char *identity, size_t limit)
{
	AUTO_FREE char *stem = label_of(text, limit - HASH_DIGITS - 1);
	struct digest hash = digest_of(identity, strlen(identity));
	char hex[HASH_DIGITS + 1];

	text_to_hex(hex, hash.bytes, HASH_DIGITS / 2);
	return string_format("%s-%s", stem, hex);
}

json_t *k8s_literal(const char *text)
{
	SCOPED(buffer) escaped = { 0 };

	for (; *text; text++) {
		if (text_after(text, "$(") || text_after(text, "$$"))
			buffer_add_char(&escaped, '$');
		buffer_add_char(&escaped, *text);
	}
	return json_string(buffer_text(&escaped));
}

json_t *k8s_list_at(json_t *object, const char *key)
{
	if (!json_is_array(json_object_get(object, key)))
		json_object_set_new(object, key, json_array());
	return json_object_get(object, key);
}

json_t *k8s_mapping_at(json_t *object, const char *key)
{
	if (!json_is_object(json_object_get(object, key)))
		json_object_set_new(object, key, json_object());
	return json_object_get(object, key);
}

void k8s_select_nodes(json_t *spec, const struct strings *labels)
{
	for (size_t i = 0; i < labels->count; i++) {
		const char *pair = labels->items[i];
		size_t length = strcspn(pair, "=");

		json_object_setn_new(k8s_mapping_at(spec, "nodeSelector"), pair, length,
				     json_string(pair + length + 1));
	}
}

void k8s_add_volume(json_t *pod, json_t *container, const char *name, const char *dir, bool read_only, const char *type,
		    json_t *source)
{
	json_array_append_new(k8s_list_at(k8s_mapping_at(pod, "spec"), "volumes"),
			      json_pack("{s:s, s:o}", "name", name, type, source));
	json_array_append_new(k8s_list_at(container, "volumeMounts"),
			      json_pack("{s:s, s:s, s:o*}", "name", name, "mountPath", dir, "readOnly",
					read_only ? json_true() : NULL));
}

json_t *k8s_driver_volume(const char *reference)
{
	return json_pack("{s:s, s:b, s:{s:s}}", "driver", K8S_DRIVER, "readOnly", true, "volumeAttributes", "reference",
			 reference);
}

bool k8s_is_driver_volume(const json_t *volume)
{
	const char *driver = markup_text_of(k8s_field(volume, "csi.driver"));

	return driver && !strcmp(driver, K8S_DRIVER);
}

/* Istio has replaced the annotation with the label, and Kubeflow still asks for the annotation. */
void k8s_leave_out_istio(json_t *pod)
{
	static const char *const places[] = { "labels", "annotations" };

	for (size_t i = 0; i < COUNT_OF(places); i++)
		json_object_set_new(k8s_mapping_at(k8s_mapping_at(pod, "metadata"), places[i]),
				    "sidecar.istio.io/inject", json_string("false"));
}

json_t *k8s_field(const json_t *object, const char *path)
{
	for (;;) {
		size_t length = strcspn(path, ".");
		json_t *value = json_object_getn(object, path, length);

		if (!path[length])
			return value;
		object = value;
		path += length + 1;
	}
}
