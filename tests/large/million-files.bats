# A million files in one directory, cut into layers as by default and unpacked by every reader.

load ../lib/common
load ../lib/registry
load ../lib/node
load ../lib/readers

setup_file() {
	bake_large_tree million
}

setup() {
	common_setup
	need docker-registry skopeo
	work_in_memory
	use_image million
}

@test "fsck.erofs gives back a million files in one directory" {
	fsck_gives "$TREE"
}

@test "skopeo gives back a million files in one directory" {
	skopeo_gives "$TREE"
}

@test "containerd gives back a million files in one directory" {
	containerd_gives "$TREE"
}

@test "GNU tar gives back a million files in one directory" {
	gnu_tar_gives "$TREE"
}

@test "bsdtar gives back a million files in one directory" {
	bsdtar_gives "$TREE"
}

@test "the kernel's EROFS mount gives back a million files in one directory" {
	kernel_gives "$TREE"
}

@test "a lazy mount gives back a million files in one directory, in bounded memory" {
	need_root
	# shellcheck disable=SC2016 # the inner shell expands them
	unshare --mount --pid --fork --mount-proc bash -ec '
		pid=$(databake mount --lazy --json "$1" mnt | jq .pid)
		python3 "$REPO/tests/tools/same_tree.py" "$TREE" mnt
		(($(grep VmHWM "/proc/$pid/status" | tr -dc 0-9) < 256 << 10))' - "$IMAGE"
}
