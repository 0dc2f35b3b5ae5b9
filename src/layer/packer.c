#include "databake/layer/packer.h"

#include <string.h>
#include <strings.h>

packer_constructor *packer_of_file_name(const char *name, struct error *err)
{
	static const struct {
		const char *ending;
		packer_constructor *open;
	} endings[] = {
		{ ".erofs", erofs_packer_open },   { ".sqfs", squashfs_packer_open },
		{ ".sqsh", squashfs_packer_open }, { ".squashfs", squashfs_packer_open },
		{ ".sfs", squashfs_packer_open },
	};
	const char *ending = strrchr(name, '.');

	for (size_t i = 0; ending && i < COUNT_OF(endings); i++)
		if (strcasecmp(ending, endings[i].ending) == 0)
			return endings[i].open;
	error_of_kind(err, ERROR_USAGE, "the name %s does not say which filesystem to write", name);
	error_hint(err, "end it with .sqfs or .erofs");
	return NULL;
}

void packer_close(struct packer *packer)
{
	if (packer)
		packer->close(packer);
}
