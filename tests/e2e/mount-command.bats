#!/usr/bin/env bats
# `mount IMAGE DIR -- COMMAND`: what reaches the command, what comes back, and that nothing is left.
# shellcheck disable=SC2016 # the commands' own shells expand their variables

load ../lib/common
load ../lib/mount
load ../lib/slurm

setup() {
	common_setup
	need_fuse
	mkdir tree tmp
	echo first >tree/a
	echo second >tree/b
	databake build -q tree -o img >/dev/null
	export TMPDIR=$PWD/tmp
}

# It notes its own process and a child that has left its session, and reads a new file when it is told to stop.
JOB='trap "echo usr1 >>seen" USR1; trap "cat mnt/b >>seen; exit 9" TERM
	setsid sleep 300 & echo $$ $! >pids; touch ready; while :; do wait; done'

# Sets PROCESSES: the command, its child, the keeper, and the keeper's other descendants.
note_processes() {
	wait_until 60 test -e ready
	read -ra PROCESSES <pids
	KEEPER=$(($(ps -o ppid= "${PROCESSES[0]}")))
	SERVER=$(pgrep -P "$KEEPER" -x databake)
	PROCESSES+=("$KEEPER" "$SERVER")
	rm ready
}

start_job() {
	env --default-signal databake mount -q oci:img mnt "$@" -- bash -c "$JOB" 2>messages 3>&- &
	FRONT=$!
	note_processes
}

await_job() {
	status=0
	wait "$FRONT" || status=$?
}

nothing_is_left() {
	local process
	for process in "${PROCESSES[@]}"; do
		wait_until 30 process_has_ended "$process"
	done
	assert is_unmounted mnt
	assert_equal "$(find . -path ./mnt -o -path './tmp/*')" ""
}

@test "the command has the files, the streams and its own flags, and its status comes back" {
	run --separate-stderr databake mount -q oci:img mnt -- sh -c 'cat mnt/a -; echo "$1"; exit 42' - --json <<<typed
	assert_status 42
	assert_output $'first\ntyped\n--json'
	assert_equal "${stderr-unset}" ""
	run -127 databake mount oci:img mnt -- ./absent
	assert_error 127 "run ./absent"
	run databake mount oci:img mnt -- tree/a
	assert_status 126
	run python3 -c 'import subprocess, sys; print(subprocess.call(sys.argv[1:]))' \
		databake mount -q oci:img mnt -- sh -c 'kill -USR2 $$'
	assert_output -12
	run databake mount oci:absent mnt -- touch ran
	assert_error 1 absent
	refute test -e ran
	nothing_is_left

	run databake mount oci:img mnt --
	assert_error 2 "no command"
	run databake mount oci:img mnt true
	assert_error 2 "too many"
	run databake mount oci:img mnt --json -- true
	assert_error 2 "neither --json"
}

@test "signals reach the command, which can read until it has ended" {
	start_job
	kill -USR1 "$FRONT"
	wait_until 30 test -s seen
	kill -TERM "$FRONT" "$KEEPER" "$SERVER"
	await_job
	assert_status 9
	assert_equal "$(xargs <seen)" "usr1 second"
	nothing_is_left
}

@test "kill -9 of any of its processes leaves no mount, process or layer" {
	for victim in FRONT KEEPER SERVER; do
		start_job --writable
		kill -KILL "${!victim}"
		await_job
		[[ $victim == FRONT ]] || output=$(<messages) assert_error 1 killed
		nothing_is_left
	done
}

@test "two commands use one directory, and neither sees nor ends the other's mount" {
	need_root
	start_job --writable
	assert is_unmounted mnt
	databake mount -q oci:img mnt --writable -- touch mnt/other
	assert_equal "$(cd "/proc/${PROCESSES[0]}/cwd" && echo mnt/*)" "mnt/a mnt/b"
	kill "$FRONT"
	await_job
	assert_equal "$(<seen)" second
	nothing_is_left
}

@test "a command runs without root, as its user, on the kernel's overlay" {
	need_root
	local script='databake mount -q oci:img mnt --writable -- sh -c "echo more >>mnt/a; cat mnt/a; id -u; findmnt -no FSTYPE mnt"'
	unset TMPDIR
	chmod -R a+rX img
	# ThreadSanitizer gives every process a second thread, and such a process cannot make a user namespace.
	local type=overlay
	! grep -qa __tsan_init "$DATABAKE" || type=fuse
	assert_equal "$(as_user "$script" | xargs | cut -d . -f 1)" "first more 65534 $type"
}

@test "scancel lets the command finish its reads, and leaves nothing" {
	need slurmctld slurmd sbatch
	start_slurm
	echo "$JOB" >job.sh
	sbatch -Q --wrap 'exec databake mount oci:img mnt --writable -- bash job.sh'
	note_processes
	scancel --me
	nothing_is_left
	assert_contains "$(<seen)" second
}
