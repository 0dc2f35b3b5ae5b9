#!/usr/bin/env bats
# A dataset as one filesystem file: build --file, pull --file, and the programs that mount it on a cluster.

load ../lib/common
load ../lib/archives
load ../lib/build
load ../lib/formats
load ../lib/registry
load ../lib/proxy

setup_file() {
	common_setup
	export DATA=$PWD/data IMAGE=oci:$PWD/out:v1
	make_mixed "$DATA"
	databake build -q "$DATA" -o out -t v1 --layer-size 500K
	if have docker-registry; then start_registry; fi
}

setup() {
	common_setup
	need fsck.erofs unsquashfs
}

# make_container DIR: a root with busybox, which Apptainer runs as a sandbox.
make_container() {
	mkdir -p "$1"/{bin,data,etc,tmp}
	cp "$(command -v busybox)" "$1/bin"
	for applet in sh cp; do
		ln -s busybox "$1/bin/$applet"
	done
}

@test "the kernel mounts what build --file and pull --file write, with every codec" {
	need_root
	for file in zstd.sqfs gzip.sqfs lz4.sqfs none.sqfs none.erofs lz4.erofs zstd.erofs; do
		echo "$file"
		bake "$DATA" --file "built-$file" --compress "${file%.*}"
		assert_equal "$(field file_bytes) $(field fetched_bytes)" "$(stat -c %s "built-$file") $(field bytes)"
		mounts_as "$DATA" mount -o loop,ro "built-$file"
		databake pull "$IMAGE" --file "$file" --compress "${file%.*}"
		mounts_as "$DATA" mount -o loop,ro "$file"
	done
	assert_contains "$(unsquashfs -stat lz4.sqfs)" "Compression lz4"
	assert test "$(stat -c %s zstd.erofs)" -lt "$(stat -c %s none.erofs)"
}

@test "squashfuse mounts both, which are zstd unless told otherwise" {
	need_root
	need squashfuse
	bake "$DATA" --file built.sqfs
	run --separate-stderr databake pull --json "$IMAGE" --file pulled.sqfs
	assert_equal "$(field file) $(field file_bytes) $(field files)" "pulled.sqfs $(stat -c %s pulled.sqfs) 53"
	for file in built.sqfs pulled.sqfs; do
		assert_contains "$(unsquashfs -stat "$file")" "Compression zstd"
		mounts_as "$DATA" squashfuse "$file"
	done
}

@test "Apptainer binds the file, and the Slurm example pulls it only once" {
	need_root
	need apptainer busybox
	make_container container
	mkdir seen
	bake "$DATA" --file built.sqfs
	apptainer exec --userns --bind built.sqfs:/data:image-src=/ --bind seen:/seen container cp -a /data /seen/built
	same_tree "$DATA" seen/built
	export APPTAINER_USERNS=1 APPTAINER_BIND=seen:/seen
	"$REPO/examples/slurm/train.sbatch" "$IMAGE" pulled.sqfs container cp -a /data /seen/first
	same_tree "$DATA" seen/first
	pinned=$("$REPO/examples/slurm/train.sbatch" "$IMAGE" pulled.sqfs)
	"$REPO/examples/slurm/train.sbatch" "oci:gone@${pinned##*@}" pulled.sqfs container cp -a /data /seen/second
	same_tree "$DATA" seen/second
}

@test "the Slurm example trains on what the tag names now, not on an older file of the same name" {
	need_root
	need apptainer busybox
	make_container container
	mkdir versions seen
	for version in old new; do
		echo "$version" >versions/labels
		databake build -q versions -o img >/dev/null
		env APPTAINER_USERNS=1 APPTAINER_BIND=seen:/seen \
			"$REPO/examples/slurm/train.sbatch" oci:img shared.sqfs container cp /data/labels /seen
		assert_equal "$(<seen/labels)" "$version"
	done
}

@test "pull --file takes either tag of every kind of image, and files larger than a piece" {
	cp -a "$DATA" data
	seq 2500000 >data/long
	for format in erofs:none "${MAIN_FORMATS[@]}"; do
		rm -rf out
		bake_as "$format" data -o out -t v1 --layer-size 1M
		for tag in $(layout_tags out); do
			databake pull "oci:out:$tag" --file data.sqfs --compress lz4
			file_holds data.sqfs data
		done
	done
}

@test "pull --file of an ordinary image applies whiteouts, keeps hard links, and stores nothing that was deleted" {
	need crane docker-registry
	make_archive lower.tgz gone=SECRET1 dir/old=SECRET2 replaced=SECRET3 tree/leaf=SECRET4 name=linked 'link=>name' \
		twice=first twice=second 'pointer->link'
	make_archive upper.tgz .wh.gone= .wh.name= dir/.wh..wh..opq= dir/new=new replaced=upper tree=file
	crane append --oci-empty-base -f lower.tgz -f upper.tgz -t "$REGISTRY/ordinary:v1"
	make_archive expected.tar dir/new=new replaced=upper tree=file link=linked twice=second 'pointer->link'
	mkdir expected
	tar -C expected -xf expected.tar
	for file in data.sqfs data.erofs; do
		databake pull "$REGISTRY/ordinary:v1" --file "$file" --compress none
		file_holds "$file" expected
		assert grep -qa linked "$file"
		refute grep -qa SECRET "$file"
	done
}

@test "build --file settles an archive's hard links and conflicts, alone or beside a layout" {
	make_archive data.tgz first=one changed=old same=kept 'a*200000' 'b*200000' 'link=>first' 'big=>a' same=kept changed=new
	mkdir expected
	tar -C expected -xf data.tgz
	for file in data.sqfs data.erofs; do
		rm -rf out
		bake data.tgz --file "$file" --layer-size 150K --on-conflict last
		file_holds "$file" expected
		bake data.tgz --file "beside-$file" -o out --layer-size 150K --on-conflict last
		file_holds "beside-$file" expected
		extracts_to oci:out expected
	done
	make_archive other.tgz 'pad*200000' first=two
	run databake build data.tgz other.tgz --unpack --file refused.sqfs --layer-size 150K
	assert_error 1 first --on-conflict
	refute test -e refused.sqfs
}

@test "a damaged image leaves the earlier file as it was" {
	cp -r "$DATA/../out" out
	layer=$(layer_files out v1 | tail -n 1)
	printf damage | dd of="$layer" bs=1 seek=9000 conv=notrunc status=none
	mkdir shared
	put shared/data.sqfs earlier
	run databake pull oci:out:v1 --file shared/data.sqfs
	assert_error 1 "$(basename "$layer" | cut -c 1-12)"
	assert_equal "$(ls -A shared) $(<shared/data.sqfs)" "data.sqfs earlier"
}

@test "a full disk is named, and leaves nothing" {
	need_root
	for file in small/data.sqfs small/data.erofs; do
		run on_small_disk databake build "$DATA" --file "$file"
		assert_error 0 "$file" "No space left on device" "status 1 left []"
		run on_small_disk databake pull "$IMAGE" --file "$file"
		assert_error 0 "$file" "No space left on device" "status 1 left []"
	done
}

@test "Ctrl-C leaves nothing" {
	need docker-registry
	databake push "$IMAGE" "$REGISTRY/held:v1"
	mkdir shared
	start_proxy "$REGISTRY" --rule 'method=GET path=blobs from=14 do=hold'
	interrupt_when_held databake pull "$PROXY/held:v1" --file shared/data.sqfs
	assert_status 130
	start_proxy "$REGISTRY" --rule 'method=GET path=blobs from=25 do=hold'
	interrupt_when_held databake build "image:$PROXY/held:v1" --file shared/data.erofs
	assert_status 130
	assert_equal "$(ls -A shared)" ""
}

@test "pull refuses a name, codec or place that cannot work" {
	run databake pull "$IMAGE" --file data.img
	assert_error 2 ".sqfs or .erofs"
	run databake pull "$IMAGE" --file data.erofs --compress gzip
	assert_error 2 "cannot be compressed with gzip"
	run databake pull "$IMAGE" --extract files --compress zstd
	assert_error 2 "only with --file"
	run databake pull "$IMAGE" --extract files --file data.sqfs
	assert_error 2 "either"
	run databake pull "$IMAGE" --file absent/data.sqfs
	assert_error 1 absent
	mkdir folder.sqfs
	run databake pull "$IMAGE" --file folder.sqfs
	assert_error 1 "is not a file"
	assert_equal "$(ls -A)" folder.sqfs
}
