# A million files in one layer, through the readers that need no copy on disk.

load ../lib/common
load ../lib/readers

setup() {
	common_setup
	need skopeo jq bsdtar fsck.erofs
	need_filesystem erofs
	work_in_memory
}

@test "a million files in one directory of one layer read back" {
	python3 "$REPO/tests/tools/large_tree.py" million tree
	bake_one_layer
	streaming_readers_give tree
}
