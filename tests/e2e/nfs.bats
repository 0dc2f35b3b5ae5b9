#!/usr/bin/env bats
# NFS sources against nfs-ganesha. The oracle is the exported directory, read through the kernel.

load ../lib/common
load ../lib/changes
load ../lib/nfs
load ../lib/same_image

TOOLS=(ganesha.nfsd rpcbind rpcinfo ip unshare nsenter setpriv)

setup_file() {
	if ((EUID == 0)) && have "${TOOLS[@]}"; then
		start_nfs
	fi
}

setup() {
	common_setup
	need_root
	need "${TOOLS[@]}"
	export DATABAKE_RETRY_SECONDS=1
	umask 022
	DATA=$NFS_ROOT/open/$BATS_TEST_NUMBER
	V3=nfs://127.0.0.1$DATA
	V4=nfs://127.0.0.1/open/$BATS_TEST_NUMBER
	mkdir -p "$DATA/train"
	echo first >"$DATA/train/a.txt"
}

teardown() {
	[[ -z ${NFS_PID-} ]] || kill -CONT "$NFS_PID"
	stop_servers
}

databake() {
	beside_nfs "$DATABAKE" "$@"
}

# The directories above the program and the test's are root's, so this user reaches both through open descriptors.
build_as_nobody() {
	mkdir -p -m 777 nobody
	beside_nfs setpriv --reuid 65534 --regid 65534 --clear-groups env -C /proc/self/fd/8 -u LSAN_OPTIONS \
		LSAN_OPTIONS=detect_leaks=0 /proc/self/fd/7 build -q --scratch . -o out "$@" 7<"$DATABAKE" 8<nobody
}

@test "versions 3 and 4 give the image of the exported directory" {
	mkdir -p "$DATA"/{empty,many,.git,only-a-pipe}
	seq 1500 | split -l 1 -a 3 - "$DATA/many/"
	head -c 7000001 /dev/urandom >"$DATA/large.bin"
	touch "$DATA/nothing" "$DATA/.git/HEAD" "$DATA/a b%20?#" "$DATA/"$'new\nline' "$DATA/数据" "$DATA/notes.tmp"
	install -m 755 "$DATA/train/a.txt" "$DATA/run.sh"
	ln "$DATA/train/a.txt" "$DATA/hard"
	ln -s train/a.txt "$DATA/link"
	ln -s many/aaa "$DATA/eight-bytes"
	mkfifo "$DATA/only-a-pipe/pipe"
	echo '*.tmp' >"$DATA/.databakeignore"
	assert_same_image "$DATA" "$V3?version=3"
	assert_same_image "$DATA" "$V4?version=4"
	run databake build "$V3" --exclude large.bin -o out
	assert_error 0 "skipped only-a-pipe/pipe"
}

@test "the version and the export are found, for a directory, a file or an archive" {
	tar -C "$DATA" -czf "$DATA/a b.tar.gz" train
	ln -s train "$DATA/latest"
	assert_same_image "$DATA/train" "$V4/train/"
	assert_same_image "$DATA/train" "$V3/latest"
	assert_same_image "$DATA/train" "nfs://127.0.0.1:2049/open/$BATS_TEST_NUMBER/latest"
	assert_same_image "$DATA/train/a.txt" "$V3/train/a.txt?nfsport=2049&mountport=20048"
	assert_same_image "$DATA/a b.tar.gz" "$V4/a%20b.tar.gz?version=4"
}

@test "links are followed within the export, and never out of it" {
	mkdir "$DATA/shared"
	echo labels >"$DATA/shared/labels.csv"
	ln -s ../shared "$DATA/train/shared"
	ln -s "$DATA/shared/labels.csv" "$DATA/train/labels.csv"
	assert_same_image "$DATA/train" "$V3/train" --follow-symlinks
	assert_same_image "$DATA/train" "$V4/train?version=4" --follow-symlinks --exclude /labels.csv
	echo secret >outside
	ln -s "$PWD/outside" "$DATA/train/out"
	ln -s ../train "$DATA/shared/loop"
	refuse_source "$V3/train" --follow-symlinks --exclude loop
	assert_error 1 "follow out" "leads out"
	refuse_source "$V3/train" --follow-symlinks --exclude out
	assert_error 1 "shared/loop" "leads back"
}

@test "a user who is not root reads an insecure export, and is told why another refuses" {
	local address
	echo data >"$NFS_ROOT/strict/a.txt"
	for address in "$V3?version=3" "$V4?version=4"; do
		run build_as_nobody "$address"
		assert_success
		assert_contains "$output" "$(digest_of "$DATA")"
	done
	for address in "$NFS_ROOT/strict" "$NFS_ROOT/strict?version=3" "/strict?version=4"; do
		assert_same_image "$NFS_ROOT/strict" "nfs://127.0.0.1$address"
		run build_as_nobody "nfs://127.0.0.1$address"
		assert_error 1 insecure
	done
}

@test "what the server will not show is an error that names uid=" {
	local address
	chown -R 1234 "$DATA/train"
	for address in "$V3?version=3" "$V4?version=4"; do
		chmod 755 "$DATA/train"
		chmod 600 "$DATA/train/a.txt"
		refuse_source "$address"
		assert_error 1 train/a.txt "Permission denied" "uid="
		chmod 700 "$DATA/train"
		refuse_source "$address"
		assert_error 1 train "Permission denied" "uid="
		assert_same_image "$DATA" "$address&uid=1234&gid=1234"
	done
}

@test "a wrong path, port or option is a clear error" {
	refuse_source "$V3/absent"
	assert_error 1 "No such file"
	refuse_source "$V3?version=4"
	assert_error 1 "No such file" "pseudo root"
	refuse_source "nfs://127.0.0.1/not/exported?version=3"
	assert_error 1 showmount
	refuse_source "nfs://127.0.0.1:9/open?version=4"
	assert_error 1 "refused"
	refuse_source "$V3?verison=3"
	assert_error 2 verison
}

@test "a file that changes after it was listed fails the build" {
	local file=$DATA/train/a.txt
	local rewrite="touch -r $file stamp; echo other >$file; touch -r stamp $file"
	build_around "$V3?version=3" true
	assert_success
	build_around "$V3?version=3" "$rewrite"
	assert_error 1 train/a.txt "changed during the build"
	build_around "$V4?version=4" "$rewrite"
	assert_error 1 train/a.txt "changed during the build"
	build_around "$V4?version=4" "rm $file"
	assert_error 1 train/a.txt "changed during the build"
}

@test "a server that falls silent ends the build, and one that comes back does not" {
	export DATABAKE_STALL_SECONDS=0.5
	build_around "$V4?version=4" "kill -STOP $NFS_PID"
	assert_error 1 train/a.txt "no answer"
	refuse_source "$V3"
	assert_error 1 "no answer"
	kill -CONT "$NFS_PID"
	DATABAKE_RETRY_SECONDS=20 build_around "$V3?version=3" \
		"kill -STOP $NFS_PID; setsid sh -c '(sleep 1.5; kill -CONT $NFS_PID) >/dev/null 2>&1 &'"
	assert_success
}

@test "a lock written just after the files holds until one of them changes" {
	printf 'sources:\n  - from: %s\n' "$V3" >databake.yaml
	databake build -q -o out
	sleep 2
	databake build -q --locked -o out
	echo other >"$DATA/train/a.txt"
	run databake build --locked -o out
	assert_error 1 "$V3"
}

@test "a path too deep for version 4 is refused at once, and the advice works" {
	local deep address
	deep=$(printf '/d%.0s' {1..110})
	mkdir -p "$DATA$deep"
	echo bottom >"$DATA$deep/file"
	for address in "$V4?version=4" "$V4$deep?version=4" "$V4$deep/file?version=4&uid=0"; do
		refuse_source "$address"
		assert_error 1 "parts is more than" "?version=3"
		refute_contains "$output" "trying again"
	done
	refuse_source "$V4?version=4" --follow-symlinks
	assert_error 1 "parts is more than" "?version=3"
	# With long names, libnfs's message no longer holds the reason.
	mkdir -p "$DATA/train$(printf '/a-longer-name%.0s' {1..110})"
	refuse_source "$V4/train?version=4"
	assert_error 1 "?version=3"
	assert_same_image "$DATA" "$V3?version=3"
}

@test "an empty file, a symlink, an empty directory or a file of a reused layer that changes fails the build" {
	seq 20 | split -l 1 - "$DATA/train/"
	refuses_changes_to_unread "$V3" "$DATA"
	sleep 2
	build_around "$V4?version=4" true
	build_around "$V4?version=4" true
	assert_success
	build_around "$V4?version=4" "echo other >$DATA/train/a.txt"
	assert_error 1 train/a.txt "changed during the build"
}

@test "a directory that moves to and fro during the listing is never missed or doubled" {
	finds_moving_folder_once "$V3" "$DATA"
}

@test "secrets are left out, and annex links are followed above the directory that is named" {
	local key=SHA256E-s5--6667b2d1aab6a00caa5aee5af8ad9f1465e567abf1c209d15727d57b3e8f6e5f.txt
	local object=.git/annex/objects/Ab/Cd/$key/$key
	mkdir -p "$DATA/${object%/*}"
	echo scan | tee "$DATA/$object" >"$DATA/train/.env"
	ln -s "../$object" "$DATA/train/scan"
	for source in "$V3/train?version=3" "$V4/train?version=4"; do
		run databake build -q "$source" -o out
		assert_error 0 "left out .env"
		assert_equal "$(databake cat oci:out scan)" scan
		refute databake cat oci:out .env
	done
	rm "$DATA/$object"
	run databake build "$V3" -o out
	assert_error 1 "git annex get"
	run databake build "$V3" -o out --follow-symlinks
	assert_error 1 "git annex get"
}

@test "a followed symlink does not bring in a secret that is left out, unless it is taken back" {
	mkdir -p "$DATA"/project/{app,.aws,.config/gcloud}
	(cd "$DATA/project" && touch app/a .env .aws/credentials .config/gcloud/key &&
		ln -s ../.env app/.env && ln -s .aws aws && ln -s .config config)
	run databake build -q "$V3/project" -o out --follow-symlinks
	assert_error 0 "left out app/.env, " "left out aws, " "left out config/gcloud, "
	assert_equal "$(databake ls -R oci:out | xargs)" "app app/a"
	echo '!aws' >"$DATA/project/.databakeignore"
	databake build -q "$V3/project" -o out --follow-symlinks
	assert_equal "$(databake ls -R oci:out | xargs)" "app app/a aws aws/credentials"
}

@test "a large file that was just written arrives whole, and gives the digest that it gives later" {
	head -c 19000001 /dev/urandom >"$DATA/large"
	first=$(databake build -q "$V3" -o out)
	databake cat oci:out large | assert cmp - "$DATA/large"
	sleep 2
	assert_equal "$(databake build -q "$V3" -o out --no-cache)" "$first"
}
