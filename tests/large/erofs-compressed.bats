# Packed EROFS on real input, past 4 GiB, and with a million files in one directory.

load ../lib/common
load ../lib/forge
load ../lib/registry
load ../lib/node
load ../lib/readers

IDX_FILES=/usr/share/datasets/fashion-mnist

setup() {
	common_setup
	work_in_memory
}

# pack DIR CODEC: writes data.erofs, and makes it the only layer.
pack() {
	databake build -q "$1" --file data.erofs --compress "$2"
	# shellcheck disable=SC2034 # the readers use it
	LAYERS=("$PWD/data.erofs")
}

@test "files and layers of every codec give back Fashion-MNIST" {
	need docker-registry skopeo
	[[ -d $IDX_FILES ]] || unavailable "needs dataset-fashion-mnist"
	python3 "$REPO/examples/fashion-mnist/write_images.py" tree
	start_registry
	for codec in none lz4 zstd; do
		pack tree "$codec"
		fsck_gives tree
		kernel_gives tree
	done
	for codec in lz4 zstd; do
		push_and_use tree "$codec" --compress "$codec" --no-tar
		fsck_gives tree
		kernel_gives tree
	done
}

@test "every codec gives back a file of over 4 GiB" {
	need fsck.erofs
	mkdir tree
	truncate -s $(((4 << 30) - 100000)) tree/huge
	{ seq 50000 && head -c 99999 /dev/urandom; } >>tree/huge
	seq 100000 >tree/later
	for codec in none lz4 zstd; do
		pack tree "$codec"
		fsck.erofs --extract data.erofs
		kernel_gives tree
		[[ $codec != none ]] || continue
		image_of "$codec" data.erofs
		databake cat "oci:img:$codec" huge | cmp - tree/huge
	done
}

@test "the kernel gives back a million packed files in one directory" {
	python3 "$REPO/tests/tools/large_tree.py" million tree
	pack tree zstd
	kernel_gives tree
}
