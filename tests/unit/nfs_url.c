#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "../../src/source/nfs/url.h"

static void urls_are_taken_apart(void **state)
{
	SCOPED(share_url) full = { 0 };
	SCOPED(share_url) as_for_mount = { 0 };
	struct error err;

	(void)state;
	assert_true(share_url_parse(&full, "nfs://[fd00::1]:2050//a%20b/./c/?version=4&uid=0&gid=7&mountport=9", &err));
	assert_string_equal(full.host, "fd00::1");
	assert_string_equal(full.path, "a b/c");
	assert_true(full.port == 2050 && full.version == 4 && full.uid == 0 && full.gid == 7 && full.mount_port == 9);
	assert_true(share_url_parse(&as_for_mount, "nfs://nas:/data", &err));
	assert_string_equal(as_for_mount.host, "nas");
	assert_string_equal(as_for_mount.path, "data");
	assert_true(as_for_mount.port == NFS_UNSET && as_for_mount.uid == NFS_UNSET);
}

static void bad_urls_are_usage_errors(void **state)
{
	static const char *const bad[] = {
		"nfs:///data",        "nfs://me@nas/data", "nfs://nas:0/data", "nfs://nas:65536/data",
		"nfs://nas/a/../b",   "nfs://nas/100%",    "nfs://nas/a?uid",  "nfs://nas/a?version=2",
		"nfs://nas/a?uid=-1", "nfs://nas/a?x=1",
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(bad); i++) {
		SCOPED(share_url) url = { 0 };
		struct error err = { 0 };

		assert_false(share_url_parse(&url, bad[i], &err));
		assert_int_equal(err.kind, ERROR_USAGE);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(urls_are_taken_apart),
		cmocka_unit_test(bad_urls_are_usage_errors),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
