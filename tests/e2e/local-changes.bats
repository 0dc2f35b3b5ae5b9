#!/usr/bin/env bats
# Local sources that are written to, or moved about, while they are baked.

load ../lib/common
load ../lib/build
load ../lib/changes

teardown() {
	stop_servers
	[[ ! -d ${MEMORY-} ]] || rm -r "$MEMORY"
}

# A tmpfs never cleans a page by itself, so a write through a mapping reliably leaves the times alone.
work_in_tmpfs() {
	[[ $(stat -f -c %T /dev/shm) == tmpfs ]] || unavailable "needs a tmpfs at /dev/shm"
	MEMORY=$(mktemp -d -p /dev/shm)
	cd "$MEMORY" || return
}

# while_mapped FILE OFFSET COMMAND: writes A there through a mapping, runs the command, and then writes B.
while_mapped() {
	python3 - "$@" <<-'PYTHON'
		import mmap, subprocess, sys, time
		with open(sys.argv[1], "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
		    memory[int(sys.argv[2])] = ord("A")
		    time.sleep(2.1)
		    subprocess.run(["bash", "-ec", sys.argv[3]], check=True)
		    memory[int(sys.argv[2])] = ord("B")
	PYTHON
}

@test "a file or archive that was mapped for writing when it was read is read again" {
	work_in_tmpfs
	put data/array -
	put other/still
	tar -C data -cf data.tar array
	export -f while_mapped
	while_mapped data/array 0 "while_mapped data.tar 512 '
		databake build data -o folder 2>said; databake build -q data.tar -o archive
		databake build -q other -o other.layout'"
	assert_contains "$(<said)" "array in data is open for writing"
	bake data -o folder
	assert_equal "$(databake cat oci:folder array)" B
	bake data.tar -o archive
	assert_equal "$(databake cat oci:archive array)" B
	bake other -o other.layout
	assert_equal "$(field fetched_bytes)" 0
}

@test "a write through a new mapping of a tmpfs file, which moves no mtime, is noticed" {
	work_in_tmpfs
	put data/array A
	let_files_age
	bake data -o out
	python3 -c 'import mmap; f = open("data/array", "r+b"); m = mmap.mmap(f.fileno(), 0); m[0] = m[0] + 1'
	bake data -o out
	assert_equal "$(databake cat oci:out array)" B
}

@test "another user's files are still reused, and a mapped one among them is read again" {
	need_root
	put data/array -
	put other/still
	chmod -R a+rX .
	export -f as_nobody
	while_mapped data/array 0 'as_nobody databake build -q data -o out; as_nobody databake build -q other -o kept'
	as_nobody databake build -q data -o out
	assert_equal "$(databake cat oci:out array)" B
	assert_equal "$(as_nobody databake build -q --json other -o kept | jq .fetched_bytes)" 0
}

@test "an empty file, a symlink or an empty directory that changes after the listing ends the build" {
	refuses_changes_to_unread data data
}

@test "a file of a reused layer, or a reused archive, that changes after the listing ends the build" {
	put data/a
	put data/b
	tar -czf data.tgz data
	let_files_age
	build_around data true
	build_around data "echo more >>data/b"
	assert_error 1 "b in data" "changed during the build"
	build_around data.tgz true
	build_around data.tgz "echo more >>data.tgz"
	assert_error 1 data.tgz "changed during the build"
}

@test "a directory that moves to and fro during the listing is never missed or doubled" {
	finds_moving_folder_once data data
}

@test "a directory that is written to once during the listing is listed again" {
	need strace
	put data/a/stays
	put data/b/batch/moves
	# Each listing of b, of which the first is the one that matters, waits until the directory has moved.
	LSAN_OPTIONS=detect_leaks=0 strace -f -o trace -P "$PWD/data/b" -e trace=getdents64 -e inject=getdents64:signal=STOP:when=1 \
		databake build data -o out -j1 >/dev/null 2>stderr 3>&- &
	tracer=$!
	wait_until 20 grep -q 'stopped by SIGSTOP' trace
	mv data/b/batch data/a/
	while kill -CONT "$(awk '{ print $1; exit }' trace)" 2>/dev/null || kill -0 $tracer 2>/dev/null; do
		awk '{ print $1 }' trace | sort -u | xargs kill -CONT 2>/dev/null || true
		sleep 0.05
	done
	wait $tracer || fail "$(<stderr)"
	untar_layout out tree
	same_tree data tree
}

@test "files that are left out may come and go throughout the listing" {
	make_files data 200 10
	echo '*.log' >data/.databakeignore
	start_background churn python3 -c 'import os
while True:
    for name in "data/x.tmp", "data/class1/x.log", "data/class2/x.tmp":
        open(name, "w").close(); os.unlink(name)'
	bake data -o data/out --exclude '*.tmp'
	assert_equal "$(field files)" 200
}
