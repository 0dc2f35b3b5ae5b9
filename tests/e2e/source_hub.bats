#!/usr/bin/env bats
# hf://, from a stand-in for the hub that serves a real git repository.

load ../lib/common
load ../lib/git
load ../lib/web

setup_file() {
	export PETS=$BATS_FILE_TMPDIR/pets
	have git || return 0
	git init -q -b main "$PETS"
	cd "$PETS" || return
	mkdir -p data default/partial-train
	noise 2000 9 >default/partial-train/0000.parquet
	commit_all .
	git update-ref refs/convert/parquet HEAD
	git branch old/one
	cp -r default "$BATS_FILE_TMPDIR" && git rm -qr default
	echo "# Pets" >README.md
	echo odd >"data/a b+c%#?.txt"
	: >data/empty
	for i in 0 1 2; do noise 200000 "$i" >"data/train-0$i.tar"; done
	(cd data && zip -q ../data.zip ./*.txt train-00.tar)
	commit_all .
}

setup() {
	common_setup
	need git jq
	export DATABAKE_RETRY_SECONDS=1
}

hub() {
	start_standin hub_server "$PETS" "$@"
	export HF_ENDPOINT=$STANDIN
}

@test "a repository, directory, file or brace range gives the image of the same local files" {
	hub
	local path
	for path in "" /data "/data/a b+c%#?.txt" /README.md /data.zip; do
		try_build "hf://datasets/acme/pets$path"
		assert_baked "$PETS$path"
	done
	try_build "hf://datasets/acme/old/data/train-{00..02}.tar"
	assert_baked "$PETS/data" --include '*.tar'
}

@test "pasted addresses and revisions name the same things" {
	hub
	try_build "$STANDIN/datasets/acme/pets/tree/main/data"
	assert_baked "$PETS/data"
	try_build "$STANDIN/datasets/acme/pets/resolve/main/data/a%20b+c%25%23%3F.txt?download=true"
	assert_baked "$PETS/data/a b+c%#?.txt"
	try_build hf://datasets/acme/pets@old%2Fone/default
	assert_baked "$BATS_FILE_TMPDIR/default"
	try_build hf://datasets/acme/pets@refs/convert/parquet/default
	assert_baked "$BATS_FILE_TMPDIR/default"
	assert_error 0 "only the start"
}

@test "a branch that moves during the build does not change it" {
	git clone -q "$PETS" moving
	PETS=$PWD/moving hub "then=git -C $PWD/moving reset -q --hard HEAD~"
	try_build hf://datasets/acme/pets
	assert_baked "$PETS"
	refute test -e moving/README.md
}

@test "the ranges of a large file share signed addresses, which are renewed when they expire" {
	git init -q -b main large
	noise 45000000 1 >large/data.bin
	git -C large config core.compression 0
	commit_all large
	PETS=$PWD/large hub
	try_build hf://datasets/acme/pets
	assert_baked_file large/data.bin
	assert test "$(requests '.target | contains("/resolve/")')" -lt "$(requests '.target | startswith("/cdn/")')"
	PETS=$PWD/large hub expire
	try_build hf://datasets/acme/pets
	assert_baked_file large/data.bin
}

@test "the token is found as the hub's own tools find it, and goes to no other host" {
	hub token=hush-token mirror
	try_build hf://datasets/acme/pets
	assert_refused 1 401 HF_TOKEN
	HF_TOKEN=hush-wrong try_build hf://datasets/acme/pets
	assert_refused 1 "wrong or revoked"
	HF_TOKEN=hush-token try_build hf://datasets/acme/pets
	assert_baked "$PETS"
	mkdir -p ~/.cache/huggingface && printf 'hush-token\r\n' >~/.cache/huggingface/token
	try_build hf://datasets/acme/pets/README.md
	assert_baked "$PETS/README.md"
	printf 'hush-old\nhush-token\n' >two
	HF_TOKEN_PATH=two try_build hf://datasets/acme/pets
	assert_refused 1 "two has more than one line"
	HF_TOKEN_PATH=two/token try_build hf://datasets/acme/pets
	assert_refused 1 401
	try_build hf://datasets/acme/pets --anonymous
	assert_refused 1 401
	HF_HOME=$PWD try_build hf://datasets/acme/pets
	assert_refused 1 401
	assert test "$(requests '.host | startswith("localhost")')" -ge 4
	assert_equal "$(requests '(.host | startswith("localhost")) and .authorization')" 0
}

@test "a rate limit is waited out" {
	hub limit
	try_build hf://datasets/acme/pets
	assert_baked "$PETS"
	assert_error 0 429 "trying again in 1."
}

@test "a changed byte is caught by the listed hash, in large and small files" {
	hub flip=data/train-01.tar
	try_build hf://datasets/acme/pets
	assert_refused 1 train-01.tar "$(sha256sum <"$PETS/data/train-01.tar" | cut -d' ' -f1)"
	hub flip=README.md
	try_build hf://datasets/acme/pets
	assert_refused 1 README.md "$(git -C "$PETS" rev-parse HEAD:README.md)"
	hub flip=data.zip
	try_build hf://datasets/acme/pets/data.zip
	assert_refused 1 data.zip
}

@test "an LFS pointer never becomes data, whether it is served or was committed" {
	hub pointer
	try_build hf://datasets/acme/pets/data
	assert_refused 1 "LFS pointer"
	git init -q -b main careless
	printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 5000\n' 7 >careless/data.bin
	commit_all careless
	PETS=$PWD/careless hub
	try_build hf://datasets/acme/pets
	assert_refused 1 data.bin "LFS pointer"
}

@test "a gated, absent or misspelt thing says what to do" {
	hub gated
	try_build hf://datasets/acme/pets
	assert_refused 1 "accept its terms"
	try_build hf://datasets/acme/pets/README.md
	assert_refused 1 restricted "request R1" "accept its terms"
	hub
	try_build hf://me:hush@datasets/acme/pets
	assert_refused 2 "names no repository"
	try_build "hf://datasets/acme/pets?token=hush"
	assert_refused 2 "names no repository"
	try_build hf://acme/pets
	assert_refused 1 hf://datasets/acme/pets
	try_build hf://datasets/acme/pets@v9
	assert_refused 1 v9 revision
	try_build hf://datasets/acme/pets/data/absent
	assert_refused 1 "no file or directory data/absent"
	try_build "hf://datasets/acme/pets/data/train-{00..03}.tar"
	assert_refused 1 train-03.tar
	try_build "$STANDIN/datasets/acme/pets/viewer/default"
	assert_refused 2 "no file or directory"
	HF_HUB_OFFLINE=1 try_build hf://datasets/acme/pets
	assert_refused 1 HF_HUB_OFFLINE
}
