#!/usr/bin/env bash
# compare_stack.sh DIR LOWER...: mounts an overlay of directories and EROFS files, lowest first, and compares it with DIR.
# Run it under `unshare --mount`, so that the mounts end with it.
set -euo pipefail

expected=$(realpath "$1")
tools=$(realpath "${BASH_SOURCE[0]%/*}")
mount --mkdir -t tmpfs tmpfs stack
cd stack

# Short relative names, because a mount's options must fit one page.
count=0
lower=
for layer in "${@:2}"; do
	count=$((count + 1))
	if [[ -d $layer ]]; then
		mount --mkdir --bind "$layer" "$count"
	else
		mount --mkdir -t erofs -o ro,loop "$layer" "$count"
	fi
	lower=$count${lower:+:$lower}
done

# overlayfs refuses a lone layer.
merged=1
if ((count > 1)); then
	merged=merged
	mount --mkdir -t overlay -o "ro,lowerdir=$lower" overlay merged
fi
python3 "$tools/same_tree.py" "$expected" "$merged"
