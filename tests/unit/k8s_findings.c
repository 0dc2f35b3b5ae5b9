/* What a kubelet's figures lead to, where no test cluster has such a disk. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "../../src/k8s/check_private.h"

#define GIGABYTE 1e9

/* A million small files on a disk of 1,000 GB. Gives the last finding as "status: message". */
static char *last_finding(const char *layer_type, double available, double inodes)
{
	AUTO_JSON json_t *dataset = json_pack("{s:i, s:f, s:f, s:[{s:s}]}", "files", 1000000, "bytes", GIGABYTE,
					      "stored_bytes", 2 * GIGABYTE, "layers", "media_type", layer_type);
	AUTO_JSON json_t *stats =
		json_pack("{s:{s:{s:{s:f, s:f, s:f}}}}", "node", "runtime", "imageFs", "capacityBytes", 1000 * GIGABYTE,
			  "availableBytes", available, "inodes", inodes);
	AUTO_JSON json_t *findings = json_array();
	AUTO_JSON json_t *names = json_pack("[s]", "gpu-1");
	struct cluster_check cluster_check = { .dataset = dataset, .findings = findings };

	check_disk(&cluster_check, &(struct node_group){ .runtime = "containerd://2.4.0", .names = names }, stats);
	const json_t *last = json_array_get(findings, json_array_size(findings) - 1);

	return string_format("%s: %s", json_string_value(json_object_get(last, "status")),
			     json_string_value(json_object_get(last, "message")));
}

static void assert_finding(const char *layer_type, double available, double inodes, const char *start)
{
	AUTO_FREE char *finding = last_finding(layer_type, available, inodes);

	if (strstr(finding, start) != finding)
		fail_msg("expected \"%s\", got \"%s\"", start, finding);
}

/* The kubelet evicts at 5% free, so 2,000,000 files need 2,105,264. */
static void two_unpacked_versions_need_an_inode_for_each_file(void **state)
{
	(void)state;
	assert_finding(MEDIA_TAR, 900 * GIGABYTE, 2105263,
		       "problem: two versions of 1,000,000 files need more inodes than the 2,105,263");
	assert_finding(MEDIA_TAR, 900 * GIGABYTE, 2105264, "ok: two versions fit");
}

static void inodes_do_not_count_for_erofs_layers_or_on_a_disk_that_reports_none(void **state)
{
	(void)state;
	assert_finding(MEDIA_EROFS, 900 * GIGABYTE, 1000, "ok: two versions fit");
	assert_finding(MEDIA_TAR, 900 * GIGABYTE, 0, "ok: two versions fit");
}

static void a_disk_near_the_collectors_threshold_gets_a_warning(void **state)
{
	(void)state;
	assert_finding(MEDIA_TAR, 155 * GIGABYTE, 0,
		       "warning: the dataset takes 6.1 GB, and the kubelet starts to delete images after 5.0 GB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(two_unpacked_versions_need_an_inode_for_each_file),
		cmocka_unit_test(inodes_do_not_count_for_erofs_layers_or_on_a_disk_that_reports_none),
		cmocka_unit_test(a_disk_near_the_collectors_threshold_gets_a_warning),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
