/* Finds out, with one volume's own logins, whether that may have an image, and what a mount of the image needs. */
#include <string.h>
#include <sys/mman.h>

#include "databake/image/trust.h"
#include "databake/io/file.h"
#include "mounter.h"

#define RESOLVE_SECONDS 75
/* A silent registry holds a thread for all that time, and one namespace must not take them all. */
#define RESOLVES_PER_TENANT 128

bool resolve_add_manifest(struct message *answer, const struct document *manifest, struct error *err)
{
	if ((answer->fds[FD_MANIFEST] = memfd_create("manifest", MFD_CLOEXEC)) < 0)
		return error_errno(err, "keep the manifest");
	json_object_set_new(answer->body, "media_type", json_of_name(manifest->descriptor.media_type));
	return file_write_all(answer->fds[FD_MANIFEST], manifest->bytes.data, manifest->bytes.size, err);
}

static bool can_be_lazy(const struct image *image)
{
	for (size_t i = 0; image && i < image->layer_count; i++)
		if (!image->layers[i].check.chunk)
			return false;
	return image && image->layer_count;
}

static bool resolve(struct mounter *mounter, const json_t *request, struct message *answer, struct error *err)
{
	SCOPED(remote) remote = { 0 };
	const struct reference *name = &remote.reference;
	struct image *ranged;

	if (!remote_open(&remote, mounter, request, err))
		return false;
	struct digest_text written = digest_format(&name->digest);
	AUTO(image) *image = image_open(remote.store,
					name->pinned ? written.text
					: name->tag  ? name->tag
						     : "latest",
					err);

	/* The registry has just given the manifest to this volume's logins, which is what lets it use the cache. */
	if (!image || !trust_check(remote.store, name->tag, &image->root, &mounter->keys, err) ||
	    !image_by_ranges(image, &ranged, err))
		return false;
	const struct digest *digest = &image->root.descriptor.digest;
	AUTO_FREE char *pinned = reference_format(name, NULL, digest);

	json_object_set_new(answer->body, "digest", json_string(digest_format(digest).text));
	if (!can_be_lazy(ranged))
		return whole_pull_await(mounter, request, pinned, answer, err);
	const struct mount_options trial = {
		.lazy = true, .prefetch = PREFETCH_NONE, .domain = remote.domain, .report = &remote.log.report
	};

	return mount_try(mounter->cache, ranged, &trial, err) && resolve_add_manifest(answer, &ranged->manifest, err);
}

static struct message answer_to(const struct message *request)
{
	return message_of(json_pack("{s:s, s:I}", "type", "resolved", "call",
				    json_integer_value(json_object_get(request->body, "call"))));
}

void resolve_refuse(struct mounter *mounter, const struct message *request, const struct error *err)
{
	SCOPED(message) answer = answer_to(request);

	message_add_error(answer.body, err);
	follower_send(&mounter->follower, &answer);
}

/* A pod's owner has no command line. */
static void explain(struct error *err)
{
	if (err->kind == ERROR_CANCELLED)
		error_of_kind(err, ERROR_TRANSIENT, "the registry has not answered within %d s", RESOLVE_SECONDS);
	else if (strstr(err->hint, "add --plain-http"))
		error_hint(err, "if the registry has no TLS, it belongs in the chart's plainHTTP");
	else if (strstr(err->hint, "--ca-file"))
		error_hint(err, "the registry's certificate authority belongs in the chart's ca");
}

/* Returns the new count. */
static json_int_t count_resolves(struct mounter *mounter, const json_t *request, int change)
{
	const char *tenant = text_field(request, "tenant");

	pthread_mutex_lock(&mounter->lock);
	json_int_t count = json_integer_value(json_object_get(mounter->resolving, tenant)) + change;

	if (count)
		json_object_set_new(mounter->resolving, tenant, json_integer(count));
	else
		json_object_del(mounter->resolving, tenant);
	pthread_mutex_unlock(&mounter->lock);
	return count;
}

bool resolve_and_answer(void *context, void *item, struct error *unused)
{
	struct mounter *mounter = context;
	AUTO_FREE struct message *request = item;
	SCOPED(message) answer = answer_to(request);
	struct cancel_scope scope = { cancel_current(), clock_seconds() + RESOLVE_SECONDS };
	struct error err = { 0 };

	(void)unused;
	cancel_enter(&scope);
	bool resolved = count_resolves(mounter, request->body, 1) <= RESOLVES_PER_TENANT
				? resolve(mounter, request->body, &answer, &err)
				: error_of_kind(&err, ERROR_TRANSIENT,
						"too many volumes of this namespace are waiting for their registries");

	count_resolves(mounter, request->body, -1);
	cancel_enter(scope.parent);
	if (resolved) {
		follower_send(&mounter->follower, &answer);
	} else {
		explain(&err);
		resolve_refuse(mounter, request, &err);
	}
	message_release(request);
	return true;
}
