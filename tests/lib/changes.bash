# Checks of sources that change during a build, for local directories and NFS. Load it after common.

# build_around SOURCE COMMAND [FLAG...]: runs COMMAND after SOURCE is listed and before it is read. Sources are listed
# in order, so the command can pose as the ssh of a second one.
build_around() {
	need git
	echo readme >README
	git init -q && git add README && git -c user.name=test -c user.email=test@example.invalid commit -q --allow-empty -m a
	GIT_SSH_COMMAND="$2; git upload-pack .; :" run databake build "$1" git@second:source -o out "${@:3}"
}

# refuses_changes_to_unread SOURCE DIR
refuses_changes_to_unread() {
	local name change
	while read -r name change; do
		rm -rf "$2/unread" out
		mkdir -p "$2/unread/folder"
		touch "$2/unread/empty"
		ln -s empty "$2/unread/link"
		build_around "$1" "(cd $2/unread; $change)" --exclude '*.tmp' --file out.sqfs </dev/null
		if [[ $name == - ]]; then
			assert_success || return
		else
			assert_error 1 "unread/$name" "changed during the build" || return
		fi
	done <<-CHANGES
		empty echo data >empty
		empty rm empty
		empty chmod +x empty
		link ln -sfn folder link
		link rm link
		folder touch folder/new
		folder rmdir folder
		- touch empty folder/new.tmp
	CHANGES
}

# finds_moving_folder_once SOURCE DIR: moves a directory to and fro for a moment, and at last without end.
finds_moving_folder_once() {
	local count moves
	mkdir -p "$2"/moving/{a/batch,z} "$2"/moving/m{1..100}
	echo data | tee "$2"/moving/{a/batch,a,z,m{1..100}}/file >/dev/null
	count=$(find "$2" -type f | wc -l)
	for moves in 50 50 50 1000000; do
		rm -f started ended
		start_background mover python3 -c 'import os, sys, time
a, z = sys.argv[1] + "/a/batch", sys.argv[1] + "/z/batch"
open("started", "w").close()
for _ in range(int(sys.argv[2])):
    os.rename(a, z); time.sleep(0.001); os.rename(z, a); time.sleep(0.001)
open("ended", "w").close()' "$2/moving" $moves
		wait_until 20 test -e started
		run --separate-stderr databake build "$1" --dry-run --json
		if ((${status-})); then
			assert_error 1 "keeps changing" || return
		else
			assert_equal "$(jq .files <<<"${output-}")" "$count" || return
		fi
		((moves > 50)) || wait_until 20 test -e ended
	done
}
