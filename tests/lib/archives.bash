# Bakes archives into a layout, and reads the layers back with GNU tar. Load it after common.

# shellcheck source=tests/lib/damage.bash
source "$REPO/tests/lib/damage.bash"

# Makes the directory `data`, with a little of everything that all the formats can hold.
make_data() {
	mkdir -p data/train/cat data/empty
	seq 30000 >data/train/cat/long.txt
	head -c 300000 /dev/urandom >data/train/noise.bin
	echo hello >"data/café 猫.txt"
	: >data/nothing
	printf '#!/bin/sh\n' >data/run.sh
	chmod +x data/run.sh
	ln -s train/cat/long.txt data/link
}

# make_archive FILE MEMBER...: see tests/tools/make_archive.py.
make_archive() {
	python3 "$REPO/tests/tools/make_archive.py" "$@"
}

layers_of_layout() {
	local blobs=layout/blobs/sha256 manifest
	manifest=$(jq -r '.manifests[0].digest[7:]' "$blobs/$1")
	jq -r --arg blobs "$blobs" '.layers[] | $blobs + "/" + .digest[7:]' "$blobs/$manifest"
}

# unpack SOURCE... [OPTION...]: leaves the image's files in `out`. Sets DIGEST, LAYER_COUNT, and SAID to its stderr.
unpack() {
	local reference layer
	rm -rf layout out
	reference=$(databake build "$@" -o layout 2>said) || fail "build $* failed: $(<said)"
	DIGEST=${reference##*@sha256:}
	# shellcheck disable=SC2034 # for the caller
	SAID=$(<said)
	LAYER_COUNT=0
	mkdir out
	for layer in $(layers_of_layout "$DIGEST"); do
		tar --warning=no-timestamp -C out -xf "$layer"
		LAYER_COUNT=$((LAYER_COUNT + 1))
	done
}

# unpacks_to_data SOURCE... [OPTION...]: the image holds the directory `data` and nothing else.
unpacks_to_data() {
	unpack "$@"
	assert_equal "$(ls -A out)" data
	same_tree data out/data
}

# assert_files PATH=CONTENT...: all the files in `out`, in bytewise order.
assert_files() {
	local file found=()
	while IFS= read -rd '' file; do
		found+=("$file=$(<"out/$file")")
	done < <(find out -type f -printf '%P\0' | LC_ALL=C sort -z)
	assert_equal "${found[*]}" "$*"
}

# refused TEXT SOURCE... [OPTION...]: the build fails, says TEXT, and tags nothing.
refused() {
	rm -rf layout
	run databake build "${@:2}" -o layout
	assert_error 1 "$1"
	refute grep -qs digest layout/index.json
}
