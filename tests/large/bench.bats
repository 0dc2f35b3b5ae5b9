#!/usr/bin/env bats
# The benchmark runs, and times only work that was done. At this scale its figures mean nothing.

load ../lib/common

setup_file() {
	make -s -C "$REPO" BUILD="$BATS_FILE_TMPDIR" bench-servers
	export BENCH_FOLDER=$BATS_FILE_TMPDIR/bench
}

# bench PROGRAM ARGUMENT...
bench() {
	PYTHONPATH=$REPO python3 -B -m bench --folder "$BENCH_FOLDER" --scale 0.001 --repeats 1 --picks 1 --databake "$@"
}

start_sink() {
	SINK_PORT=$(free_port)
	start_server sink "$SINK_PORT" "$BENCH_FOLDER/bin/sink" "$SINK_PORT"
}

@test "the benchmark prints and saves a row for each measure" {
	need crane docker-registry minio mkfs.erofs mksquashfs nginx oras rclone zstd /usr/bin/time
	run --separate-stderr bench "$DATABAKE" build memory remote
	assert_success
	assert_equal "$(<"$BENCH_FOLDER/results-build-memory-remote.md")" "$output"
	assert_contains "$output" "| 70 x 500 B | sink | "
	assert_contains "$output" "| 16 x 130 KB | registry | "
	assert_contains "$output" "| shuffled tar.gz | 1,000 | "
	assert_contains "$output" "| peak scratch, bucket | 0 B | "
	assert_matches "$output" "[0-9]+ of 17 targets met"
}

@test "the benchmark measures rebuilds" {
	need docker-registry mkfs.erofs oras
	run bench "$DATABAKE" incremental --pause 0
	assert_success
	assert_matches "$output" "\| unchanged \| [0-9.]+ s \| 0 B "
	assert_matches "$output" "[0-9]+ of 6 targets met"
}

@test "the benchmark measures the compressed formats" {
	need_root
	need mkfs.erofs mksquashfs oras /usr/bin/time
	run bench "$DATABAKE" compress
	assert_success
	assert_contains "$output" "| tiny | squashfs zstd:3 | no options | "
	assert_matches "$output" "[0-9]+ of 46 targets met"
}

@test "the benchmark measures a stream of many files" {
	need_root
	need /usr/bin/time
	run bench "$DATABAKE" scale --scale 0.0002
	assert_success
	assert_contains "$output" "| step | 1,000 files | 2,000 files |"
	assert_matches "$output" "\| mount with the kernel \| [0-9.]+ s "
}

@test "the benchmark measures a table" {
	need /usr/bin/time
	run bench "$DATABAKE" tables --scale 0.0001
	assert_success
	assert_matches "$output" "\| 1,000 \| .* \| [0-9.]+ MiB \| [0-9]+ MiB \| "
}

@test "the benchmark measures mounts" {
	need_root
	need curl docker-registry erofsfuse fusermount3 mkfs.erofs mksquashfs squashfuse
	run bench "$DATABAKE" mount
	assert_success
	assert_contains "$output" "| the bytes read | right | "
	assert_contains "$output" "| erofsfuse | "
	assert_matches "$output" "[0-9]+ of 18 targets met"
}

@test "the benchmark times pods on each snapshotter" {
	need_root
	need busybox containerd crane docker-registry kubelet mkfs.erofs runc
	run bench "$DATABAKE" snapshotters
	assert_success
	assert_matches "$output" "\| 70 x 500 B \| [0-9.]+ s \| [0-9.]+ s, [0-9.]+x as fast \| [0-9.]+ s, "
}

@test "the benchmark times pods with the node driver" {
	need_root
	need busybox containerd crane docker-registry etcd helm kube-apiserver kubelet runc /dev/fuse
	run bench "$DATABAKE" pod --scale 0.02
	assert_success
	assert_matches "$output" "\| 20,000 files \| [0-9.]+ s "
	assert_matches "$output" "[0-9]+ of 10 targets met"
}

@test "the benchmark rejects a contender that leaves files out" {
	need /usr/bin/time
	cat >partial <<-SH
		#!/bin/sh
		[ "\$1" != build ] || set -- "\$@" --include '*/sample-00000000.bin'
		exec '$DATABAKE' "\$@"
	SH
	chmod +x partial
	run bench ./partial memory
	assert_error 1 "databake sent only" "the dataset holds 10,000"
	refute_contains "$output" "peak memory"
}

@test "the benchmark refuses an unknown section" {
	run bench "$DATABAKE" biuld
	assert_error 2 "no section 'biuld'" "build, memory"
}

@test "the sink counts every byte of plain and chunked bodies" {
	need curl jq
	start_sink
	head -c 3000001 /dev/zero >blob
	local upload=http://127.0.0.1:$SINK_PORT/v2/a/blobs/uploads/1
	curl -fsS -X PATCH -H 'Expect: 100-continue' -T blob "$upload"
	head -c 2000001 blob | curl -fsS -X PATCH -T - "$upload"
	assert_equal "$(curl -fsS "http://127.0.0.1:$SINK_PORT/tally" | jq -c .)" '{"bytes":5000002,"largest":3000001}'
}

@test "the scratch gauge sees an unlinked file" {
	mkdir scratch
	run env PYTHONPATH="$REPO" python3 -B - <<-PYTHON
		import os, pathlib, tempfile
		from bench.disk import ScratchGauge
		gauge = ScratchGauge(pathlib.Path("scratch").resolve())
		with tempfile.TemporaryFile(dir="scratch") as inside, tempfile.TemporaryFile(dir=".") as outside:
		    for file in inside, outside:
		        os.write(file.fileno(), os.urandom(3 << 20))
		    gauge.sample(os.getpid())
		print(gauge.peak >> 20)
	PYTHON
	assert_output 3
}
