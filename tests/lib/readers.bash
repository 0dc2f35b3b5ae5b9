# Reads images with programs that we did not write. Load it after common, registry and node.
#
# Each check is `READER_gives DIR`: it reads the image that `push_and_use` made, and compares the result with DIR.

# shellcheck source=tests/lib/kernel.bash
source "$REPO/tests/lib/kernel.bash"

# Moves to an empty directory in /dev/shm, if that has room for a million files. These tests make and delete
# files by the hundred thousand, which some disk filesystems do ten times slower.
work_in_memory() {
	local folder kibibytes inodes
	read -r kibibytes inodes < <(df -k --output=avail,iavail /dev/shm | tail -n 1)
	((kibibytes > 10 << 20 && inodes > 1500000)) || return 0
	folder=$(mktemp -d -p /dev/shm)
	ln -s "$folder" "$(scope_dir)/memory"
	cd "$folder" || return
}

# bats would keep every test's files until the whole file has run.
teardown() {
	stop_servers
	[[ ! -L $(scope_dir)/memory ]] || rm -rf "$(readlink "$(scope_dir)/memory")"
	rm -rf "$(scope_dir)"/{work,registry}
}

teardown_file() {
	teardown
}

# push_and_use DIR NAME [OPTION...]: pushes DIR as $REGISTRY/NAME:v1.
push_and_use() {
	databake build -q "$1" -t "$REGISTRY/$2:v1" --push "${@:3}"
	use_image "$2"
}

# bake_large_tree SHAPE: a whole setup_file. Exports TREE.
bake_large_tree() {
	have docker-registry skopeo || return 0
	common_setup
	work_in_memory
	start_registry
	export TREE=$PWD/tree
	python3 "$REPO/tests/tools/large_tree.py" "$1" "$TREE"
	push_and_use "$TREE" "$1"
}

# use_image NAME: sets IMAGE, and LAYERS to the registry's own files.
use_image() {
	local digests digest
	IMAGE=$REGISTRY/$1:v1
	digests=$(skopeo inspect --no-tags --tls-verify=false --format '{{range .Layers}}{{println .}}{{end}}' "docker://$IMAGE")
	LAYERS=()
	for digest in $digests; do
		LAYERS+=("$(registry_blob "$digest")")
	done
	((${#LAYERS[@]}))
}

# extraction_gives DIR COMMAND...: COMMAND LAYER, run in one directory for each layer in turn, says nothing and leaves DIR.
extraction_gives() {
	local layer said
	mkdir extracted
	for layer in "${LAYERS[@]}"; do
		said=$(cd extracted && "${@:2}" "$layer" 2>&1) || fail "$2 failed on $layer: $said"
		assert_equal "$said" ""
	done
	same_tree "$1" extracted
	rm -rf extracted
}

gnu_tar_gives() {
	extraction_gives "$1" tar -xf
}

bsdtar_gives() {
	need bsdtar
	extraction_gives "$1" bsdtar -xf
}

busybox_gives() {
	need busybox
	extraction_gives "$1" busybox tar -xf
}

python_gives() {
	extraction_gives "$1" /usr/bin/python3 -W ignore -c 'import sys, tarfile; tarfile.open(sys.argv[1], "r:").extractall()'
}

fsck_gives() {
	need fsck.erofs
	extraction_gives "$1" fsck.erofs --extract=. --overwrite
}

# stack_gives DIR LOWER...: the overlay of the LOWER directories and EROFS files equals DIR.
stack_gives() {
	unshare --mount "$REPO/tests/tools/compare_stack.sh" "$@"
}

kernel_gives() {
	need_filesystem erofs
	stack_gives "$1" "${LAYERS[@]}"
}

# skopeo unpacks through containers/storage, as CRI-O and Podman do.
skopeo_gives() {
	need_root
	unshare --mount skopeo copy -q --src-tls-verify=false "docker://$IMAGE" \
		"containers-storage:[overlay@$PWD/storage+$PWD/storage/run]localhost/dataset"
	stack_gives "$1" "$PWD"/storage/overlay/*/diff
	rm -rf storage
}

containerd_gives() {
	need_node
	on_empty_node overlayfs unpacks_to "$IMAGE" "$1"
	rm -rf node
}

# Bakes ./tree as one layer. A layout in memory spares the disk these gigabytes.
bake_one_layer() {
	databake build -q tree -o layout --layer-size 9GiB
	mapfile -t LAYERS < <(skopeo inspect oci:layout:latest | jq -r '.Layers[] | "layout/blobs/sha256/" + .[7:]')
	LAYERS=("${LAYERS[@]/#/$PWD/}")
}

# The files' bytes in name order, as both tars stream them, and an EROFS image that checks out and mounts.
streaming_readers_give() {
	local tar
	assert_equal "${#LAYERS[@]}" 1
	(cd "$1" && printf '%s\n' *) >names
	expected=$(cd "$1" && xargs cat <../names | cksum)
	for tar in tar bsdtar; do
		"$tar" -tf "${LAYERS[0]}" | sed 's|^\./||; /^$/d' | cmp - names
		assert_equal "$("$tar" -xOf "${LAYERS[0]}" | cksum)" "$expected"
	done
	fsck.erofs "${LAYERS[0]}"
	kernel_gives "$1"
}
