# Small datasets, and what other programs make of the images that are baked from them. Load it after common.

# make_files DIR COUNT BYTES [SEED]: files of seeded noise, in ten directories.
make_files() {
	python3 - "$@" <<-'PYTHON'
		import pathlib, random, sys
		root, count, size = pathlib.Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
		noise = random.Random(sys.argv[4] if len(sys.argv) > 4 else "")
		for number in range(count):
		    path = root / f"class{number % 10}" / f"{number:05}.bin"
		    path.parent.mkdir(parents=True, exist_ok=True)
		    path.write_bytes(noise.randbytes(size))
	PYTHON
}

# put PATH [TEXT]: a file that holds the text, or else its own path.
put() {
	mkdir -p "$(dirname "$1")"
	printf '%s\n' "${2-$1}" >"$1"
}

# Versions of files are trusted only once they are two seconds old.
let_files_age() {
	sleep 2.1
}

# layout_manifest LAYOUT [TAG]: the first manifest behind a tag.
layout_manifest() {
	local index manifest
	index=$(jq -r --arg tag "${2:-latest}" \
		'.manifests[] | select(.annotations["org.opencontainers.image.ref.name"] == $tag) | .digest' "$1/index.json")
	manifest=$(jq -r '.manifests[0].digest' "$1/blobs/${index/://}")
	cat "$1/blobs/${manifest/://}"
}

# untar_layout LAYOUT DIR [TAG]: the layers, through GNU tar.
untar_layout() {
	local digest
	mkdir -p "$2"
	for digest in $(layout_manifest "$1" "${3:-latest}" | jq -r '.layers[].digest'); do
		tar -xf "$1/blobs/${digest/://}" -C "$2" || return
	done
}

# baked_paths BUILD_ARGUMENT...: what GNU tar finds in the image, but for directories, on one line.
baked_paths() {
	rm -rf baked.layout baked.tree
	databake build -q -o baked.layout "$@" >/dev/null || return
	untar_layout baked.layout baked.tree || return
	find baked.tree ! -type d -printf '%P\n' | sort | xargs
}

# bake BUILD_ARGUMENT...: must succeed. Read its result with `field NAME`, and its messages from $stderr.
bake() {
	run --separate-stderr databake build --json "$@"
	assert_success
}

field() {
	jq -r ".$1" <<<"${output-}"
}

# as_nobody COMMAND...: as a user who may not read everything. The test's directory is opened up for that.
as_nobody() {
	if ((EUID)); then
		"$@"
	else
		chmod 777 . && cp "$DATABAKE" .databake-for-nobody
		setpriv --reuid 65534 --regid 65534 --clear-groups env HOME=/nonexistent ./.databake-for-nobody "${@:2}"
	fi
}
