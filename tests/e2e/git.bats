#!/usr/bin/env bats
# Git sources against git-http-backend and sshd. The oracle is a checkout made by git itself.

load ../lib/common
load ../lib/git
load ../lib/same_image

setup() {
	common_setup
	need git python3
	export DATABAKE_RETRY_SECONDS=1
	start_forge
	mkdir -p repo/data/train scratch
	echo first >repo/data/train/a.txt
	echo readme >repo/README
	commit_all repo
}

tag() {
	git -C repo -c user.name=test -c user.email=test@example.invalid tag "$@"
}

# add_submodule PARENT PATH URL DIR: records DIR's commit, and puts a copy of it at PATH.
add_submodule() {
	git clone -q "$4" "$1/$2"
	git config -f "$1/.gitmodules" "submodule.$2.path" "$2"
	git config -f "$1/.gitmodules" "submodule.$2.url" "$3"
	commit_all "$1" 2>/dev/null
}

largest_pack() {
	awk '$1 == "pack" && $3 > most { most = $3 } END { print most }' "$FORGE_LOG"
}

@test "a repository gives the image of its checkout, whatever the user's line-ending settings" {
	printf '#!/bin/sh\n' >repo/run.sh
	chmod +x repo/run.sh
	ln -s data/train/a.txt repo/link
	touch repo/empty "repo/data/"$'new\nline' "repo/data/"$'\xff 数据'
	printf 'a\nb\n' | tee repo/data/train/windows.bat >repo/data/train/unix.csv
	printf '%s\n' "\$Id\$" >repo/data/stamped.c
	printf '* text=auto\n*.bat eol=crlf\n' >repo/.gitattributes
	echo '*.c ident' >repo/data/.gitattributes
	echo README >repo/.databakeignore
	head -c 3000000 /dev/urandom >repo/data/big.bin
	commit_all repo
	publish repo set
	git clone -q "$FORGE/set.git" checkout
	assert grep -q $'\r' checkout/data/train/windows.bat
	git config --global core.autocrlf true
	assert_same_image checkout "git+$FORGE/set.git"
	assert_same_image checkout "$FORGE/set.git"
	assert_same_image checkout/data "$FORGE/set.git#path=data"
	echo uncommitted >repo/data/train/a.txt
	echo '* eol=crlf' >repo/.gitattributes
	assert_same_image checkout "git+file://$PWD/repo"
}

@test "eol and ident give the bytes of a checkout, for every kind of content" {
	local rule number=0
	mkdir kinds
	printf 'a\r\nb\n' >kinds/mixed
	printf '\n\1\2\3\n' >kinds/control
	: >kinds/empty
	# shellcheck disable=SC2016
	{
		printf '$Id$\n$$ $Id$Id$ $Id: old $ $Id:$ $Id: of another system $\n$Id: open\n$ $Id' >kinds/keywords
		printf 'x=$Identity\ny=$z\n' >kinds/script
		printf '$Id$\0\n' >kinds/binary
	}
	for number in {1..6}; do cp -r kinds "repo/$number"; done
	commit_all repo
	number=0
	for rule in eol=crlf 'text=auto eol=crlf' '-text eol=crlf' ident 'ident eol=crlf' 'ident text=auto eol=crlf'; do
		echo "$((++number))/* $rule"
	done >repo/.gitattributes
	git -C repo add .gitattributes
	git -C repo -c user.name=test -c user.email=test@example.invalid commit -qm attributes
	git clone -q repo checkout
	assert_same_image checkout "git+file://$PWD/repo"
}

@test "the system's configuration is found as git finds it" {
	git config -f system "url.file://$PWD/.insteadOf" "$FORGE/"
	GIT_CONFIG_NOSYSTEM=0 GIT_CONFIG_SYSTEM=$PWD/system assert_same_image repo "git+$FORGE/repo"
	GIT_CONFIG_SYSTEM=$PWD/system refuse_source "git+$FORGE/repo"
}

@test "a branch, a tag and a commit each pick their own files" {
	local first ref
	first=$(git -C repo rev-parse HEAD)
	git clone -q repo old
	echo second >repo/data/train/a.txt
	commit_all repo
	git clone -q repo middle
	git -C repo branch release/2024/spring
	tag -a -m annotated v1.0
	echo third >repo/data/train/a.txt
	commit_all repo
	publish repo set
	for ref in release/2024/spring v1.0 refs/tags/v1.0; do
		assert_same_image middle "$FORGE/set.git#ref=$ref"
	done
	assert_same_image old "$FORGE/set.git#ref=$first"
	assert_same_image old "$FORGE/set.git#ref=${first:0:8}"
	assert_same_image old "git+file://repo#ref=${first:0:8}"
	git -C "$FORGE_ROOT/set.git" config uploadpack.allowTipSHA1InWant true
	assert_same_image old "$FORGE/set.git#ref=$first"
}

@test "history is fetched only from a server that cannot leave it out" {
	pkg-config --atleast-version 1.7 libgit2 || unavailable "needs libgit2 1.7"
	head -c 1000000 /dev/urandom >repo/gone.bin
	commit_all repo
	rm repo/gone.bin
	commit_all repo
	commit_all repo
	publish repo set
	git -C "$FORGE_ROOT/set.git" config uploadpack.allowAnySHA1InWant true
	assert_same_image repo "$FORGE/set.git"
	assert_same_image repo "$FORGE/set.git#ref=$(git -C repo rev-parse HEAD~)"
	assert test "$(largest_pack)" -lt 10000
	forge_quirk no-shallow
	assert_same_image repo "$FORGE/set.git"
	assert test "$(largest_pack)" -gt 1000000
}

@test "pasted web addresses name a repository, a branch with slashes, and a directory or file" {
	git -C repo branch feature/data
	tag feature
	git clone -q repo old
	echo second >repo/data/train/a.txt
	commit_all repo
	publish repo acme/set
	forge_stands_in_for https://github.com/
	forge_stands_in_for https://gitee.com/
	forge_stands_in_for https://gitlab.com/group/
	assert_same_image repo 'https://github.com/acme/set?tab=readme-ov-file#readme'
	assert_same_image repo https://gitee.com/acme/set/
	assert_same_image repo https://gitlab.com/group/acme/set
	assert_same_image old/data https://github.com/acme/set/tree/feature/data/data
	assert_same_image old/data/train 'https://gitlab.com/group/acme/set/-/tree/feature/data/data/train?ref_type=heads'
	assert_same_image repo/data/train/a.txt https://github.com/acme/set/blob/main/data/train/a.txt
}

@test "an archive named by path is unpacked" {
	tar -C repo -czf repo/data.tar.gz data
	commit_all repo
	assert_same_image repo/data.tar.gz "git+file://repo#path=data.tar.gz"
}

@test "a wrong ref, path or repository is named, with the nearest one" {
	tag both
	commit_all repo
	git -C repo branch both
	publish repo set
	git init -q --bare "$FORGE_ROOT/bare.git"
	refuse_source "$FORGE/set.git#ref=mian"
	assert_error 1 "named mian" "did you mean main?"
	refuse_source "$FORGE/set.git#ref=$(printf '%040d' 7)"
	assert_error 1 "no branch, tag or commit"
	refuse_source "$FORGE/set.git#ref=both"
	assert_error 1 "both a branch and a tag" "refs/tags/both"
	refuse_source "$FORGE/set.git#path=data/trian"
	assert_error 1 "has no data/trian" "did you mean data/train?"
	refuse_source "$FORGE/set.git#branch=main"
	assert_error 2 "#ref="
	refuse_source "$FORGE/absent.git"
	assert_error 1 404 DATABAKE_GIT_TOKEN
	refuse_source "$FORGE/bare.git"
	assert_error 1 "no commits"
	refuse_source git+file://repo/data
	assert_error 1 "not a Git repository" "#path="
}

@test "links are followed within the repository, and never out of it" {
	mkdir repo/shared
	echo labels >repo/shared/labels.csv
	ln -s ../shared repo/data/shared
	ln -s shared/labels.csv repo/data/labels.csv
	commit_all repo
	assert_same_image repo/data "git+file://repo#path=data" --follow-symlinks
	ln -s "$PWD/repo/README" repo/data/out
	ln -s .. repo/data/train/loop
	commit_all repo
	refuse_source git+file://repo --follow-symlinks --exclude loop
	assert_error 1 data/out "leads out"
	refuse_source git+file://repo --follow-symlinks --exclude out
	assert_error 1 data/train/loop "leads back"
}

@test "a token comes from the address, the environment, a header, netrc or a credential helper, and is never shown" {
	local host=${FORGE#http://}
	publish repo set
	forge_quirk token s3cret
	refuse_source "$FORGE/set.git"
	assert_error 1 401 DATABAKE_GIT_TOKEN
	refuse_source "http://me:wr0ng@$host/set.git" -v
	assert_error 1 401 "token is valid"
	refute_contains "$output" wr0ng
	refuse_source "git+http://me:a#wr0ng@$host/set.git"
	assert_error 2 %23
	refute_contains "$output" wr0ng
	run databake build -v --json "http://me:s3cret@$host/set.git" -o out
	assert_success
	refute_contains "$output" s3cret
	refute grep -rq s3cret out
	DATABAKE_GIT_TOKEN=$'s3cret\n' assert_same_image repo "$FORGE/set.git"
	assert_same_image repo "$FORGE/set.git" --header "Authorization: Bearer s3cret"
	echo "machine 127.0.0.1 login me password s3cret" >netrc
	NETRC=$PWD/netrc assert_same_image repo "$FORGE/set.git"
	NETRC=$PWD/netrc assert_same_image repo "http://me@$host/set.git"
	echo "http://me:s3cret@$host" >stored
	git config --global credential.helper "store --file $PWD/stored"
	assert_same_image repo "$FORGE/set.git"
}

@test "a login does not follow a redirect to another host" {
	local new=$FORGE new_log=$FORGE_LOG
	publish repo set
	start_forge old
	forge_quirk moved "$new"
	DATABAKE_GIT_TOKEN=s3cret assert_same_image repo "$FORGE/set.git"
	assert grep -q s3cret "$FORGE_LOG"
	refute grep -q s3cret "$new_log"
}

@test "a private authority is trusted through --ca-file, and a proxy is used" {
	need openssl
	local plain=$FORGE
	publish repo set
	http_proxy=$plain assert_same_image repo http://git.invalid/set.git
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem -out ca.pem \
		-addext subjectAltName=IP:127.0.0.1 2>/dev/null
	start_forge secure "$PWD/ca.pem" "$PWD/key.pem"
	GIT_SSL_CAINFO=$PWD/ca.pem publish repo set
	refuse_source "$FORGE/set.git"
	assert_error 1 --ca-file
	assert_same_image repo "$FORGE/set.git" --ca-file ca.pem
}

@test "nested submodules are fetched at their commits, and the login stays with its host" {
	local other=$FORGE other_log=$FORGE_LOG
	mkdir inner outer
	echo inner >inner/i.txt
	commit_all inner
	echo outer >outer/o.txt
	commit_all outer
	add_submodule outer inner "$other/inner.git" inner
	add_submodule repo data/outer ../outer.git outer
	echo later >inner/i.txt
	commit_all inner
	publish inner inner
	start_forge home
	publish outer acme/outer
	publish repo acme/set
	git clone -q --recurse-submodules "$FORGE/acme/set.git" checkout
	assert_equal "$(<checkout/data/outer/inner/i.txt)" inner
	forge_quirk token s3cret
	git config --global credential.helper '!f() { echo username=any; echo password=s3cret; }; f'
	export DATABAKE_GIT_TOKEN=s3cret
	assert_same_image checkout "$FORGE/acme/set.git"
	assert_same_image checkout/data/outer/inner "$FORGE/acme/set.git#path=data/outer/inner"
	echo s3cret >"$BATS_TEST_TMPDIR/forge/quirks/token"
	refuse_source "$FORGE/acme/set.git"
	assert_error 1 "submodule data/outer/inner" 401 "no other host"
	refute grep -q s3cret "$other_log"
	stop_servers
	assert_same_image checkout git+file://checkout
}

@test "a remote repository cannot pull in one from this machine, and an excluded submodule is not fetched" {
	local url
	git clone -q repo private
	add_submodule repo stolen unset private
	for url in "$PWD/private" "file://$PWD/private" "../../..$PWD/private" "ext::touch $PWD/ran" \
		"ssh://-oProxyCommand=touch ran/x"; do
		git config -f repo/.gitmodules submodule.stolen.url "$url"
		commit_all repo
		publish repo set
		refuse_source "$FORGE/set.git"
		assert_error 1 "submodule stolen"
	done
	refute test -e ran
	assert_same_image repo "$FORGE/set.git" --exclude stolen
}

@test "a cut pack is fetched again, and a silent server ends the build" {
	publish repo set
	forge_quirk cut-pack 2
	assert_same_image repo "$FORGE/set.git" --scratch scratch
	assert_equal "$(<"$FORGE_ROOT/quirks/cut-pack")" 0
	forge_quirk stall-pack
	DATABAKE_STALL_SECONDS=0.5 refuse_source "$FORGE/set.git" --scratch scratch
	assert_error 1 "tried"
	assert_equal "$(ls -A scratch)" ""
}

@test "Ctrl-C during a fetch leaves nothing in scratch" {
	publish repo set
	forge_quirk stall-pack
	start_background build env --default-signal=INT databake build "$FORGE/set.git" --scratch scratch -o out
	wait_until 20 grep -q '^pack' "$FORGE_LOG"
	assert_not_equal "$(ls -A scratch)" ""
	kill -INT "$SERVER_PID"
	wait_until 10 process_has_ended "$SERVER_PID"
	assert_equal "$(ls -A scratch)" ""
}

@test "SSH takes a key from a file or the agent, and checks the host's" {
	need sshd ssh ssh-agent
	start_sshd
	git clone -q --bare repo "it's a \$set!.git"
	local address
	address="git+ssh://$(id -un)@127.0.0.1:$SSHD_PORT$PWD/it's a \$set!.git"
	assert_same_image repo "$address"
	assert_same_image repo "$(id -un)@127.0.0.1:$PWD/repo/.git"
	refuse_source "$address/absent"
	assert_error 1 "does not appear to be a git repository"
	rm "$SSHD_ROOT/key"
	refuse_source "$address"
	assert_error 1 "Permission denied" ssh-add
	export SSH_AUTH_SOCK=$BATS_TEST_TMPDIR/agent
	start_background agent ssh-agent -D -a "$SSH_AUTH_SOCK"
	wait_until 10 ssh-add -q "$SSHD_ROOT/user" 2>/dev/null
	assert_same_image repo "$address"
	: >"$SSHD_ROOT/known_hosts"
	refuse_source "$address"
	assert_error 1 "Host key verification failed" known_hosts
}

@test "a silent SSH peer ends the build" {
	GIT_SSH_COMMAND='sleep 600; :' DATABAKE_STALL_SECONDS=0.3 refuse_source git@git.invalid:set.git --scratch scratch
	assert_error 1 "no answer"
	assert_equal "$(ls -A scratch)" ""
}

@test "a few trees that describe a trillion paths are refused" {
	local object kind=100644\ blob
	object=$(git -C repo rev-parse HEAD:README)
	for _ in 1 2 3 4 5 6; do
		object=$(printf "$kind $object\t%s\n" {100..199} | git -C repo mktree)
		kind="040000 tree"
	done
	tag bomb "$(git -C repo -c user.name=test -c user.email=test@example.invalid commit-tree -m bomb "$object")"
	refuse_source "git+file://repo#ref=bomb" --include absent
	assert_error 1 "10,000 paths for each"
}
