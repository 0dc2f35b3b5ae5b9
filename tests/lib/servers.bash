# Background servers on loopback. The caller defines scope_dir, which holds their logs and process ids.

port_is_open() {
	(exec 9<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

# Prints an unused port below the kernel's ephemeral range, so that no client takes it before the server does.
# Test files that run side by side claim theirs in a shared directory.
free_port() {
	local port claims
	claims=${TEST_RUN_DIR:-$(scope_dir)}/ports
	mkdir -p "$claims"
	while :; do
		port=$((10000 + SRANDOM % 22000))
		! port_is_open "$port" && mkdir "$claims/$port" 2>/dev/null && break
	done
	echo "$port"
}

# wait_until SECONDS COMMAND...
wait_until() {
	local deadline=$((SECONDS + $1))
	until "${@:2}"; do
		if ((SECONDS > deadline)); then
			echo "still false after $1 s: ${*:2}" >&2
			return 1
		fi
		sleep 0.05
	done
}

server_log() {
	echo "$(scope_dir)/servers/$1.log"
}

process_has_ended() {
	local stat
	{ read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 0
	[[ ${stat##*) } == Z* ]]
}

listening_or_ended() {
	port_is_open "$1" || process_has_ended "$2"
}

# start_background NAME COMMAND...: runs COMMAND in a process group of its own, and sets SERVER_PID and SERVER_LOG.
start_background() {
	SERVER_LOG=$(server_log "$1")
	mkdir -p "${SERVER_LOG%/*}"
	# bats waits for whoever holds descriptor 3, and the shell makes background jobs ignore SIGINT.
	setsid env --default-signal=INT "${@:2}" </dev/null >>"$SERVER_LOG" 2>&1 3>&- &
	SERVER_PID=$!
	disown "$SERVER_PID"
	echo "$SERVER_PID" >"${SERVER_LOG%.log}.pid"
}

# start_server NAME PORT COMMAND...: start_background, then waits until PORT accepts connections.
start_server() {
	start_background "$1" "${@:3}"
	wait_until 60 listening_or_ended "$2" "$SERVER_PID" && port_is_open "$2" && return
	echo "$1 is not listening on port $2:" >&2
	tail -n 40 "$SERVER_LOG" >&2
	return 1
}

# stop_server NAME [SIGNAL]
stop_server() {
	local file pid
	file=$(scope_dir)/servers/$1.pid
	pid=$(<"$file")
	rm "$file"
	kill -s "${2:-TERM}" -- "-$pid" 2>/dev/null || return 0
	wait_until 3 process_has_ended "$pid" 2>/dev/null || kill -s KILL -- "-$pid" 2>/dev/null || true
}

stop_servers() {
	local file
	for file in "$(scope_dir)"/servers/*.pid; do
		[[ ! -e $file ]] || stop_server "$(basename "$file" .pid)"
	done
}
