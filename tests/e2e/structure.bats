#!/usr/bin/env bats
# What docs/architecture.md says of the modules, checked on the compiled objects.

load ../lib/common

# Prints "DIR ROW" for each module in the page's table.
module_rows() {
	sed -n '/^## Modules/,/^## /p' "$REPO/docs/architecture.md" |
		awk -F '|' '/^\| `/ { count = split($2, folders, ","); for (i = 1; i <= count; i++) print folders[i], NR }' | tr -d '`'
}

# Prints "MODULE KIND SYMBOL" for the objects of today's sources.
symbols() {
	(cd "$REPO" && find src oci -name '*.c') | sed 's/c$/o/' | env -C "${DATABAKE%/*}/obj" xargs nm -A --format=posix |
		awk '{ split($1, path, "/"); print path[1] == "oci" ? "oci" : "src/" path[2], $3, $2 }'
}

setup_file() {
	common_setup
	! have nm || symbols >"$BATS_FILE_TMPDIR/symbols"
}

@test "a module calls only those in the rows below it" {
	need nm
	module_rows >rows
	run awk '
		FNR == 1 { pass++ }
		pass == 1 { row[$1] = $2 }
		pass == 2 && $2 ~ /^[TRDB]$/ { home[$3] = $1 }
		pass == 3 && $2 == "U" && $3 in home && home[$3] != $1 {
			calls++
			if (!($1 in row) || row[home[$3]] <= row[$1])
				print $1, "uses", $3, "of", home[$3]
		}
		END { if (!calls) print "no calls were found" }' rows "$BATS_FILE_TMPDIR"/symbols{,}
	assert_output ""
}

@test "only the command line reads the environment" {
	need nm
	run awk '$2 == "U" && $3 ~ /^((secure_)?getenv|(un)?setenv|putenv|_*environ)$/ && !seen[$1]++ { print $1 }' \
		"$BATS_FILE_TMPDIR/symbols"
	assert_output src/cli
}

@test "only the command line prints or exits" {
	need nm
	run awk '$2 == "U" && $3 ~ /^(_?exit|(__)?printf(_chk)?|puts|putchar|stdout|stderr)$/ && !seen[$1]++ { print $1 }' \
		"$BATS_FILE_TMPDIR/symbols"
	# Running out of memory is announced where it happens.
	assert_equal "$(sort <<<"$output" | xargs)" "src/base src/cli"
}
