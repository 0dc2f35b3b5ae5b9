# Data and checks for the compressed formats. Load it after common and build.

# Each is FORMAT:CODEC, followed by the media types of TAG's and of the sibling's layers, less their prefix.
# shellcheck disable=SC2034 # for the tests
declare -gA LAYER_TYPES=(
	[erofs:lz4]="tar+zstd erofs.layer.v1"
	[erofs:zstd]="tar+zstd erofs.layer.v1"
	[squashfs:zstd]="tar+zstd squashfs"
	[squashfs:gzip]="tar+zstd squashfs"
	[squashfs:lz4]="tar+zstd squashfs"
	[squashfs:none]="tar squashfs"
	[tar:none]="tar"
	[tar:zstd]="tar+zstd"
	[tar:gzip]="tar+gzip"
)
# shellcheck disable=SC2034 # one for each writer
MAIN_FORMATS=(erofs:zstd squashfs:zstd tar:gzip)

# bake_as FORMAT:CODEC BUILD_ARGUMENT...: as bake. A test that fails shows which format it had reached.
bake_as() {
	echo "format $1"
	bake --format "${1%:*}" --compress "${1#*:}" "${@:2}"
}

# make_mixed DIR: text, noise, and one file with both, beside links and empty things. About 2 MB.
make_mixed() {
	local i
	make_files "$1/noise" 10 50000
	mkdir -p "$1/text" "$1/empty"
	for i in {1..40}; do
		seq "$i" $((i * 150)) >"$1/text/$i.txt"
	done
	cat "$1"/text/3* "$1"/noise/class[12]/* "$1"/text/2* >"$1/both"
	: >"$1/nothing"
	put "$1/café 猫.sh"
	chmod +x "$1/café 猫.sh"
	ln -s text/7.txt "$1/link"
}

# layer_files LAYOUT TAG
layer_files() {
	layout_manifest "$1" "$2" | jq -r --arg blobs "$PWD/$1/blobs/sha256/" '$blobs + .layers[].digest[7:]'
}

layout_tags() {
	jq -r '.manifests[].annotations["org.opencontainers.image.ref.name"] // empty' "$1/index.json" |
		grep -v ^sha256- | sort | xargs
}

# extracts_to IMAGE DIR
extracts_to() {
	rm -rf extracted
	databake pull -q "$1" --extract extracted >/dev/null
	same_tree "$2" extracted
}

# unpack_file FILE DIR: by the filesystem's own tool.
unpack_file() {
	if [[ $1 == *.erofs ]]; then
		fsck.erofs --extract="$2" "$1"
	else
		unsquashfs -quiet -no-progress -dest "$2" "$1"
	fi
}

# file_holds FILE DIR
file_holds() {
	rm -rf unpacked
	unpack_file "$1" unpacked
	same_tree "$2" unpacked
}

# mounts_as DIR COMMAND...: COMMAND, given a mount point, shows DIR there. The mount and any daemon end with the check.
mounts_as() {
	mkdir -p mounted
	# shellcheck disable=SC2016 # the inner shell expands them
	unshare --mount --pid --fork bash -c '"${@:3}" mounted && python3 "$1" "$2" mounted' - \
		"$REPO/tests/tools/same_tree.py" "$@"
}

# on_small_disk COMMAND...: with 300 KB of room in the directory `small`. Prints its status, and what is left there.
on_small_disk() {
	mkdir -p small
	# shellcheck disable=SC2016 # the inner shell expands them
	unshare --mount bash -c 'mount -t tmpfs -o size=300k none small && { "$@"; echo "status $? left [$(ls -A small)]"; }' - "$@"
}

# interrupt_when_held COMMAND...: sends Ctrl-C once the proxy holds a request, and sets `status`.
interrupt_when_held() {
	local pid
	# A background job would otherwise ignore SIGINT.
	env --default-signal=INT "$@" 3>&- &
	pid=$!
	wait_until 60 test -e "$PROXY_LOG.held"
	kill -INT "$pid"
	status=0
	# shellcheck disable=SC2034 # for assert_status
	wait "$pid" || status=$?
}
