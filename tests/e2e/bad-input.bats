#!/usr/bin/env bats
# Bad input gets an error that names the cause, and publishes nothing.
# shellcheck disable=SC2016 # backquotes and dollar signs are meant as text

load ../lib/common
load ../lib/build
load ../lib/registry
load ../lib/proxy

setup_file() {
	if have docker-registry; then start_registry; fi
}

setup() {
	common_setup
	need docker-registry jq
	NAME=test$BATS_TEST_NUMBER
}

# refused STATUS PART... -- BUILD_ARGUMENT...
refused() {
	local expected=()
	while [[ $1 != -- ]]; do
		expected+=("$1")
		shift
	done
	run --separate-stderr databake build "${@:2}" -t "$REGISTRY/$NAME:v1" --push -o out
	assert_error "${expected[@]}"
	assert_output ""
	assert_equal "$(registry_tags "$NAME")" ""
	refute test -e out
}

@test "a missing source, a device and an unknown scheme are named" {
	refused 1 "source nowhere: No such file" -- nowhere
	refused 1 "is a device" -- /dev/null
	refused 2 "r2:// is not a kind of source" -- r2://bucket/data
}

@test "a source with no files is refused, before and after filters" {
	mkdir -p data/empty
	refused 1 "source data is empty" -- data
	put data/a.txt
	refused 1 "empty after the filters" --include -- data --include '*.jpg'
	put other/a.jpg
	refused 1 "source data is empty after the filters" -- other data --include '*.jpg'
}

@test "an unreadable file or directory is named before anything is stored" {
	need setpriv
	put data/sub/secret
	chmod 000 data/sub/secret
	run as_nobody databake build data -o out
	assert_error 1 "data/sub/secret: Permission denied" --exclude
	chmod 000 data/sub
	run as_nobody databake build data -o out
	chmod 755 data/sub
	assert_error 1 "data/sub: Permission denied"
	refute test -e out
}

@test "a directory that cannot be looked at is not passed over as a file that --include drops" {
	need setpriv
	put data/val/a.jpg
	put data/train/cats/b.jpg
	chmod 444 data/train
	run as_nobody databake build data --include '*.jpg' -o out
	chmod 755 data/train
	assert_error 1 "data/train/cats: Permission denied"
}

@test "a Git LFS pointer is refused, unless it is allowed" {
	mkdir data
	printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 12345\n' 7 >data/model.bin
	refused 1 model.bin "Git LFS pointer" "git lfs pull" --allow-lfs-pointers -- data
	tar -czf data.tgz data
	refused 1 model.bin "Git LFS pointer" -- data.tgz
	assert_equal "$(baked_paths data --allow-lfs-pointers)" model.bin
}

@test "a name that runtimes take for a deletion is refused" {
	put data/sub/.wh.file
	refused 1 sub/.wh.file deletion -- data
}

@test "--sha256 is checked on a local file" {
	put file
	refused 1 "hashes to" -- file --sha256 "$(printf '%064d' 0)"
	assert_equal "$(baked_paths file --sha256 "$(sha256sum file | cut -d ' ' -f 1)")" file
}

@test "a message names an archive once" {
	make_files data 3 100000
	put data/.wh.gone
	tar -czf data.tgz -C data .
	run databake build -q data.tgz -o out
	assert_matches "$output" '^databake: \./\.wh\.gone in data\.tgz: container'
	run databake build -q data.tgz -o out --exclude '.wh.*' --sha256 "$(printf '%064d' 0)"
	assert_matches "$output" '^databake: read data\.tgz: its content hashes'
}

@test "sockets and pipes are skipped with a warning" {
	put data/a
	mkfifo data/pipe
	python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("data/socket")'
	bake data -o out
	assert_contains "$stderr" "warning: skipped pipe"
	assert_contains "$stderr" "warning: skipped socket"
	assert_equal "$(field files)" 1
}

@test "bad usage is exit 2, with the way to do it" {
	put data/a
	refused 2 "unknown flag --exclud" "did you mean --exclude" -- data --exclud x
	refused 2 "--layer-size" "like 500M" -- data --layer-size big
	refused 2 "--jobs" "from 1 to" -- data -j0
	refused 2 "not KEY=VALUE" -- data --label novalue
	refused 2 "--into" '".."' -- data --into ../up
	refused 2 "--max-shrink" percentage -- data --max-shrink 200
	refused 2 "--into: it needs a value" -- data --into --no-cache
	SOURCE_DATE_EPOCH=yesterday refused 2 SOURCE_DATE_EPOCH -- data
	refused 2 "is a recipe" -f -- databake.yaml
	run databake build data
	assert_error 2 "nowhere to go" --push "-o DIR"
	run databake build data --push
	assert_error 2 "-t HOST/REPO:TAG"
	run databake build -o out
	assert_error 2 "no source"
	run databake biuld
	assert_error 2 'did you mean `databake build`'
}

# Starts a build of data/ whose second upload waits in the proxy, and sets BUILD to its process.
start_held_build() {
	start_proxy "$REGISTRY" --rule 'method=POST nth=5 do=hold'
	databake build data -t "$PROXY/$NAME:v1" --push --layer-size 50K -j1 "$@" >stdout 2>stderr 3>&- &
	BUILD=$!
	wait_until 20 test -e "$PROXY_LOG.held"
}

wait_for_build() {
	status=0
	wait "$BUILD" || status=$?
	output=$(<stdout)
	stderr=$(<stderr)
}

@test "a file that changes during the build ends it, whether it grows, shrinks, is rewritten or goes" {
	# Large layers go first, so this small file at the end, in a layer of its own, is read last.
	local last=data/last change
	for change in "echo more >>$last" "truncate -s 10 $last" "rm $last" \
		"touch -r $last times; echo x | dd of=$last conv=notrunc status=none; touch -r times $last"; do
		make_files data 10 60000 "$change"
		put $last "a small file of some length"
		start_held_build
		bash -c "$change"
		touch "$PROXY_LOG.release"
		wait_for_build
		assert_error 1 "last in data" "changed during the build"
		refute_contains " $(registry_tags "$NAME" | xargs) " " v1"
	done
}

@test "Ctrl-C leaves the tag where it was, and nothing in the scratch directory" {
	make_files old 2 10
	bake old -t "$REGISTRY/$NAME:v1" --push
	local before
	before=$(field digest)
	make_files files 40 10000
	mkdir scratch
	tar -czf data files
	start_held_build --scratch scratch
	kill -INT "$BUILD"
	wait_for_build
	assert_error 130 interrupted
	assert_equal "$(find scratch -mindepth 1)" ""
	assert_equal "$(databake inspect --json "$REGISTRY/$NAME:v1" | jq -r .digest)" "$before"
}

@test "a full disk is named, for the output and for the scratch" {
	need_root
	make_files data 30 100000
	tar -czf data.tgz data
	mkdir small
	run unshare --mount bash -c 'mount -t tmpfs -o size=1m none small &&
		{ databake build data -o small/out; echo "status $? left $(find small -type f -size +1k)"; }'
	assert_error 0 "No space left on device" "status 1"
	assert_matches "$output" 'left $'
	run unshare --mount bash -c 'mount -t tmpfs -o size=1m none small && databake build data.tgz -o out --scratch small'
	assert_error 1 "No space left on device" --scratch
	refute test -e out
}

@test "a registry that is down, or that refuses the push, is found out before the data is read" {
	make_files data 3 10
	mkfifo never
	# Nobody writes to this pipe, so a build that read it would wait for ever.
	run timeout 30 databake build never -t "127.0.0.1:$(free_port)/$NAME:v1" --push
	assert_error 1 127.0.0.1
	start_proxy "$REGISTRY" --rule 'method=POST do=status:403 body={"errors":[{"code":"DENIED","message":"read-only"}]}'
	run timeout 30 databake build never -t "$PROXY/$NAME:v1" --push
	assert_error 1 403
}

@test "a result that cannot be written is a failure" {
	put data/a
	run bash -c 'databake build data -o out >/dev/full'
	assert_error 1 "write to stdout"
}

@test "with stdout and stderr closed, no message goes into a file of the build" {
	need strace
	make_files data 20 10000
	tar -czf data.tgz -C data .
	run strace -f -y -e trace=write -o calls env LSAN_OPTIONS=detect_leaks=0 \
		bash -c 'databake build -v - --layer-size 50K -o out <data.tgz >&- 2>&-'
	assert_status 1
	assert_equal "$(grep -o 'write(2<[^>]*>' calls | sort -u)" "write(2</dev/null>"
}
