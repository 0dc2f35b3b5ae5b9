# The main job on real input: Fashion-MNIST as 70,000 PNG files, from a directory to a pod.

load ../lib/common
load ../lib/registry
load ../lib/node
load ../lib/readers

IDX_FILES=/usr/share/datasets/fashion-mnist

setup_file() {
	have docker-registry skopeo "$IDX_FILES" || return 0
	common_setup
	work_in_memory
	export DATA=$PWD/fashion-mnist
	start_registry
	python3 "$REPO/examples/fashion-mnist/write_images.py" "$DATA"
	PINNED=$(databake build "$DATA" -t "$REGISTRY/fashion:v1" --push)
	POD_OUTPUT=$(expected_pod_output "$DATA")
	export PINNED POD_OUTPUT
}

setup() {
	common_setup
	need docker-registry skopeo "$IDX_FILES"
	work_in_memory
	use_image fashion
}

# pod_reads_everything SNAPSHOTTER REFERENCE
pod_reads_everything() {
	need_node
	need kubelet crane busybox
	push_busybox
	example_pod "$2" >pod.yaml
	run --separate-stderr on_empty_node "$1" run_pod pod.yaml
	assert_success
	assert_output "$POD_OUTPUT"
	assert_contains "$output" "read 70000 files"
}

@test "build prints the tag pinned to the digest that the registry serves" {
	digest=$(skopeo inspect --raw --tls-verify=false "docker://$IMAGE" | sha256sum)
	assert_equal "$PINNED" "$IMAGE@sha256:${digest%% *}"
}

@test "a non-root pod reads every file of TAG on the overlayfs snapshotter" {
	pod_reads_everything overlayfs "$PINNED"
}

@test "a non-root pod reads every file of TAG-erofs, whose blobs the EROFS snapshotter mounts as they are" {
	need_filesystem erofs
	read -ra options <<<"$(erofs_media_type_flag)"
	push_and_use "$DATA" native "${options[@]}"
	pod_reads_everything erofs "$IMAGE-erofs"
	mounted=$(sha256sum node/containerd/io.containerd.snapshotter.v1.erofs/snapshots/*/layer.erofs)
	for layer in "${LAYERS[@]}"; do
		assert_contains "$mounted" "$(sha256sum <"$layer" | cut -d ' ' -f 1)"
	done
}

@test "the kernel's EROFS mount gives back Fashion-MNIST" {
	kernel_gives "$DATA"
}

@test "fsck.erofs gives back Fashion-MNIST" {
	fsck_gives "$DATA"
}

@test "GNU tar gives back Fashion-MNIST" {
	gnu_tar_gives "$DATA"
}

@test "bsdtar gives back Fashion-MNIST" {
	bsdtar_gives "$DATA"
}

@test "skopeo gives back Fashion-MNIST" {
	skopeo_gives "$DATA"
}

@test "containerd gives back Fashion-MNIST" {
	containerd_gives "$DATA"
}

@test "torchvision finds the same pixels and classes in the PNG files as in the original" {
	need_python_module torchvision
	/usr/bin/python3 - "$DATA/test" "$IDX_FILES" <<-'PYTHON'
		import gzip, os, sys, torchvision
		pixels = gzip.open(sys.argv[2] + "/t10k-images-idx3-ubyte.gz").read()[16:]
		labels = gzip.open(sys.argv[2] + "/t10k-labels-idx1-ubyte.gz").read()[8:]
		folder = torchvision.datasets.ImageFolder(sys.argv[1])
		numbers = [int(os.path.basename(path)[:5]) for path, _ in folder.samples]
		assert len(numbers) == 10000 and len(set(zip(folder.targets, (labels[n] for n in numbers)))) == 10
		for index in range(0, 10000, 50):
		    assert folder[index][0].convert("L").tobytes() == pixels[numbers[index] * 784 :][:784]
	PYTHON
}

@test "the demo reads back all 70,000 files and leaves nothing behind" {
	mkdir tmp
	TMPDIR=$PWD/tmp run "$REPO/examples/fashion-mnist/demo.sh" 3>&-
	assert_success
	assert_contains "$output" "All 70000 files came back unchanged."
	assert_equal "$(ls -A tmp)" ""
}
