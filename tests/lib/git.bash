# Git hosts on loopback. The names start with FORGE_ because common.bash clears every GIT_ variable.

# start_forge [NAME [CERTIFICATE KEY]]: git-http-backend with an LFS stand-in (tests/tools/git_server.py).
# Exports FORGE (its address), FORGE_ROOT and FORGE_LOG.
start_forge() {
	local name=${1:-forge} port scheme=http
	(($# < 3)) || scheme=https
	port=$(free_port)
	FORGE_ROOT=$(scope_dir)/$name
	mkdir -p "$FORGE_ROOT/quirks"
	start_server "$name" "$port" python3 "$REPO/tests/tools/git_server.py" "$port" "$FORGE_ROOT" "${@:2}" || return
	export FORGE=$scheme://127.0.0.1:$port FORGE_ROOT FORGE_LOG=$SERVER_LOG
}

# forge_quirk NAME [VALUE]: git_server.py lists them.
forge_quirk() {
	echo "${2-}" >"$FORGE_ROOT/quirks/$1"
}

# commit_all DIR: commits everything in it, first making it a repository on the branch main if need be.
commit_all() {
	[[ -e $1/.git ]] || git init -q -b main "$1"
	git -C "$1" add -A
	git -C "$1" -c user.name=test -c user.email=test@example.invalid commit -q --allow-empty -m data
}

# track_with_lfs DIR PATTERN...: before commit_all, has the real git-lfs client take these files.
track_with_lfs() {
	[[ -e $1/.git ]] || git init -q -b main "$1"
	(cd "$1" && git lfs install --local && git lfs track "${@:2}") >/dev/null
}

# publish DIR NAME: pushes every branch and tag, and their LFS objects, to $FORGE/NAME.git.
publish() {
	git init -q --bare -b main "$FORGE_ROOT/$2.git"
	git -C "$1" -c lfs.locksverify=false push -q --force "$FORGE/$2.git" 'refs/heads/*' 'refs/tags/*'
}

# forge_stands_in_for ADDRESS: git and databake, in this HOME, go to the forge for https://github.com/ or the like.
forge_stands_in_for() {
	git config --global --add "url.$FORGE/.insteadOf" "$1"
}

# start_sshd: a real sshd for the current user, with programs from SSHD_ROOT/bin. Sets SSHD_ROOT and SSHD_PORT.
# ssh finds its files through the password database, not HOME, so GIT_SSH_COMMAND names SSHD_ROOT/ssh_config instead.
start_sshd() {
	SSHD_ROOT=$(scope_dir)/sshd
	SSHD_PORT=$(free_port)
	mkdir -p "$SSHD_ROOT/bin"
	((EUID != 0)) || mkdir -p /run/sshd
	ssh-keygen -q -t ed25519 -N '' -f "$SSHD_ROOT/host"
	ssh-keygen -q -t ed25519 -N '' -f "$SSHD_ROOT/user"
	echo "[127.0.0.1]:$SSHD_PORT $(<"$SSHD_ROOT/host.pub")" >"$SSHD_ROOT/known_hosts"
	printf '%s\n' "ListenAddress 127.0.0.1:$SSHD_PORT" "HostKey $SSHD_ROOT/host" "PidFile none" "StrictModes no" \
		"AuthorizedKeysFile $SSHD_ROOT/user.pub" "PermitUserRC no" "PasswordAuthentication no" \
		"KbdInteractiveAuthentication no" "SetEnv PATH=$SSHD_ROOT/bin:/usr/bin:/bin HOME=$SSHD_ROOT" \
		>"$SSHD_ROOT/sshd_config"
	printf '%s\n' "UserKnownHostsFile $SSHD_ROOT/known_hosts" "GlobalKnownHostsFile /dev/null" \
		"IdentityFile $SSHD_ROOT/key" "KexAlgorithms curve25519-sha256" "Port $SSHD_PORT" >"$SSHD_ROOT/ssh_config"
	cp "$SSHD_ROOT/user" "$SSHD_ROOT/key"
	export GIT_SSH_COMMAND="ssh -F '$SSHD_ROOT/ssh_config'"
	start_server sshd "$SSHD_PORT" "$(command -v sshd)" -D -e -f "$SSHD_ROOT/sshd_config" || return
	ssh -n -F "$SSHD_ROOT/ssh_config" -o BatchMode=yes 127.0.0.1 true ||
		unavailable "needs an account that may log in over SSH, and $(id -un) may not"
}
