# databake's own image and packages, each made once for a whole run of the tests. Load it after common.

# made_once NAME: runs packaging/NAME unless another test has, and prints the path of what it wrote.
made_once() {
	local dir=${TEST_RUN_DIR:-$BATS_RUN_TMPDIR}/packages
	mkdir -p "$dir"
	(
		flock 9
		[[ -e $dir/$1 ]] || "$REPO/packaging/$1" "$DATABAKE" "$dir/$1" >&2
	) 9>"$dir/$1.lock" && echo "$dir/$1"
}

databake_version() {
	"$DATABAKE" --version | cut -d ' ' -f 2
}

# Prints oci:DIR:VERSION, the image of `make image` with its layer left uncompressed. Tests only read it.
databake_image() {
	local layout
	layout=$(COMPRESSION=0 made_once image) && echo "oci:$layout:$(databake_version)"
}

# push_databake_image REFERENCE [FLAG...]: prints the reference, pinned.
push_databake_image() {
	local image
	image=$(databake_image) && "$DATABAKE" push -q "$image" "$@"
}

# Prints the path of the tarball of `make dist`, lightly compressed.
databake_tarball() {
	local folder
	folder=$(COMPRESSION=1 made_once dist) && echo "$folder"/*.tar.gz
}

# make_main_job DIR: a small dataset, with the script that bakes, pushes and reads it back.
make_main_job() {
	mkdir -p "$1/data/cats"
	echo tabby >"$1/data/cats/1.txt"
	head -c 100000 /dev/urandom >"$1/data/noise"
	cat >"$1/main-job" <<-'SH'
		set -eu
		reference=$(databake build data -t "$1" --push -q)
		databake verify -q "$reference" >/dev/null
		databake pull -q "$reference" --extract back >/dev/null
		diff -r data back >&2
		echo "$reference"
	SH
}

# assert_main_job DIR REFERENCE: the last run was DIR/main-job, and gave what the program in the checkout gives.
assert_main_job() {
	local expected
	assert_success || return
	expected=$("$DATABAKE" build -q "$1/data" -o "$(scope_dir)/expected") || return
	assert_output "$2@${expected##*@}" && same_tree "$1/data" "$1/back"
}

# in_root ROOT USER COMMAND...: runs COMMAND in ROOT's /work, with nothing of this machine but /dev, /proc and network.
in_root() {
	mkdir -p "$1"/{dev,proc}
	# shellcheck disable=SC2016
	unshare --mount sh -ec 'mount --rbind /dev "$1/dev"; mount --rbind /proc "$1/proc"; root=$1 user=$2; shift 2
		exec env -i PATH=/usr/local/bin:/usr/bin:/bin HOME=/work "$(command -v chroot)" --userspec="$user:$user" \
			"$root" /bin/sh -c "cd /work && exec \"\$@\"" sh "$@"' sh "$@"
}

# Unpacks the image into the file's directory, and sets IMAGE_ROOT and IMAGE_CONFIG.
unpack_databake_image() {
	local image
	image=$(databake_image) || return
	export IMAGE_ROOT=$BATS_FILE_TMPDIR/image-root IMAGE_CONFIG=$BATS_FILE_TMPDIR/image-config.json
	mkdir "$IMAGE_ROOT"
	skopeo inspect --config "$image" >"$IMAGE_CONFIG"
	image=${image#oci:}
	tar -C "$IMAGE_ROOT" -xpf "${image%:*}/blobs/$(skopeo inspect --raw "oci:$image" | jq -r '.layers[0].digest' | tr : /)"
}

# in_image UID ENVIRONMENT COMMAND...: runc runs COMMAND in the image, on this machine's network, with the current
# directory as /work. ENVIRONMENT is a JSON array.
in_image() {
	local bundle
	bundle=$(mktemp -d "$(scope_dir)/bundle.XXXXXX")
	runc spec --bundle "$bundle"
	printf '\036%s' "${@:3}" | jq -Rs --argjson uid "$1" --argjson env "$2" --arg root "$IMAGE_ROOT" --arg work "$PWD" \
		--slurpfile image "$IMAGE_CONFIG" --slurpfile spec "$bundle/config.json" '
		(split("\u001e")[1:]) as $args | $spec[0] | .root = {path: $root, readonly: false}
		| .process += {terminal: false, args: $args, cwd: "/work", env: ($image[0].config.Env + $env),
			user: {uid: $uid, gid: $uid}}
		| .linux.namespaces |= map(select(.type != "network"))
		| .mounts += [{destination: "/work", source: $work, options: ["bind"]}]' >"$bundle/spec.json"
	mv "$bundle/spec.json" "$bundle/config.json"
	runc --root "$bundle/state" run --bundle "$bundle" "databake-test-${bundle##*.}"
}

# with_private_dns DIR COMMAND...: on a network of its own, where only DNS at 127.0.0.1 knows that data.test serves
# DIR. COMMAND may be in_root.
with_private_dns() {
	export -f in_root
	unshare --net python3 "$REPO/tests/tools/named_host.py" "$1" bash -c '"$@"' bash "${@:2}"
}
