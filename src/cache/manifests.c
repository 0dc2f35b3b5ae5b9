/* Manifests in the cache. Each is two chunks of metadata: one of a fixed size that describes it, and its bytes. */
#include <stdio.h>
#include <string.h>

#include "databake/base/endian.h"
#include "private.h"

struct heading {
	le64 size;
	char media_type[504];
};

/* Another repository that has the same manifest need not have its blobs. */
static uint64_t tag_of(const struct reference *repository, const struct digest *digest, unsigned part)
{
	AUTO_FREE char *name = reference_format(repository, NULL, digest);

	return hash64(name, strlen(name)) ^ part;
}

bool cache_find_manifest(void *context, const struct reference *repository, const struct digest *digest,
			 struct document *manifest)
{
	struct disk *disk = ((struct mount_cache *)context)->disk;
	SCOPED(buffer) bytes = { 0 };
	struct heading heading;
	struct error ignored;

	if (disk->index_fd < 0 && !cache_prepare_disk(context, &ignored))
		return false;
	if (!disk_get(disk, &(struct chunk){ tag_of(repository, digest, 0), &heading, sizeof(heading) }, 1, 0))
		return false;
	size_t size = MIN(LE_GET(heading.size), MANIFEST_SIZE_LIMIT);

	heading.media_type[sizeof(heading.media_type) - 1] = '\0';
	if (!disk_get(disk, &(struct chunk){ tag_of(repository, digest, 1), buffer_extend(&bytes, size), size }, 1, 0))
		return false;
	struct digest found = digest_of(bytes.data, size);

	return digest_equal(&found, digest) && document_parse(manifest, heading.media_type, &bytes, &ignored);
}

static void keep(struct mount_cache *cache, const struct image *image, const struct document *manifest, uint32_t owner)
{
	const struct reference *repository = store_reference(image->store);
	const struct digest *digest = &manifest->descriptor.digest;
	SCOPED(document) kept = { 0 };
	struct heading heading = { 0 };
	const struct chunk chunks[] = { { tag_of(repository, digest, 0), &heading, sizeof(heading) },
					{ tag_of(repository, digest, 1), manifest->bytes.data, manifest->bytes.size } };

	LE_SET(heading.size, manifest->bytes.size);
	snprintf(heading.media_type, sizeof(heading.media_type), "%s", manifest->descriptor.media_type);
	if (!cache_find_manifest(cache, repository, digest, &kept))
		disk_put(cache->disk, chunks, COUNT_OF(chunks), owner, (struct admission){ .metadata = true });
}

void cache_keep_manifests(struct mount_cache *cache, const struct image *image)
{
	const struct image *mounted = image->sibling ? image->sibling : image;

	for (; image && mounted->layer_count; image = image->sibling) {
		keep(cache, image, &image->root, owner_of(&mounted->layers[0].blob.digest));
		keep(cache, image, &image->manifest, owner_of(&mounted->layers[0].blob.digest));
	}
}
