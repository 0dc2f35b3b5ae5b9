# For tests of the mounts' cache. Load it after common, registry, proxy and mount.

# shellcheck source=tests/lib/damage.bash
source "$REPO/tests/lib/damage.bash"

# make_photos DIR COUNT: files of 110 KB that do not compress.
make_photos() {
	mkdir -p "$1"
	head -c $(($2 * 110000)) /dev/urandom | split -b 110000 -d -a 5 - "$1/"
}

# push_folder DIR NAME [OPTION...]
push_folder() {
	databake build -q "$1" -t "$REGISTRY/$2" --push "${@:3}" >/dev/null
}

cache_setup() {
	common_setup
	need docker-registry jq python3
	need_fuse
	export DATABAKE_CACHE_DIR=$PWD/cache
	mkdir m n
}

read_epochs() {
	python3 "$REPO/tests/tools/read_epochs.py" "$@"
}

cache_field() {
	databake cache info --json | jq -r ".$1"
}

cache_on_disk() {
	du -s -B1 "$DATABAKE_CACHE_DIR" | cut -f 1
}

# A layer, unlike a config, is read by ranges or is large.
layer_requests() {
	awk '$2 ~ /\/blobs\// && ($3 == 206 || $5 > 100000) { count++ } END { print count + 0 }' "$PROXY_LOG"
}

layer_bytes() {
	proxy_received /blobs/
}

has_fetched() {
	(($(layer_bytes) >= $1))
}

forget_requests() {
	: >"$PROXY_LOG"
}

# assert_between VALUE LEAST MOST
assert_between() {
	(($1 >= $2 && $1 <= $3)) || fail "$1 is not between $2 and $3"
}

# What background mounts have said since they were ready.
mount_log() {
	cat "$HOME/.local/state/databake/mount.log"
}

mount_log_has() {
	mount_log 2>/dev/null | grep -q "$1"
}
