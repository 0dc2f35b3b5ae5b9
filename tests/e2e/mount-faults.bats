#!/usr/bin/env bats
# Mounts while the registry, the network or the cache's disk fails. The proxy injects the faults.

load ../lib/common
load ../lib/registry
load ../lib/proxy
load ../lib/push
load ../lib/mount
load ../lib/cache

setup_file() {
	common_setup
	have docker-registry || return 0
	export PHOTOS=$PWD/photos
	start_registry
	make_photos "$PHOTOS" 100
	push_folder "$PHOTOS" photos:v1
}

setup() {
	cache_setup
}

# is_right NAME: read anew, not from the kernel's cache.
is_right() {
	dd if="m/$1" iflag=nocache count=0 status=none && cmp "m/$1" "$PHOTOS/$1"
}

# replace_proxy [OPTION...]: starts another on the port of the last.
replace_proxy() {
	local port=${PROXY#*:}
	! port_is_open "$port" || stop_server "proxy-$port"
	start_server "proxy-$port" "$port" python3 "$REPO/tests/tools/fault_proxy.py" "$port" "$REGISTRY" --log "$PROXY_LOG" "$@"
}

@test "an outage blocks only the misses, which go on when the registry is back" {
	start_proxy "$REGISTRY"
	mount_image "$PROXY/photos:v1" m --lazy
	is_right 00001
	replace_proxy --rule 'do=status:503'
	for number in {20..98..2}; do
		cmp "m/000$number" "$PHOTOS/000$number" 3>&- &
		readers+=($!)
	done
	many_are_refused() { (($(proxy_count ' 503 ') >= 80)); }
	wait_until 30 many_are_refused
	stop_server "proxy-${PROXY#*:}"
	is_right 00001
	assert_equal "$(find m -type f | wc -l)" 100
	kill -0 "${readers[@]}"
	replace_proxy
	for reader in "${readers[@]}"; do
		wait "$reader"
	done
}

@test "cached data stays readable behind 600 blocked reads" {
	start_proxy "$REGISTRY"
	mount_image "$PROXY/photos:v1" m --lazy
	is_right 00001
	stop_server "proxy-${PROXY#*:}"
	python3 -c 'import os, threading
file = os.open("m/00050", os.O_RDONLY | os.O_DIRECT)
for _ in range(600):
    threading.Thread(target=os.pread, args=(file, 4096, 0)).start()' 2>/dev/null 3>&- &
	reader=$!
	all_are_blocked() { (($(awk '$1 == "Threads:" { print $2 }' "/proc/$MOUNT_PID/status") >= 600)); }
	wait_until 30 all_are_blocked
	is_right 00001
	kill "$MOUNT_PID"
	wait "$reader"
}

@test "a long outage, refusing or silent, gives EIO after the stated time, and is forgotten when it ends" {
	start_proxy "$REGISTRY"
	DATABAKE_RETRY_SECONDS=1 mount_image "$PROXY/photos:v1" m --lazy
	is_right 00001
	for fault in drop hold; do
		replace_proxy --rule "do=$fault"
		began=${EPOCHREALTIME/./}
		run timeout 60 cat m/00050
		assert_error 1 "Input/output error"
		assert test $((${EPOCHREALTIME/./} - began)) -ge 1000000
		is_right 00001
	done
	assert_contains "$(mount_log)" "gave up after 1 s"
	replace_proxy
	is_right 00050
}

@test "a mount ends at once in an outage" {
	start_proxy "$REGISTRY"
	mount_image "$PROXY/photos:v1" m --lazy
	ls -l m >/dev/null
	replace_proxy --rule 'do=hold'
	cat m/00050 >/dev/null 2>&1 3>&- &
	reader=$!
	wait_until 30 test -e "$PROXY_LOG.held"
	kill "$MOUNT_PID"
	wait_until 15 process_has_ended "$MOUNT_PID"
	refute wait "$reader"
}

@test "cut, dropped and refused requests go unnoticed" {
	start_proxy "$REGISTRY" --rule 'header=^Range chance=0.15 do=cut-reply:20000' --rule 'header=^Range chance=0.1 do=drop' \
		--rule 'header=^Range chance=0.1 do=status:502' --rule 'header=^Range nth=9 do=status:429 set="Retry-After: 1"'
	mount_image "$PROXY/photos:v1" m --lazy
	read_epochs m "$PHOTOS"
	for fault in cut-reply drop ' 502 ' ' 429 '; do
		assert_proxy_saw "$fault"
	done
}

# Puts a proxy before a registry that wants tokens, which last a second. Sets `tokens`, its service's command, and `port`.
guard_with_tokens() {
	need openssl
	export CERTS=$PWD DATABAKE_USERNAME=alice DATABAKE_PASSWORD=wonder:land
	make_certificate signer
	port=$(free_port)
	tokens=(python3 "$REPO/tests/tools/token_service.py" "$port" signer.pem signer.key tokens.log)
	start_server tokens "$port" "${tokens[@]}" --lifetime 1 --hide-lifetime
	start_registry guarded "REGISTRY_STORAGE_FILESYSTEM_ROOTDIRECTORY=$REGISTRY_ROOT" \
		"REGISTRY_AUTH_TOKEN_REALM=http://127.0.0.1:$port/token" REGISTRY_AUTH_TOKEN_SERVICE=registry \
		REGISTRY_AUTH_TOKEN_ISSUER=test "REGISTRY_AUTH_TOKEN_ROOTCERTBUNDLE=$PWD/signer.pem"
	start_proxy "$REGISTRY"
}

@test "a token is renewed when it expires and after its service was down, whose silence all readers wait for together" {
	guard_with_tokens
	export DOCKER_CONFIG=logins
	databake login "$PROXY" -u alice --password-stdin <<<"$DATABAKE_PASSWORD"
	unset DATABAKE_USERNAME DATABAKE_PASSWORD
	mount_image "$PROXY/photos:v1" m --lazy
	DATABAKE_RETRY_SECONDS=0.3 mount_image "$PROXY/photos:v1" n --lazy --cache-dir other
	is_right 00010
	ls -l n >/dev/null
	stop_server tokens
	start_server tokens "$port" python3 "$REPO/tests/tools/fault_proxy.py" "$port" "$REGISTRY" --log silent.log --rule do=hold
	forget_requests
	sleep 2
	# One attempt after the other would take over 20 s.
	run timeout 12 xargs -P 45 -I NAME dd if=NAME of=/dev/null status=none < <(printf 'n/000%s\n' {10..98..2})
	assert_equal "$status $(grep -o 'Input/output error' <<<"$output" | wc -l)" "123 45"
	databake umount n
	stop_server tokens
	forget_requests
	is_right 00050 3>&- &
	reader=$!
	wait_until 30 grep -q '/blobs/.* 401 ' "$PROXY_LOG"
	start_server tokens "$port" "${tokens[@]}"
	wait "$reader"
	# Two refusals make it read the login again, from a directory that it has left.
	replace_proxy --rule 'header=^Range times=2 do=status:401'
	is_right 00070
}

@test "a redirect is followed once, and again when its address has run out" {
	start_proxy "$REGISTRY" --rule 'header=^Range nth=6 do=status:403' --rule 'header=^Range nth=10 do=status:404'
	storage=$PROXY storage_log=$PROXY_LOG
	start_proxy "$REGISTRY" --rule "header=^Range do=redirect:http://$storage"
	mount_image "$PROXY/photos:v1" m --lazy
	for name in 000{9..0}5; do
		is_right "$name"
	done
	assert_equal "$(proxy_count ' 307 ')" 3
	assert_between "$(PROXY_LOG=$storage_log layer_requests)" 11 15
}

@test "prefetching outlasts the storage that it was redirected to" {
	start_proxy "$REGISTRY" --rule 'header=^Range from=3 do=drop'
	dying=$PROXY dying_log=$PROXY_LOG
	start_proxy "$REGISTRY" --rule "header=^Range times=1 do=redirect:http://$dying"
	mount_image "$PROXY/photos:v1" m --prefetch
	wait_until 30 mount_log_has "holds the image"
	PROXY_LOG=$dying_log assert_proxy_saw drop
}

@test "damage on the way is fetched again, be it in the table or the data" {
	start_proxy "$REGISTRY" --rule 'header=^Range nth=1 do=corrupt' --rule 'header=^Range nth=3 do=corrupt' \
		--rule 'header=^Range nth=9 do=corrupt'
	mount_image "$PROXY/photos:v1" m --lazy
	read_epochs m "$PHOTOS"
	assert_equal "$(proxy_count corrupt)" 3
}

@test "a chunk that the registry has damaged is never served or kept" {
	make_photos own 10
	push_folder own own:v1
	blob=$(registry_blob "$(databake inspect --json "$REGISTRY/own:v1" | jq -r '.layers[0].digest')")
	flip_bit "$blob" 610000
	run databake mount "$REGISTRY/own:v1" m --cache-dir other
	assert_error 1 damaged
	mount_image "$REGISTRY/own:v1" m --lazy
	run cmp m/00005 own/00005
	assert_error 2 "Input/output error"
	assert_contains "$(mount_log)" "do not match their checksum"
	cmp m/00004 own/00004
	cmp m/00006 own/00006
	flip_bit "$blob" 610000
	diff -r m own
}

@test "damage in the cache is fetched again, for lazy and for full mounts" {
	start_proxy "$REGISTRY"
	for way in --lazy --quiet; do
		databake cache prune
		mount_image "$PROXY/photos:v1" m "$way"
		diff -r m "$PHOTOS"
		databake umount m
		for file in cache/databake-*; do
			flip_bit "$file" 100000
		done
		flip_bit cache/databake.ledger 30
		forget_requests
		mount_image "$PROXY/photos:v1" m "$way"
		assert_contains "${stderr-}" "ledger is damaged"
		diff -r m "$PHOTOS"
		assert_between "$(layer_requests)" 1 4
		databake umount m
	done
}

@test "a stopped process that has the cache's lock holds up neither reads, new mounts nor their ends" {
	start_proxy "$REGISTRY"
	mount_image "$PROXY/photos:v1" m --lazy --cache-size 100M
	is_right 00001
	port=$(free_port)
	start_server holder "$port" python3 -c 'import fcntl, signal, socket, sys
ledger = open("cache/databake.ledger", "r+")
fcntl.lockf(ledger, fcntl.LOCK_EX, 1)
ready = socket.create_server(("127.0.0.1", int(sys.argv[1])))
signal.pause()' "$port"
	timeout 60 databake cache info >answer 2>&1 3>&- &
	asker=$!
	timeout 60 cmp m/00050 "$PHOTOS/00050" 3>&- &
	reader=$!
	run timeout 60 databake mount "$PROXY/photos:v1" n --lazy
	assert_contains "$output" "another process keeps it locked"
	wait "$reader"
	refute wait "$asker"
	assert_contains "$(<answer)" "resume or end"
	forget_requests
	cmp n/00001 "$PHOTOS/00001"
	assert_equal "$(layer_requests)" 0
	assert_equal "$(databake umount n 2>&1)" ""

	stop_server holder
	before=$(cache_field chunk_bytes) number=98
	keeps_again() { is_right "000$((number--))" && (($(cache_field chunk_bytes) > before)); }
	wait_until 30 keeps_again
}

@test "a cache that is deleted under a mount is made again" {
	mount_image "$REGISTRY/photos:v1" m --lazy --cache-size 5M
	is_right 00001
	rm -r cache
	read_epochs m "$PHOTOS"
	assert_between "$(cache_on_disk)" 3000000 5000000
}

@test "a full cache disk fails no read, and is used once it has space" {
	need_root
	mkdir cache
	mount -t tmpfs -o size=3m none cache
	refute cp /dev/zero cache/filler
	mount_image "$REGISTRY/photos:v1" m --cache-size 100M
	assert_contains "${stderr-}" "No space left"
	assert_contains "${stderr-}" "mounting lazily"
	read_epochs m "$PHOTOS" --first 30
	rm cache/filler
	sleep 1
	read_epochs m "$PHOTOS" --epochs 2
	assert_between "$(cache_field chunk_bytes)" 2000000 3145728
	databake umount m

	make_photos other 10
	push_folder other other:v1
	start_proxy "$REGISTRY"
	for _ in 1 2; do
		forget_requests
		mount_image "$PROXY/other:v1" m --lazy
		diff -r m other
		databake umount m
	done
	assert_equal "$(layer_requests)" 0
	wait_until 15 umount cache
}

@test "a registry that ignores Range is named, and can still be mounted in full" {
	start_proxy "$REGISTRY" --rule 'strip=Range'
	DATABAKE_RETRY_SECONDS=1 run databake mount "$PROXY/photos:v1" m --lazy
	assert_error 1 "$PROXY ignores Range" "without --lazy"
	assert is_unmounted m
	mount_image "$PROXY/photos:v1" m
	diff -r m "$PHOTOS"
}

# A file in a mount namespace stands in for the limit of a control group.
@test "directories may take most of a container's memory, and no more" {
	need_root
	need_fuse
	mkdir data
	seq -f 'data/%0200g' 3000 | xargs mkdir
	touch data/file
	databake build -q data -o img
	list_within() {
		# shellcheck disable=SC2016 # the inner shell expands them
		unshare --mount bash -ec 'mount -t tmpfs none /sys/fs/cgroup
			mkdir /sys/fs/cgroup/memory
			echo "$1" | tee /sys/fs/cgroup/memory.max >/sys/fs/cgroup/memory/memory.limit_in_bytes
			databake mount -q --lazy oci:img m >pinned
			trap "databake umount -q m >unmounted" EXIT
			stat -c %F $(seq -f m/%0200g 3000) | uniq -c' - "$1"
	}
	run list_within 1500000
	assert_matches "$output" '^ *3000 directory$'
	run list_within 500000
	assert_contains "$output" "Input/output error"
}
