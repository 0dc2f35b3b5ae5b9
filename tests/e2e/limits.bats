#!/usr/bin/env bats
# Goes past the limits of docs/limits.md that no test of their own topic does, under a cap on memory and time.

load ../lib/common
load ../lib/web
load ../lib/build
load ../lib/forge
load ../lib/git

setup() {
	common_setup
	need jq
	export DATABAKE_RETRY_SECONDS=1
	put data/a
}

# refused STATUS WORDS BUILD_ARGUMENT...: the build says the words, and tags nothing.
refused() {
	run capped build -o out "${@:3}"
	assert_error "$1" "$2" && refute grep -qs sha256 out/index.json
}

repeat() {
	printf "%$1s" "" | sed "s|.|$2|g"
}

@test "a file, and the number of layers and sources" {
	truncate -s $((2000 * 1024 ** 3 + 1)) huge
	refused 1 "the image format takes at most 2.1 TB in one layer" huge --no-unpack
	mkdir many
	seq -f many/%g 5001 | xargs truncate -s 11G
	refused 1 "at least 5001 layers, and a manifest takes 5000" many
	mapfile -t sources < <(yes data | head -n 60001)
	refused 2 "at most 60000 sources" "${sources[@]}"
}

@test "a name, a path and a symlink's target" {
	forge tar name.tar "file:$(repeat 256 a)=1"
	refused 1 "a name is longer than 255 bytes" name.tar
	forge tar path.tar "file:$(repeat 2047 a/)ab=1"
	refused 1 "the path is longer than 4095 bytes" path.tar
	forge tar link.tar "symlink:link=$(repeat 4096 a)"
	refused 1 "target is empty, or longer than 4095 bytes" link.tar
}

@test "the values of flags" {
	refused 2 "from 1 to 256" data --jobs 257
	refused 2 "from 0 to 8" data --extract=9
	refused 2 "from 0 to 2048" data --strip-components 2049
	refused 2 "between 4.1 kB and 2.1 TB" data --layer-size 4095
	refused 2 "between 4.1 kB and 2.1 TB" data --max-layer-size 2001GiB
	refused 2 "1 to 4096 shards" data --shard 0/4097 --build-id job
	refused 2 "at most 200 bytes" data --shard 0/1 --build-id "$(repeat 201 a)"
	refused 2 'leaves no space for "-erofs" within 128' data -t "$(repeat 123 a)"
}

@test "a link list and a path map" {
	truncate -s $((1024 ** 3 + 1)) table
	refused 1 "table is larger than the limit of 1.1 GB" urls:table
	refused 2 "table is larger than the limit of 1.1 GB" data --path-map table
	start_standin oversized
	printf '%s\n' name,url "a,$STANDIN/v2/" "b,$STANDIN/v2/,$(repeat 254 b,)b" >wide.csv
	refused 2 "line 3: more than 256 columns" urls:wide.csv
	for separator in ',' ';' $'\t'; do
		printf '%s\n' "name,url$(repeat 255 ,b)" "a,$STANDIN/v2/" | tr , "$separator" >wide.csv
		refused 2 "line 1: more than 256 columns" urls:wide.csv
	done
}

@test "files of settings and logins" {
	start_standin oversized
	truncate -s 17M large
	AWS_CONFIG_FILE=large refused 1 "larger than the limit of 16.8 MB" s3://data --endpoint "$STANDIN"
	AWS_SHARED_CREDENTIALS_FILE=large refused 1 "larger than the limit of 16.8 MB" s3://data --endpoint "$STANDIN"
	HF_ENDPOINT=$STANDIN HF_TOKEN_PATH=large refused 1 "larger than the limit of 1.0 MB" hf://datasets/a/b
	refused 1 "larger than the limit of 16.8 MB" "${STANDIN/http/https}/a" --ca-file large
	REGISTRY_AUTH_FILE=large refused 1 "larger than the limit of 4.2 MB" data -t "${STANDIN#*//}/data" --push
	truncate -s 33M data/.databakeignore
	refused 1 ".databakeignore: it is larger than the limit of 33.6 MB" data
}

@test "the settings of a Git repository" {
	need git
	truncate -s 17M data/.lfsconfig
	commit_all data
	refused 1 "larger than 16.8 MB" "git+file://$PWD/data"
}

@test "a file of a repository that is larger than memory" {
	need git
	put data/huge other
	commit_all data
	object=$(git -C data rev-parse HEAD:huge)
	# Only its header says so.
	rm -f "data/.git/objects/${object:0:2}/${object:2}"
	python3 -c 'import sys, zlib; sys.stdout.buffer.write(zlib.compress(b"blob 2000000000000\0" + bytes(999)))' \
		>"data/.git/objects/${object:0:2}/${object:2}"
	# Not capped: 2 GB of addresses are set aside for the layer's check table.
	run databake build -o out "git+file://$PWD/data"
	assert_error 1 "read huge in" "a file outside LFS is read whole, and its 2.0 TB are more than"
	databake build -q -o rest "git+file://$PWD/data" --exclude huge
}

@test "a chain of symlinks in a repository" {
	need git
	ln -s a data/link1
	for link in {2..40}; do
		ln -s "link$((link - 1))" "data/link$link"
	done
	commit_all data
	databake build -q -o within "git+file://$PWD/data" --follow-symlinks
	ln -s link40 data/link41
	commit_all data
	refused 1 "more than 40 follow one another" "git+file://$PWD/data" --follow-symlinks
}

@test "an LFS server's answer that never ends" {
	need git
	start_standin oversized
	git config -f data/.lfsconfig lfs.url "$STANDIN/lfs"
	printf '%s\n' "version https://git-lfs.github.com/spec/v1" "oid sha256:$(repeat 64 0)" "size 1" >data/b
	commit_all data
	refused 1 "8.4 MB" "git+file://$PWD/data"
}

@test "a kubectl that never ends" {
	mkdir bin
	printf '%s\n' '#!/bin/sh' 'exec yes' >bin/kubectl
	chmod +x bin/kubectl
	PATH=$PWD/bin:$PATH run capped k8s check
	assert_error 1 "kubectl wrote more than 67.1 MB"
}

@test "the header and the window of an archive" {
	need zstd
	python3 - <<-'PYTHON'
		import lzma, tarfile, zlib
		with tarfile.open("header.tgz", "w:gz", compresslevel=1) as archive:
		    member = tarfile.TarInfo("a")
		    member.pax_headers = {"comment": "a" * (33 << 20)}
		    archive.addfile(member)
		with tarfile.open("attribute.tar", "w") as archive:
		    member.pax_headers = {"comment": "a" * 1_010_000}
		    archive.addfile(member)
		# A block whose header asks for a dictionary of 3 GiB.
		stream = bytearray(lzma.compress(b"a"))
		stream[16] = 39
		stream[20:24] = zlib.crc32(stream[12:20]).to_bytes(4, "little")
		open("window.tar.xz", "wb").write(stream)
	PYTHON
	refused 1 "a member has a header of more than" header.tgz
	refused 1 "a member has a header of more than" attribute.tar
	refused 1 "xz data asks for more than the limit of 2.1 GB" window.tar.xz
	# A frame that asks for a window of 2 GiB and an eighth.
	tar -c data | zstd -q >window.tar.zst
	printf '\251' | dd of=window.tar.zst bs=1 seek=5 conv=notrunc status=none
	refused 1 "zstd data asks for more than the limit of 2.1 GB" window.tar.zst
}

@test "the partitions of a table" {
	start_standin odps_server days=1000001
	ODPS_ENDPOINT=$STANDIN/api ALIBABA_CLOUD_ACCESS_KEY_ID=tester ALIBABA_CLOUD_ACCESS_KEY_SECRET=hush-secret \
		refused 1 "more than the limit of 1,000,000 partitions" odps://shop/tables/sales
}

@test "replies that never end" {
	start_standin oversized
	refused 1 "$STANDIN/headers: the headers of the reply take more than 262.1 kB" "$STANDIN/headers"
	ODPS_ENDPOINT=$STANDIN ALIBABA_CLOUD_ACCESS_KEY_ID=a ALIBABA_CLOUD_ACCESS_KEY_SECRET=hush \
		refused 1 "16.8 MB" odps://shop/tables/sales
	refused 1 "67.1 MB" s3://data --endpoint "$STANDIN" --anonymous
	HF_ENDPOINT=$STANDIN refused 1 "268.4 MB" hf://datasets/a/b
	run capped inspect "${STANDIN#*//}/data"
	assert_error 1 "manifest latest: it is larger than the limit of 8.4 MB"
	run capped list "${STANDIN#*//}/data"
	assert_error 1 "a list from" "67.1 MB"
}

@test "the manifest and the layers of an image that is read" {
	databake build -q data -o img -t v1
	edited v1 manifest '.annotations.a = "a" * 8388608'
	run capped ls oci:img:manifest
	assert_error 1 "more than the limit of 8388608"
	forge manifest img v1 | jq '.layers |= [.[0] | del(.annotations) | limit(30001; repeat(.))]' |
		forge tag img layers "sha256:$(repeat 64 0)"
	run capped ls oci:img:layers
	assert_error 1 "30001 layers, more than the limit of 30000"
}
