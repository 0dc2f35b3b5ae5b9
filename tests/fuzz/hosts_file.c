/* The input as a hosts.toml. */
#include "../../oci/hosts_file.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = string_copy_n((const char *)data, size);
	SCOPED(registry_hosts) hosts = { 0 };

	registry_hosts_parse(&hosts, text, "dir", &(struct error){ 0 });
	return 0;
}
