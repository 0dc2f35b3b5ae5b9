# A file of 8 GiB + 1, through the readers that need no copy on disk. tests/large/ gives it to every reader.

load ../lib/common
load ../lib/readers

setup() {
	common_setup
	need skopeo jq bsdtar fsck.erofs
	need_filesystem erofs
	work_in_memory
}

@test "a file of 8 GiB + 1, and one after it in the same layer, read back" {
	python3 "$REPO/tests/tools/large_tree.py" huge tree
	bake_one_layer
	streaming_readers_give tree
}
