#!/usr/bin/env bats
# How a lazy mount notices an epoch, takes advice from its readers, and behaves towards its registry.

load ../lib/common
load ../lib/registry
load ../lib/proxy
load ../lib/mount
load ../lib/cache

setup_file() {
	common_setup
	have docker-registry || return 0
	export PHOTOS=$PWD/photos
	start_registry
	make_photos "$PHOTOS" 400
	push_folder "$PHOTOS" photos:v1
}

setup() {
	cache_setup
}

# look_at COUNT: reads so many files, spread over the dataset.
look_at() {
	find m -type f | sort | awk -v step=$((400 / $1)) 'NR % step == 0' | shuf --random-source="$DATABAKE" | xargs cat >/dev/null
}

@test "scattered reads fill the cache in large ranges, a few looks do not, and none turns that off" {
	start_proxy "$REGISTRY"
	mount_image "$PROXY/photos:v1" m --lazy
	look_at 10
	refute databake mount --check --cached m
	assert_between "$(layer_bytes)" 1000000 3000000
	look_at 50
	wait_until 30 databake mount --check --cached m
	assert_between "$(layer_bytes)" 44000000 47000000
	assert_between "$(layer_requests)" 40 140
	assert diff -r m "$PHOTOS"
	databake umount m
	databake cache prune
	forget_requests
	mount_image "$PROXY/photos:v1" m --lazy --prefetch=none
	look_at 50
	sleep 1
	assert_between "$(layer_bytes)" 5000000 9000000
}

@test "the example's sampler keeps DistributedSampler's order, and its files arrive before they are read" {
	need_python_module torch
	start_proxy "$REGISTRY"
	mount_image "$PROXY/photos:v1" m --lazy --prefetch=none
	PYTHONPATH=$REPO/examples/pytorch /usr/bin/python3 -B - <<-'PYTHON'
		import pathlib
		from torch.utils.data import DataLoader, DistributedSampler
		from announcing_sampler import AnnouncingSampler

		paths = sorted(path for path in pathlib.Path("m").rglob("*") if path.is_file())
		plain = DistributedSampler(paths, num_replicas=4, rank=1)
		quiet = AnnouncingSampler(DistributedSampler(paths, num_replicas=4, rank=1), lambda index: "absent", ahead=7)
		for epoch in 0, 1:
		    plain.set_epoch(epoch), quiet.set_epoch(epoch)
		    assert [int(index) for index in DataLoader(range(400), sampler=quiet)] == list(plain) and len(quiet) == 100
		next(iter(AnnouncingSampler(plain, paths.__getitem__, ahead=49)))
	PYTHON
	wait_until 20 has_fetched $((50 * 110000))
	assert_between "$(layer_bytes)" 5500000 8500000
}

@test "mounts of one image on one cache fetch it once" {
	local number readers=()
	start_proxy "$REGISTRY"
	for number in 1 2 3; do mount_image "$PROXY/photos:v1" "m$number" --lazy; done
	for number in 1 2 3; do
		read_epochs "m$number" "$PHOTOS" >/dev/null &
		readers+=($!)
	done
	for number in "${readers[@]}"; do wait "$number"; done
	assert_between "$(layer_bytes)" 44000000 48500000
}

@test "a cached image mounts by its digest while the registry is down, and by its tag does not" {
	local digest
	start_proxy "$REGISTRY"
	digest=$(databake inspect --json "$REGISTRY/photos:v1" | jq -r .digest)
	mount_image "$PROXY/photos:v1" m --prefetch
	wait_until 30 databake mount --check --cached m
	databake umount m
	stop_server "proxy-${PROXY#*:}"
	mount_image "$PROXY/photos@$digest" m --lazy
	assert diff -r m "$PHOTOS"
	run databake mount --lazy "$PROXY/photos:v1" other
	assert_status 1
}

@test "a reader that waits for a silent registry can be killed" {
	local reader flag
	start_proxy "$REGISTRY" --rule "path=/blobs/ while=silent do=hold"
	mount_image "$PROXY/photos:v1" m --lazy
	find m -type f | sort >names
	touch "$PROXY_LOG.silent"
	for flag in 100:fullblock 200:direct; do
		rm -f "$PROXY_LOG.held"
		dd if="$(sed -n "${flag%:*}p" names)" "iflag=${flag#*:}" of=/dev/null bs=1M 3>&- &
		reader=$!
		wait_until 10 test -e "$PROXY_LOG.held"
		kill "$reader"
		wait_until 10 process_has_ended "$reader"
	done
	rm "$PROXY_LOG.silent"
}

@test "a lookup that waits for the registry holds up no other in its directory" {
	mkdir flat
	seq 1000 1199 | xargs -I {} truncate -s 20000 flat/{}
	databake build -q flat -t "$REGISTRY/flat:v1" --push --layer-size 500K
	start_proxy "$REGISTRY" --rule 'path=blobs while=silent do=hold'
	mount_image "$PROXY/flat:v1" m --lazy
	stat m/1199
	touch "$PROXY_LOG.silent"
	start_background waiting stat m/1100
	wait_until 20 test -e "$PROXY_LOG.held"
	timeout -s KILL 10 stat m/1198 3>&- &
	local other=$!
	wait_until 5 eval "! kill -0 $other 2>/dev/null"
	wait "$other"
	rm "$PROXY_LOG.silent"
	touch "$PROXY_LOG.release"
}

@test "lookups that wait in a crowd fetch all the metadata, and the same ones in turn do not" {
	mkdir -p many/{10..49}
	printf '%s\n' many/{10..49}/a-name-that-is-long-enough-to-fill-a-directory-{1000..1999} | xargs touch
	databake build -q many -t "$REGISTRY/many:v1" --push
	start_proxy "$REGISTRY" --rule 'path=blobs do=delay:0.2'
	local names=(m/{10..15}/a-name-that-is-long-enough-to-fill-a-directory-1500)
	mount_image "$PROXY/many:v1" m --lazy
	stat "${names[@]}" >/dev/null
	sleep 1
	assert_between "$(layer_bytes)" 1 1500000
	databake umount m
	databake cache prune
	forget_requests
	mount_image "$PROXY/many:v1" m --lazy
	printf '%s\n' "${names[@]}" | xargs -P 6 -n 1 stat >/dev/null
	wait_until 20 has_fetched 3500000
}
