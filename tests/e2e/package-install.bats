#!/usr/bin/env bats
# `make install` and the Debian package. Nothing here writes to this machine's own directories.
# shellcheck disable=SC2016 # dollar signs are for another shell

load ../lib/common
load ../lib/registry
load ../lib/packages

# The program under test, as it is.
make_with_program() {
	make -s -C "$REPO" -o all BUILD="${DATABAKE%/*}" "$@"
}

@test "make install into a prefix gives a program that runs the main job, and a man page that man finds" {
	need docker-registry man
	start_registry
	make_main_job .
	make_with_program install PREFIX="$PWD/it's mine"
	export PATH="$PWD/it's mine/bin:/usr/bin"
	assert_equal "$(command -v databake)" "$PWD/it's mine/bin/databake"
	run --separate-stderr sh main-job "$REGISTRY/installed:v1"
	assert_main_job . "$REGISTRY/installed:v1"
	assert_equal "$(man -w databake-build)" "$PWD/it's mine/share/man/man1/databake-build.1"
}

@test "make install keeps inside DESTDIR whatever the umask, and make uninstall removes only its files" {
	install -D /dev/null stage/usr/share/man/man1/databake-plugin.1
	(umask 077 && make_with_program install DESTDIR="$PWD/stage" PREFIX=/usr)
	assert_equal "$(find stage ! -perm -044)" ""
	assert test -x stage/usr/bin/databake
	assert test -s stage/usr/share/zsh/site-functions/_databake
	make_with_program uninstall DESTDIR="$PWD/stage" PREFIX=/usr
	assert_equal "$(find stage ! -type d)" stage/usr/share/man/man1/databake-plugin.1
}

# The files of a package's dependencies, and of theirs, that are libraries.
libraries_needed_by() {
	local direct
	mapfile -t direct < <(dpkg-deb -f "$1" Depends | tr , '\n' | awk '{ print $1 }')
	apt-cache -o Dir::Cache=/dev/null -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=/dev/null depends \
		--installed --recurse --important "${direct[@]}" | grep '^[a-z]*lib' | xargs dpkg -L | grep '^\(/usr\)\?/lib.*\.so'
}

@test "dpkg installs the package, which runs the main job and leaves nothing when purged" {
	need_root
	need docker-registry dpkg-shlibdeps
	local deb
	start_registry
	make_main_job .
	deb=$("$REPO/packaging/deb" "$DATABAKE" "$PWD/out")
	mkdir changes
	run --separate-stderr unshare --mount sh -ec '
		mount -t tmpfs tmpfs changes
		for folder in /usr /var/lib/dpkg; do
			mkdir -p "changes$folder/upper" "changes$folder/work"
			mount -t overlay overlay -o "lowerdir=$folder,upperdir=changes$folder/upper,workdir=changes$folder/work" $folder
		done
		dpkg --log=/dev/null --no-triggers --path-include="*" --install "$1" >&2
		test -z "$(dpkg --verify databake)"
		ls /usr/share/man/man1/databake-build.1.gz /usr/share/zsh/vendor-completions/_databake >&2
		PATH=/usr/bin sh main-job "$2"
		dpkg --log=/dev/null --no-triggers --purge databake >&2
		test -z "$(find changes/usr/upper -type f)"' sh "$deb" "$REGISTRY/deb:v1"
	assert_main_job . "$REGISTRY/deb:v1"

	# Its dependencies alone must bring every library.
	mkdir -p bare/usr/{bin,lib,lib64} bare/work
	ln -s -t bare usr/{bin,lib,lib64}
	libraries_needed_by "$deb" | tar -cf - --no-recursion -T - 2>/dev/null | tar -C bare --keep-directory-symlink -xf -
	dpkg-deb -x "$deb" bare
	assert_equal "$(chroot bare /usr/bin/databake --version)" "$(databake --version)"
}
