/* Gives a pod its volume, keeps the volume's logins current, and takes it away again. */
#include <errno.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "databake/io/file.h"
#include "databake/mount/writable.h"
#include "driver.h"

/* One call of the kubelet. */
struct publication {
	struct driver *driver;
	const struct volume_request *request;
	struct volume_name name;
	json_t *record; /* from before the call; NULL for a new volume */
	struct event_log log;
};

static void publication_begin(struct publication *self, struct driver *driver, const struct volume_request *request)
{
	*self = (struct publication){ driver, request, volume_name_of(request->id) };
	self->record = volume_begin(driver, self->name.text);
	const char *written =
		text_field(self->record ? json_object_get(self->record, "attributes") : NULL, "reference");

	/* Only a reference that has been accepted is sure to hold no secret. */
	event_log_derive(&self->log, driver->process->log,
			 json_pack("{s:o, s:o, s:s*}", "volume", json_of_name(request->id), "pod",
				   json_of_name(request->pod ? request->pod : text_field(self->record, "pod")), "image",
				   *written ? written : NULL));
}

static void publication_release(struct publication *self)
{
	volume_end(self->driver, self->name.text);
	json_decref(self->record);
	event_log_release(&self->log);
}

/* A provider's complaint is for the log alone. While it fails, the node's last login stays in use. */
static json_t *logins_for(const struct publication *self, const struct reference *image, const char *last_of_node)
{
	struct kubelet_providers *providers = self->driver->providers;
	const char *secret = self->request->secret;
	AUTO_FREE char *node = NULL;
	struct error err = { 0 };

	if (providers && !kubelet_providers_get(providers, image, &node, NULL, &err)) {
		event_error(&self->log, "provider-failed", &err);
		node = string_copy(last_of_node);
	}
	return json_pack("{s:o, s:o}", "secret", json_of_name(secret ? secret : ""), "node",
			 json_of_name(node ? node : ""));
}

/* Replaces the mounter's answer with the description of the mount that it calls for. */
static void describe_mount(struct message *answer, const struct volume_options *options)
{
	json_t *found = answer->body;
	AUTO_FREE char *repository = reference_format(&options->image, NULL, NULL);
	AUTO_FREE char *pinned = string_format("%s@%s", repository, text_field(found, "digest"));
	AUTO_FREE char *key = string_format("%s %s %d", pinned, options->prefetch, options->writable);

	answer->body = json_pack("{s:s, s:s, s:s, s:s, s:b}", "key", key, "reference", pinned, "media_type",
				 text_field(found, "media_type"), "prefetch", options->prefetch, "writable",
				 options->writable);
	json_decref(found);
}

/* The record keeps the mount from being ended as unused, from before it is bound. */
static json_t *reserve(struct publication *self, struct message *wanted, json_t *logins, struct error *err)
{
	struct driver *driver = self->driver;
	const struct volume_request *request = self->request;
	json_t *record = NULL;

	pthread_mutex_lock(&driver->lock);
	struct message *mount = mounts_obtain(driver, wanted, err);

	if (mount) {
		record = json_pack("{s:s, s:o, s:O, s:s, s:s}", "target", request->target, "pod",
				   json_of_name(request->pod), "attributes", request->attributes, "pinned",
				   text_field(mount->body, "reference"), "mount", text_field(mount->body, "id"));
		json_object_set_new(driver->volumes, self->name.text, json_deep_copy(record));
		mounts_set_logins(driver, mount, self->name.text, json_deep_copy(logins));
	}
	pthread_mutex_unlock(&driver->lock);
	return record;
}

/* Were the source shared, a mount on top of one pod's volume would appear on those of all the others. */
static bool bind_target(const struct publication *self, const char *id, bool writable, struct error *err)
{
	const char *target = self->request->target;
	AUTO_FREE char *source = mounts_path(self->driver, id);
	AUTO_FREE char *layer =
		string_format("%s/" WRITABLE_DIR "/%s/%s", self->driver->process->dir, self->name.text, id);

	if (mkdir(target, 0750) != 0 && errno != EEXIST)
		return error_errno(err, "make the directory %s", target);
	if (mount(NULL, source, NULL, MS_PRIVATE, NULL) != 0)
		return error_errno(err, "mount at %s", target);
	if (writable)
		return writable_discard(layer, err) &&
		       writable_mount_kernel(&(struct writable_options){ source, layer, target, NULL, true, true },
					     err);
	return mount(source, target, NULL, MS_BIND, NULL) == 0 || error_errno(err, "mount at %s", target);
}

/* A volume keeps the digest that its tag had at first. Each time, its own logins must be able to read that. */
static bool attach(struct publication *self, struct error *err)
{
	SCOPED(volume_options) options = { 0 };
	SCOPED(message) wanted = message_of(NULL);

	if (!volume_options_parse(&options, self->request, self->driver->options->allow_writable, err))
		return false;
	const char *written = text_field(self->request->attributes, "reference");
	AUTO_JSON json_t *logins = logins_for(self, &options.image, NULL);
	AUTO_FREE char *tenant = string_copy_n(self->request->pod, strcspn(self->request->pod, "/"));

	json_object_set_new(self->log.fields, "image", json_string(written));
	if (!peers_resolve(self->driver,
			   json_pack("{s:s, s:o, s:s, s:{s:O}}", "type", "resolve", "tenant", json_of_name(tenant),
				     "reference", self->record ? text_field(self->record, "pinned") : written, "logins",
				     self->name.text, logins),
			   &wanted, err))
		return false;
	describe_mount(&wanted, &options);
	AUTO_JSON json_t *record = reserve(self, &wanted, logins, err);

	if (!record)
		return false;
	if (bind_target(self, text_field(record, "mount"), options.writable, err) &&
	    volume_save(self->driver, self->name.text, record, err)) {
		event_say(&self->log, REPORT_NOTICE, "published", "the pod has %s", text_field(record, "pinned"));
		return true;
	}
	if (!self->record)
		volume_remove(self->driver, self->name.text, self->request->target, &(struct error){ 0 });
	return false;
}

/* False if the volume's mount is lost for certain. */
static bool renew_logins(struct publication *self)
{
	struct driver *driver = self->driver;
	const char *id = text_field(self->record, "mount"), *name = self->name.text;
	SCOPED(reference) image = { 0 };

	pthread_mutex_lock(&driver->lock);
	struct message *mount = mounts_find_living(driver, id);
	bool lost = !mount && peers_are_settled(driver);
	AUTO_FREE char *last = string_copy(
		text_field(mount ? json_object_get(json_object_get(mount->body, "logins"), name) : NULL, "node"));

	pthread_mutex_unlock(&driver->lock);
	if (!mount || !reference_parse(&image, text_field(self->record, "pinned"), &(struct error){ 0 }))
		return !lost;
	AUTO_JSON json_t *logins = logins_for(self, &image, last);

	pthread_mutex_lock(&driver->lock);
	if ((mount = mounts_find_living(driver, id)))
		mounts_set_logins(driver, mount, name, TAKE(logins));
	pthread_mutex_unlock(&driver->lock);
	return true;
}

static bool publish_new(struct publication *self, struct error *err)
{
	pthread_mutex_lock(&self->driver->lock);
	bool leaving = self->driver->leaving;

	pthread_mutex_unlock(&self->driver->lock);
	if (!leaving)
		return attach(self, err);
	error_of_kind(err, ERROR_TRANSIENT, "the driver of this node is ending, and takes no new volumes");
	return error_hint(err, "the pod starts once the DaemonSet databake-driver has a new pod here");
}

/*
 * Some kubelets delete a running pod's volume when this fails. A new mount on top of a lost one serves the containers
 * that start from now on. With nothing mounted, as after the node's restart, no container is running yet.
 */
static bool publish_again(struct publication *self, struct error *err)
{
	const struct volume_request *request = self->request;

	if (!field_is(self->record, "target", request->target) ||
	    !json_equal(json_object_get(self->record, "attributes"), request->attributes)) {
		error_set(err, "the volume is published already, with another target or other attributes");
		err->errnum = EEXIST;
		return false;
	}
	if (!path_is_mount_point(request->target))
		return attach(self, err);
	if (!renew_logins(self) && !attach(self, err))
		event_error(&self->log, "publish-failed", err);
	return true;
}

bool driver_publish(void *context, const struct volume_request *request, struct error *err)
{
	SCOPED(publication) self;

	publication_begin(&self, context, request);
	if (self.record ? publish_again(&self, err) : publish_new(&self, err))
		return true;
	event_error(&self.log, "publish-failed", err);
	return false;
}

bool driver_unpublish(void *context, const struct volume_request *request, struct error *err)
{
	SCOPED(publication) self;

	publication_begin(&self, context, request);
	/* The volume is not at that target, which is what the call asks for. */
	if (self.record && !field_is(self.record, "target", request->target))
		return true;
	if (!volume_remove(self.driver, self.name.text, request->target, err)) {
		event_error(&self.log, "unpublish-failed", err);
		return false;
	}
	if (self.record)
		event_say(&self.log, REPORT_NOTICE, "unpublished", "the volume is removed");
	return true;
}
