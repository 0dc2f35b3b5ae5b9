#include "databake/tree/sample.h"

#include <string.h>

#include "databake/base/digest.h"
#include "databake/base/memory.h"
#include "databake/tree/path.h"

#define DIGITS "0123456789"
#define EXTENSION_LIMIT 16

/* All extensions go, as in 7.seg.png and 7.nii.gz. But what numbers a file stays, as in cat.7.jpg and cat.7a3f.jpg. */
static size_t stem_length(const char *name)
{
	size_t length = strlen(name);

	for (const char *dot; (dot = memrchr(name, '.', length)) && dot > name; length = (size_t)(dot - name)) {
		size_t size = length - (size_t)(dot + 1 - name), digits = 0;

		for (size_t i = 1; i <= size; i++)
			digits += strchr(DIGITS, dot[i]) != NULL;
		if (size > EXTENSION_LIMIT || digits == size ||
		    (name[length] && (digits > 1 || strspn(dot + 1, DIGITS))))
			break;
	}
	return length;
}

/* In case7/image.nii.gz and case7/label.nii.gz, the name is a role, and the directory tells the sample. */
static bool is_role(const char *stem, size_t length)
{
	static const char roles[] = " image img imaging rgb color depth normal label labels mask seg segmentation gt "
				    "input target source data meta metadata info annotation annotations audio video "
				    "text caption transcript mixture vocals ct mri t1 t1ce t2 flair left right ";
	AUTO_FREE char *word = string_format(" %.*s ", (int)length, stem);

	return !memchr(stem, ' ', length) && strcasestr(roles, word);
}

bool sample_takes(const char *path, double percent, unsigned seed)
{
	AUTO_FREE char *composed = path_compose(path);
	const char *whole = composed ? composed : path, *name = path_name(whole);
	size_t length = stem_length(name);

	if (name > whole && is_role(name, length)) {
		for (name--, length = 0; name > whole && name[-1] != '/'; name--)
			length++;
	}
	uint64_t hash = hash64_pair(seed, hash64(name, length));

	return (double)(hash >> 32) * 100 < percent * 0x1p32;
}
