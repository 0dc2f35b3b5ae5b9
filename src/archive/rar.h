/* These check what libarchive leaves unchecked in a RAR archive. They run after it has read the archive. */
#pragma once

#include "volume.h"

/* libarchive takes the end of the file for that of the archive. */
bool rar5_check_end(struct volume *volume, struct error *err);
/* For version 4: the same for each volume, and the CRCs of the members that are not compressed. */
bool rar_check_blocks(struct volume *volume, struct error *err);
