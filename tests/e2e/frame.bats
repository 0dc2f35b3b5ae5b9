#!/usr/bin/env bats
# Man pages, completions and suggestions, for whatever commands --help lists.
# shellcheck disable=SC2016 # backquotes and dollar signs are meant as text

load ../lib/common

command_names() {
	databake --help | sed -n '/^Commands:/,/^$/s/^  \([a-z0-9-]*\( [a-z][a-z-]*\)\{0,1\}\)  *[A-Z].*/\1/p'
}

# flags_of WORD...: the long flags in that command's help.
flags_of() {
	databake "$@" --help | sed -n 's/^  \(-., \|    \)\(--[a-z0-9-]*\).*/\2/p'
}

squeezed() {
	tr -s ' \n' '  '
}

@test "each command's man page says all that its --help says, and groff has no complaint" {
	need man groff
	local words page text line
	databake manual man/man1
	assert_equal "$(find man -type f | wc -l)" $(($(command_names | wc -l) + 1))
	run --separate-stderr groff -man -k -ww -z -Tutf8 man/man1/*
	assert_equal "$status$output${stderr-}" 0
	while read -ra words; do
		page=$(IFS=- && echo "databake${words[*]:+-}${words[*]}")
		text=$(MANWIDTH=2000 man -M "$PWD/man" "$page" | squeezed)
		while read -r line; do
			assert_contains "$text" "$line"
		done < <(databake "${words[@]}" --help | sed -e 's/^Usage://; /^[A-Z][^:]*:$/d; /tells more/d; s/ \\$//' | tr -s ' ')
	done < <(command_names && echo)
	assert_contains "$(MANWIDTH=200 man -M "$PWD/man" databake-build)" "Values: erofs, squashfs, tar"
	assert_contains "$(lexgrog man/man1/databake-ls.1)" "databake-ls - List the files"
}

@test "the overview page names every DATABAKE_ variable that the program reads" {
	local name
	databake manual man
	while read -r name; do
		assert grep -q "$name" man/databake.1
	done < <(grep -rhoE '"DATABAKE_[A-Z_]+"' "$REPO"/{src,oci} | tr -d '"' | grep -v GCONV_PATH | sort -u)
}

@test "every command and flag of --help is offered" {
	local words
	while read -ra words; do
		assert_contains "$(databake __complete "${words[@]}" | cut -f 1)"$'\n' $'\n'"${words[-1]}"$'\n'
		assert_equal "$(databake __complete "${words[@]}" -- | sed 1d | cut -f 1 | sort)" "$(flags_of "${words[@]}" | sort)"
	done < <(command_names)
}

# completes SHELL SETUP: what is typed, and what one tab makes of it.
completes() {
	local typed=() expected=() from to
	mkdir -p layouts/first "my data"
	touch laying.txt recipe.yaml
	while IFS='|' read -r from to; do
		typed+=("databake $from")
		expected+=("databake $to")
	done <<-'CASES'
		insp|inspect
		-q help veri|-q help verify
		k8s att|k8s attach
		k8s attach x --mount-p|k8s attach x --mount-path
		build --strip|build --strip-components
		build --format sq|build --format squashfs
		build --format=sq|build --format=squashfs
		build -t host:5000/a:v1 --on-conflict l|build -t host:5000/a:v1 --on-conflict last
		build --compress z|build --compress zstd
		build --push=f|build --push=false
		build -qf rec|build -qf recipe.yaml
		build --recipe=rec|build --recipe=recipe.yaml
		build -o lay|build -o layouts/
		build --jobs rec|build --jobs rec
		build my|build my data/
		build my\ d|build my data/
		build urls:layi|build urls:laying.txt
		ls oci:lay|ls oci:layouts/
		ls --strip|ls --strip
		login rec|login rec
		completion z|completion zsh
		nonsense rec|nonsense rec
	CASES
	run python3 "$REPO/tests/tools/press_tab.py" "$1" "$2" "${typed[@]}"
	assert_success
	# zsh takes a directory's slash back when a blank follows.
	diff <(printf '%s\n' "${expected[@]%/}") <(sed 's|/$||' ~/completed)
}

@test "bash completes commands, flags, choices and paths, with the script that make install lays" {
	need /usr/share/bash-completion/bash_completion
	"$REPO/packaging/install" "$DATABAKE" "$HOME/.local"
	completes bash 'source /usr/share/bash-completion/bash_completion'
}

@test "bash completes without the bash-completion package" {
	need shellcheck
	databake completion bash | shellcheck -s bash -
	completes bash 'eval "$(databake completion bash)"'
}

@test "zsh completes, from fpath" {
	need zsh
	"$REPO/packaging/install" "$DATABAKE" "$HOME/.local"
	completes zsh 'bindkey -e; fpath+=(~/.local/share/zsh/site-functions); autoload compinit; compinit -uD'
}

@test "zsh completes, from eval" {
	need zsh
	run python3 "$REPO/tests/tools/press_tab.py" zsh \
		'bindkey -e; autoload compinit; compinit -uD; eval "$(databake completion zsh)"' "databake build --format=sq"
	assert_output "databake build --format=squashfs"
}

@test "fish completes, from its vendor directory" {
	need fish
	"$REPO/packaging/install" "$DATABAKE" "$HOME/.local"
	# Without this directory, fish starts to read every man page on the machine.
	mkdir -p "$HOME/.local/share/fish/generated_completions"
	XDG_DATA_DIRS=$HOME/.local/share completes fish 'set fish_autosuggestion_enabled 0'
}

@test "two swapped letters in any command or flag suggest the right one" {
	local words word typo flag
	while read -ra words; do
		word=${words[-1]}
		if ((${#word} > 3)); then
			typo=${word:0:1}${word:2:1}${word:1:1}${word:3}
			[[ $typo != "$word" ]] || typo=${word:1:1}${word:0:1}${word:2}
			run databake "${words[@]:0:${#words[@]}-1}" "$typo"
			assert_error 2 "did you mean \`databake ${words[*]}\`?"
		fi
		for flag in $(flags_of "${words[@]}" | head -n -8); do
			assert_contains "$(databake "${words[@]}" "--${flag:3:1}${flag:2:1}${flag:4}" 2>&1)" "did you mean $flag?"
		done
	done < <(command_names)
}

@test "other slips get a hint that fits them" {
	local typed hint words
	while IFS='|' read -r typed hint; do
		read -ra words <<<"$typed"
		run databake "${words[@]}"
		assert_error 2 "$hint"
	done <<-'CASES'
		BUILD|`databake build`?
		attach|`databake k8s attach`?
		atach|`databake k8s attach`?
		k8s-attach|`databake k8s attach`?
		k9s attach|`databake k8s`?
		k8s push|`databake push`?
		k8s|`databake k8s --help` lists
		k8s xyzzy|`databake k8s --help` lists
		help biuld|`databake build`?
		version|`databake --version`?
		hlep|`databake --help`?
		-version|did you mean --version?
		--push build|go after its name
		-t x build|go after its name
		build x -output y|did you mean --output?
		build x -psuh|did you mean --push?
		build x -format=tar|did you mean --format?
		build x —push|did you mean --push?
		build x --layer_size 1G|did you mean --layer-size?
		build x --dry|did you mean --dry-run?
		build x --t y|did you mean -t (--tag)?
		ls x -r|did you mean -R (--recursive)?
		ls x --strip-components 1|`databake build` has it
		ls x --xyzzy|`databake ls --help`
		build x --format sqashfs|erofs, squashfs, tar
		build x --extract 2|write --extract=2
		build x --push true|write --push=true
		pull oci:x y|usage: databake pull IMAGE [OPTIONS]
		completion bahs|`databake completion bash`?
	CASES
	assert_equal "$(ls -A)" ""
}

@test "the value of an unknown flag is not shown, since it may be a password" {
	local flag
	for flag in -phush -qphush -p=hush --password=hush -password=hush; do
		run databake login 127.0.0.1:1 "$flag"
		assert_error 2 "unknown flag"
		refute_contains "$output" hush
	done
}

@test "a value may still touch its letter, and a file may be named like a flag" {
	echo text >—push
	databake build -q -j2 -olayout -- —push
	assert_equal "$(databake cat oci:layout /—push)" text
}

@test "a recipe as a SOURCE, and a layout with or without its prefix, are refused with the fix" {
	echo 'names: [cat]' >classes.yaml
	echo 'sources: classes.yaml' >pets.yaml
	run databake build pets.yaml -o out
	assert_error 2 "pets.yaml is a recipe" -f
	assert_equal "$(databake ls "$(databake build -q . --include pets.yaml -o itself)")" pets.yaml
	databake build -q classes.yaml -o out
	run databake push out 127.0.0.1:1/pets
	assert_error 2 "write oci:out"
	run databake build classes.yaml -o oci:out --dry-run
	assert_error 2 'leave out "oci:"'
}

@test "a password past the limit is refused" {
	run databake login 127.0.0.1:1 -u alice --password-stdin </dev/zero
	assert_error 2 "longer than 64 KiB"
}

@test "bare databake prints the help, all help fits 80 columns, and a far guess is not offered" {
	local words
	assert_equal "$(databake)" "$(databake --help)"
	while read -ra words; do
		assert_equal "$(databake "${words[@]}" --help | awk 'length > 80')" ""
	done < <(command_names && echo)
	run databake biuld
	assert_error 2 "did you mean" "databake build"
	refute_contains "$(databake sync 2>&1)$(databake run 2>&1)$(databake export 2>&1)" "did you mean"
}
