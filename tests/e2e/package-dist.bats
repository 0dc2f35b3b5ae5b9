#!/usr/bin/env bats
# The portable tarball, in a root that holds only the C library of CentOS 7 and a shell.
# shellcheck disable=SC2016 # dollar signs are meant as text, or for another shell

load ../lib/common
load ../lib/registry
load ../lib/web
load ../lib/mount
load ../lib/packages

SYSROOT=$DATABAKE_TOOLS/old-libc/$(uname -m)-conda-linux-gnu/sysroot
FOLDER='/opt/my $tools; données'
NOBODY=65534

setup_file() {
	local tarball
	common_setup
	((EUID == 0)) && have "$SYSROOT" busybox docker-registry || return 0
	export ROOT=$BATS_FILE_TMPDIR/root
	mkdir -p "$ROOT"/{etc,usr/{bin,lib64,local/bin}} "$ROOT$FOLDER"
	mkdir -m 1777 "$ROOT/tmp"
	ln -s usr/bin "$ROOT/bin"
	cp -a "$SYSROOT/lib64/" "$ROOT"
	ln -s lib64 "$ROOT/lib"
	cp -a "$SYSROOT/usr/lib64/gconv" "$ROOT/usr/lib64"
	cp "$SYSROOT"/usr/bin/{getconf,iconv} /usr/bin/busybox "$ROOT/usr/bin"
	/usr/bin/busybox --install -s "$ROOT/usr/bin"
	tarball=$(databake_tarball)
	tar -C "$ROOT$FOLDER" --strip-components=1 -xf "$tarball"
	ln -s "../../..$FOLDER/bin/databake" "$ROOT/usr/local/bin/first"
	ln -s first "$ROOT/usr/local/bin/databake"
	start_registry
}

setup() {
	common_setup
	need_root
	need "$SYSROOT" busybox docker-registry
	rm -rf "$ROOT/work"
	mkdir -m 777 "$ROOT/work"
	cd "$ROOT/work" || return
}

@test "the root is too old for the bare program" {
	assert_equal "$(in_root "$ROOT" $NOBODY getconf GNU_LIBC_VERSION)" "glibc 2.17"
	cp "$DATABAKE" bare
	run ! in_root "$ROOT" $NOBODY ./bare --version
	assert_contains "$output" "error while loading shared libraries"
}

@test "the tarball runs the main job there without root, through links to a directory with an awkward name" {
	make_main_job .
	run --separate-stderr in_root "$ROOT" $NOBODY sh main-job "$REGISTRY/old:v1"
	assert_main_job . "$REGISTRY/old:v1"
}

@test "it starts by any path, and whatever PATH and LD_LIBRARY_PATH say" {
	local way
	ln -s "$FOLDER/bin" linked
	for way in linked/databake 'cd linked; ./databake' 'cd linked; sh databake' 'PATH=/none /usr/local/bin/databake' \
		'LD_LIBRARY_PATH=/lib64 databake'; do
		assert_equal "$(in_root "$ROOT" $NOBODY sh -c "$way --version")" "$(databake --version)"
	done
	cp "$ROOT$FOLDER/bin/databake" copied
	run in_root "$ROOT" $NOBODY ./copied --version
	assert_error 1 "instead of copying it"
}

@test "it finds the certificate authorities where RHEL, Fedora, SUSE, Alpine and Debian keep them" {
	need nginx openssl
	local bundle
	echo text >a.txt
	start_tls_nginx "$PWD"
	run in_root "$ROOT" $NOBODY databake build "$WEB/a.txt" -o layout
	assert_error 1 certificate
	for bundle in pki/tls/certs/ca-bundle.crt pki/ca-trust/extracted/pem/tls-ca-bundle.pem ssl/ca-bundle.pem \
		ssl/cert.pem ssl/certs/ca-certificates.crt; do
		install -D -m 644 ca.pem "$ROOT/etc/$bundle"
		in_root "$ROOT" $NOBODY databake build -q "$WEB/a.txt" -o layout
		rm "$ROOT/etc/$bundle"
	done
}

@test "it resolves names by DNS, and brings its own charsets" {
	need ip
	python3 "$REPO/tests/tools/make_archive.py" a.tar "$(iconv -t GBK <<<'数据=1')"
	echo 'nameserver 127.0.0.1' >"$ROOT/etc/resolv.conf"
	# A module of the host's that loads, and one that is absent
	echo 'hosts: files db myhostname dns' >"$ROOT/etc/nsswitch.conf"
	with_private_dns "$PWD" in_root "$ROOT" $NOBODY databake build http://data.test/a.tar --charset GBK -o layout
	assert_equal "$(databake cat oci:layout 数据)" 1
}

@test "a program that it starts gets the user's environment, and runs on the host's libraries" {
	local settings
	install -D /dev/stdin bin/ssh <<-'SH'
		#!/bin/sh
		env | grep -v '^_=\|^SHLVL=' | sort >"$SEEN"
		printf 数据 | iconv -f UTF-8 -t GBK | iconv -f GBK -t UTF-8 >>"$SEEN"
		getconf GNU_LIBC_VERSION >>"$SEEN"
		exit 255
	SH
	for settings in A=1 'GCONV_PATH=/usr/lib64/gconv LD_LIBRARY_PATH=/lib64'; do
		rm -f direct started
		run with_private_dns "$PWD" in_root "$ROOT" $NOBODY sh -c "export PATH=/work/bin:\$PATH DATABAKE_RETRY_SECONDS=1 $settings
			SEEN=direct ssh; SEEN=started databake build git+ssh://127.0.0.1/a.git -o layout"
		assert_contains "$(<started)" "数据glibc 2.17"
		diff <(grep -v ^SEEN= direct) <(grep -v ^SEEN= started)
	done
}

@test "the checksum file is sha256sum's, and the tarball has one directory with man pages and licences" {
	local tarball
	tarball=$(databake_tarball)
	(cd "${tarball%/*}" && sha256sum --check --strict "$tarball.sha256")
	assert_equal "$(tar -tf "$tarball" | cut -d / -f 1 | uniq).tar.gz" "${tarball##*/}"
	assert test -s "$ROOT$FOLDER/share/man/man1/databake-build.1"
	assert test -s "$ROOT$FOLDER/share/doc/databake/bundled/libc6.copyright"
}

@test "on this machine, a user who is not root mounts with it through the host's fusermount3" {
	need_fuse
	need fusermount3 jq
	make_main_job .
	cp -al "$ROOT$FOLDER" portable
	run as_user '
		PATH=$PWD/portable/bin:$PATH
		databake build -q data -o layout
		pid=$(databake mount --json oci:layout mnt | jq .pid)
		diff -r data mnt
		grep -q portable/lib/libfuse3 "/proc/$pid/maps"
		test "$(cat "/proc/$pid/comm")" = databake
		databake umount mnt'
	assert_success
}
