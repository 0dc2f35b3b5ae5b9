#!/usr/bin/env bats
# pull --extract into a directory that an earlier one has used, as when an init container restarts.

load ../lib/common
load ../lib/build
load ../lib/forge
load ../lib/registry
load ../lib/proxy

setup() {
	common_setup
	mkdir -p data/train data/empty
	seq 20000 >data/train/rows
	echo cat >data/labels
	echo 'exit 0' >data/run.sh
	chmod +x data/run.sh
	ln -s train/rows data/link
	databake build -q data -o img -t plain >/dev/null
	databake build -q data -o img -t gzip --compress gzip --format tar >/dev/null
}

extract() {
	databake pull -q "oci:img:$1" --extract "$2" >/dev/null
}

# All that a change to a directory would show in.
state_of() {
	find "$1" -printf '%P %y %m %s %i %T@ %l\n' | sort
	find "$1" -type f -exec sha256sum {} + | sort
}

# killed_at CALL N IMAGE DIR: fails once the extraction makes fewer than N such calls.
killed_at() {
	LSAN_OPTIONS=detect_leaks=0 run strace -o /dev/null -e "trace=$1" -e "inject=$1:signal=KILL:when=$2" \
		databake pull -q "oci:img:$3" --extract "$4"
	((status == 137))
}

@test "the same extraction again succeeds, and rewrites nothing" {
	forge tar links.tar file:a/one=same hardlink:b/two=a/one file:gone=1 device:null
	forge tar upper.tar file:.wh.gone file:a/one=other
	image_of stacked links.tar upper.tar
	databake build -q data -o img -t packed --format squashfs >/dev/null
	for tag in plain gzip packed packed-squashfs stacked; do
		mkdir -p "$tag/lost+found"
		extract "$tag" "$tag"
		before=$(state_of "$tag")
		extract "$tag" "$tag"
		assert_equal "$(state_of "$tag")" "$before"
	done
}

@test "after kill -9 at any step, the same extraction leaves exactly the image's tree" {
	need strace
	kills=0
	for folder in parent/absent parent; do
		for call in mkdir,mkdirat flock symlinkat rename renameat,renameat2 unlinkat rmdir; do
			for ((n = 1; ; n++)); do
				rm -rf parent && mkdir parent
				killed_at "$call" "$n" gzip "$folder" || break
				kills=$((kills + 1))
				extract gzip "$folder"
				diff -r --no-dereference data "$folder"
				[[ $folder == parent ]] || assert_equal "$(ls -A parent)" absent
			done
		done
	done
	assert test "$kills" -ge 20
}

@test "a killed extraction is not finished over the user's file, nor for another image" {
	need strace
	mkdir volume
	killed_at renameat,renameat2 3 plain volume
	assert_equal "$(find volume -mindepth 1 -maxdepth 1 -not -name '.*' | wc -l)" 1
	name=$(basename "$(find volume/.databake-partial-*/whole -mindepth 1 -print -quit)")
	echo mine >"volume/$name"
	run extract plain volume
	assert_error 1 "$name is not from the image"
	assert_equal "$(<"volume/$name")" mine
	rm "volume/$name"

	cp -a data other && echo dog >other/labels
	databake build -q other -o img -t other >/dev/null
	run extract other volume
	assert_error 1 "not this image's tree" labels
	extract plain volume
	same_tree data volume
}

@test "a tree that differs in any way is refused, and left as it is" {
	flip_in_place() { touch -r train/rows ../stamp && flip_bit train/rows 90000 && touch -r ../stamp train/rows; }
	for tag in plain gzip; do
		while IFS='|' read -r change fault; do
			rm -rf out
			extract "$tag" out
			(cd out && eval "$change")
			before=$(state_of out)
			run extract "$tag" out
			assert_error 1 "not this image's tree" "$fault"
			assert_equal "$(state_of out)" "$before"
		done <<-CHANGES
			flip_in_place|train/rows has other content
			echo >>labels|labels has another size
			touch labels|labels has another time or mode
			chmod -x run.sh|run.sh has another time or mode
			rm labels|labels is missing
			touch empty/mine|empty/mine is not from the image
			ln -sf labels link|link has another target
			rmdir empty && ln -s ../data/empty|empty has another type
		CHANGES
	done
}

@test "the directory that an image was built from is not taken for its extraction" {
	before=$(state_of data)
	run extract plain data
	assert_error 1 "not empty"
	assert_equal "$(state_of data)" "$before"
}

# Starts an extraction into `volume` that waits for its first blob.
start_held() {
	need docker-registry
	start_registry
	databake push -q oci:img:gzip "$REGISTRY/set:v1" >/dev/null
	start_proxy "$REGISTRY" --rule 'path=/blobs/ do=hold'
	mkdir volume
	start_background first databake pull "$PROXY/set:v1" --extract volume
	wait_until 20 test -e "$PROXY_LOG.held"
}

@test "a file that appears in the directory during an extraction is neither replaced nor mixed in" {
	start_held
	echo mine >volume/labels
	touch "$PROXY_LOG.release"
	wait_until 20 process_has_ended "$SERVER_PID"
	assert_contains "$(<"$SERVER_LOG")" "something else wrote to it"
	assert_equal "$(ls -A volume) $(<volume/labels)" "labels mine"
}

@test "a second extraction waits for the first, and takes over when that is killed" {
	start_held
	start_background second databake pull "$REGISTRY/set:v1" --extract volume
	second=$SERVER_PID
	wait_until 20 grep -q "waiting for another extraction" "$SERVER_LOG"
	stop_server first KILL
	wait_until 20 process_has_ended "$second"
	same_tree data volume
}

@test "files, directories and symlinks get the times that GNU tar gives them" {
	seq 3000000 >data/large
	databake build -q data -o img -t v1 >/dev/null
	databake build -q data -o img -t v2 --compress gzip --format tar >/dev/null
	times_in() { find "$1" -mindepth 1 -printf '%P %T@\n' | sort; }
	for tag in v1 v2; do
		mkdir "tar-$tag" "volume-$tag"
		tar -xf "$(layer_file "$tag")" -C "tar-$tag"
		extract "$tag" "volume-$tag"
		extract "$tag" "new-$tag"
		assert_equal "$(times_in "volume-$tag")" "$(times_in "tar-$tag")"
		assert_equal "$(times_in "new-$tag")" "$(times_in "tar-$tag")"
	done
}

@test "where times cannot be set, the extraction warns, and succeeds twice" {
	need strace
	for _ in 1 2; do
		run strace -f -o /dev/null -e trace=utimensat -e inject=utimensat:error=EPERM env LSAN_OPTIONS=detect_leaks=0 \
			databake pull oci:img:plain --extract out
		assert_error 0 "does not take the image's file times"
	done
	same_tree data out
}
