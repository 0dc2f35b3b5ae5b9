/* Whether a node has space for two versions of the dataset, as it needs while jobs move from one to the next. */
#include "check_private.h"
#include "databake/base/text.h"

#define BLOCK_SIZE 4096.0
/* The kubelet's defaults: past these it deletes images and evicts pods. */
#define USABLE_BYTES 0.85
#define USABLE_INODES 0.95
#define SMALLER_HINT DRIVER_HINT ", or nodes with larger disks (--selector picks them)"

static double number_at(const json_t *object, const char *path)
{
	return MAX(json_number_value(k8s_field(object, path)), 0.0);
}

static struct short_text shown(double bytes)
{
	return text_of_size((uint64_t)MIN(bytes, 1e18));
}

/* containerd keeps each blob beside its snapshot. An unpacked file takes whole blocks. */
static double bytes_of_version(const json_t *dataset, const struct node_group *group)
{
	double stored = number_at(dataset, "stored_bytes"), files = number_at(dataset, "files");
	double content = json_is_number(k8s_field(dataset, "bytes")) ? number_at(dataset, "bytes") : stored;
	double unpacked = MAX(content + files * BLOCK_SIZE / 2, files * BLOCK_SIZE);

	if (erofs_type_of(dataset))
		return 2 * stored;
	return text_after(group->runtime, "cri-o://") ? unpacked : stored + unpacked;
}

static void check_inodes(struct cluster_check *state, const struct node_group *group, double inodes)
{
	double files = number_at(state->dataset, "files");

	if (inodes > 0 && !erofs_type_of(state->dataset) && 2 * files > inodes * USABLE_INODES)
		add_finding(state, "disk", FINDING_PROBLEM, group, "name the -erofs sibling, or " DRIVER_HINT,
			    "two versions of %s files need more inodes than the %s of the image disk",
			    text_of_count((uint64_t)files).text, text_of_count((uint64_t)inodes).text);
}

void check_disk(struct cluster_check *state, const struct node_group *group, const json_t *stats)
{
	const json_t *images = k8s_field(stats, "node.runtime.imageFs");
	bool measured = number_at(images, "capacityBytes") > 0;
	double capacity = measured ? number_at(images, "capacityBytes") : (double)group->disk;
	double usable = capacity * USABLE_BYTES, need = bytes_of_version(state->dataset, group);
	double spare = number_at(images, "availableBytes") - (capacity - usable);
	const char *disk = measured ? "image disk" : "ephemeral storage";

	if (capacity <= 0)
		add_finding(state, "disk", FINDING_UNCHECKED, group, NULL,
			    "space for two versions, which take %s: the disk's size is not reported",
			    shown(2 * need).text);
	else if (need > usable)
		add_finding(state, "disk", FINDING_PROBLEM, group, SMALLER_HINT,
			    "the dataset does not fit: it takes %s, and images may fill %s of the %s", shown(need).text,
			    shown(usable).text, disk);
	else if (2 * need > usable)
		add_finding(state, "disk", FINDING_PROBLEM, group, SMALLER_HINT,
			    "one version fits but two do not: each takes %s, and images may fill %s of the %s",
			    shown(need).text, shown(usable).text, disk);
	else if (measured && need > spare)
		add_finding(state, "disk", FINDING_WARNING, group, "unless it is there already, free some space",
			    "the dataset takes %s, and the kubelet starts to delete images after %s more",
			    shown(need).text, shown(MAX(spare, 0.0)).text);
	else
		add_finding(state, "disk", FINDING_OK, group, NULL,
			    "two versions fit: each takes %s, and images may fill %s of the %s", shown(need).text,
			    shown(usable).text, disk);
	check_inodes(state, group, number_at(images, "inodes"));
}
