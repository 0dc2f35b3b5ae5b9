#!/usr/bin/env bats
# inspect, ls, cat, pull --extract and diff on images that databake built.

load ../lib/common
load ../lib/forge

small_image() {
	mkdir -p data/train/cats data/empty
	echo meow >data/train/cats/1.txt
	echo '#!/bin/sh' >data/run.sh
	chmod +x data/run.sh
	ln -s train/cats data/pets
	ln -s ../../run.sh data/train/cats/up
	databake build -q data -o img -t v1 "$@" >/dev/null
}

@test "ls and pull --extract give back random trees, from either tag" {
	for seed in 1 2; do
		python3 "$REPO/tests/tools/random_tree.py" "$seed" "tree$seed"
		databake build -q "tree$seed" -o img -t "$seed" --layer-size 1MiB >/dev/null
		for tag in "$seed" "$seed-erofs"; do
			assert_equal "$(listed_by_databake "oci:img:$tag")" "$(listed_by_find "tree$seed")"
			databake pull -q "oci:img:$tag" --extract "out$tag"
			same_tree "tree$seed" "out$tag"
			databake verify -q "oci:img:$tag"
		done
	done
}

@test "cat finds files under every odd name" {
	python3 "$REPO/tests/tools/random_tree.py" 3 tree
	databake build -q tree -o img --layer-size 1MiB >/dev/null
	count=0
	while IFS= read -r -d '' path; do
		databake cat -- oci:img "$path" | cmp - "tree/$path"
		count=$((count + 1))
	done < <(find tree -maxdepth 2 -type f -printf '%P\0' | head -zn 60)
	assert test "$count" -gt 30
}

@test "ls shows a directory, a file, or everything" {
	small_image
	assert_equal "$(databake ls oci:img)" $'empty\npets\nrun.sh\ntrain'
	assert_equal "$(databake ls oci:img /train/cats/)" $'1.txt\nup'
	assert_equal "$(databake ls oci:img pets)" $'1.txt\nup'
	assert_equal "$(databake ls oci:img empty)" ""
	assert_equal "$(databake ls --json oci:img empty)" "[]"
	assert_equal "$(databake ls -R oci:img train)" $'train/cats\ntrain/cats/1.txt\ntrain/cats/up'
	assert_equal "$(databake ls -l oci:img run.sh)" "-rwxr-xr-x           10 run.sh"
	assert_equal "$(databake ls -l oci:img pets)" "lrwxrwxrwx           10 pets -> train/cats"
	assert_equal "$(databake ls --json oci:img run.sh | jq -c '.[]')" \
		'{"path":"run.sh","type":"file","size":10,"executable":true}'
}

@test "names cannot act on a terminal" {
	mkdir data
	touch data/$'\e[2J' data/$'two\nlines' data/$'caf\xe9' data/$'\xc2\x9b'
	databake build -q data -o img >/dev/null
	assert_equal "$(databake ls oci:img)" '\x1b[2J
caf\xe9
two\nlines
\xc2\x9b'
}

@test "cat follows symlinks as the kernel does, and says what is wrong with a path" {
	small_image
	assert_equal "$(databake cat oci:img pets/1.txt)" meow
	assert_equal "$(databake cat oci:img pets/up)" '#!/bin/sh'
	assert_equal "$(databake cat oci:img pets/../cats/./1.txt)" meow
	run databake cat oci:img train/dogs/1.txt
	assert_error 1 "has no train/dogs/1.txt"
	run databake cat oci:img run.sh/x
	assert_error 1 "has no run.sh/x"
	run databake cat oci:img pets
	assert_error 1 "is a directory"
	run bash -c 'databake cat oci:img run.sh >/dev/full'
	assert_error 1 "No space left"
	run bash -c 'databake ls oci:img >/dev/full'
	assert_error 1 "No space left"
}

@test "a layout with one dataset needs no tag, and one with more names its tags" {
	small_image
	assert_contains "$(databake inspect oci:img)" "oci:img:v1@sha256:"
	databake build -q data -o img -t v2 >/dev/null
	run databake ls oci:img
	assert_error 2 "v1, v2"
	run databake ls oci:img:v3
	assert_error 1 "v1, v2"
	databake build -q data -o img -t latest >/dev/null
	assert_contains "$(databake inspect oci:img)" "oci:img:latest@sha256:"
	run databake ls oci:absent
	assert_error 1 absent
	run databake ls ./img:v1
	assert_error 2 "write oci:./img:v1"
}

@test "any EROFS media type can be read" {
	small_image --erofs-media-type application/x.custom.fs
	assert_equal "$(databake cat oci:img:v1-erofs pets/1.txt)" meow
	databake verify oci:img:v1-erofs
}

@test "inspect shows counts, labels and the digest that build printed" {
	small_image --label team=vision --annotation note=$'a\e[31m'
	pinned=$(databake build -q data -o img -t v1 --label team=vision --annotation note=$'a\e[31m')
	run databake inspect --json oci:img
	assert_equal "$(jq -c '[.reference, .files, .bytes, .labels, .platforms]' <<<"$output")" \
		"[\"$pinned\",2,15,{\"team\":\"vision\"},[\"linux/amd64\",\"linux/arm64\"]]"
	assert_equal "$(jq .stored_bytes <<<"$output")" "$(stat -c %s "$(layer_file v1)")"
	run databake inspect "$pinned"
	assert_error 0 team=vision 'note=a\x1b[31m'
}

@test "large files come back whole from parallel pieces" {
	mkdir data
	head -c $((35 * 1048576 + 1)) /dev/urandom >data/a
	head -c $((16 * 1048576)) /dev/urandom >data/b
	echo after >data/c
	databake build -q data -o img >/dev/null
	databake pull -q oci:img --extract out
	same_tree data out
	databake cat oci:img a | cmp - data/a
}

@test "a path of 4,095 bytes is extracted, and cleaned up after a failure" {
	deep=$(printf 'd/%.0s' {1..2047})f
	forge tar deep.tar "file:$deep=bottom"
	databake build -q deep.tar -o img -t v1 >/dev/null
	assert_equal "$(databake cat oci:img "$deep")" bottom
	databake pull -q oci:img --extract out
	assert_equal "$(cd out && cat "$deep")" bottom
	edited v1 lying '.annotations["io.databake.files"] = "2"'
	mkdir parent
	run bash -c 'ulimit -n 64; databake pull oci:img:lying --extract parent/out'
	assert_error 1 io.databake.files
	assert_equal "$(ls -A parent)" ""
}

@test "pull --extract takes an empty directory or a fresh volume, and refuses any other" {
	small_image
	mkdir -p empty volume/lost+found used
	touch used/.keep file
	databake pull -q oci:img --extract empty/
	same_tree data empty
	databake pull -q oci:img --extract volume
	rmdir volume/lost+found
	same_tree data volume
	run databake pull oci:img --extract used
	assert_error 1 "not empty" .keep
	assert_equal "$(ls -A used)" .keep
	run databake pull oci:img --extract file
	assert_error 1 "Not a directory"
	run databake pull oci:img
	assert_error 2 --extract
}

@test "a full disk leaves no files" {
	need_root
	mkdir data disk
	head -c 3000000 /dev/urandom | split -b 100000 - data/
	databake build -q data -o img >/dev/null
	# shellcheck disable=SC2016
	run unshare --mount bash -c 'mount -t tmpfs -o size=1m none disk && databake pull oci:img --extract disk
		echo "status $?, left: $(ls -A disk)."'
	assert_error 0 "No space left" "status 1, left: ."
}

@test "diff names what was added, removed and changed" {
	small_image
	echo purr >data/train/cats/1.txt
	chmod -x data/run.sh
	ln -sfn train data/pets
	rmdir data/empty
	echo woof >data/train/dog.txt
	databake build -q data -o img -t v2 >/dev/null
	run --separate-stderr databake diff oci:img:v1 oci:img:v2
	assert_error 3 "1 added (5 B), 1 removed, 3 changed (15 B)"
	assert_output 'removed empty/
changed pets
changed run.sh
changed train/cats/1.txt
added   train/dog.txt'
	run databake diff --json oci:img:v2 oci:img:v1
	assert_equal "$(jq -c '.[-1] | [.change, .path, .size]' <<<"$output")" '["removed","train/dog.txt",5]'
	run --separate-stderr databake diff oci:img:v1 oci:img:v1-erofs
	assert_error 0 "no differences"
	assert_output ""
}

@test "diff and cat respect a shared upper layer that shadows a changed one" {
	mkdir -p one/d two/d top
	echo 1 | tee one/hidden one/d/inner one/seen >/dev/null
	echo 2 | tee two/hidden two/d/inner two/seen >/dev/null
	echo top | tee top/hidden top/d >/dev/null
	for name in one two top; do
		databake build -q "$name" -o img -t "$name" >/dev/null
	done
	for name in one two; do
		edited "$name" "$name-top" "del(.annotations) | .layers += $(forge manifest img top | jq .layers)"
	done
	run databake diff -q oci:img:one-top oci:img:two-top
	assert_output "changed seen"
	run databake cat oci:img:one-top d/inner
	assert_error 1 "has no d/inner"
	edited one-top reversed '.layers |= reverse'
	run databake diff -q oci:img:one-top oci:img:reversed
	assert_output $'changed d/\nadded   d/inner\nchanged hidden'
}

@test "diff, ls and cat agree with the disk through random edits" {
	python3 "$REPO/tests/tools/random_edits.py" 1 10
}
