/* Each script only hands the words typed so far to `databake __complete`, so an upgrade never leaves one stale. */
#include <stdio.h>
#include <string.h>

#include "databake/base/text.h"
#include "frame.h"

/* bash splits COMP_WORDS at = and :, so the words are taken from the line. $2 is what follows the last such break. */
static const char bash_script[] = "# bash completion for databake\n"
				  "_databake() {\n"
				  "\tlocal line=${COMP_LINE:0:COMP_POINT} typed kind lead word kept\n"
				  "\t# shellcheck disable=SC2162 # a backslash joins words here too\n"
				  "\tread -a typed <<<\"$line.\"\n"
				  "\tword=${typed[${#typed[@]} - 1]%.}\n"
				  "\ttyped[${#typed[@]} - 1]=$word\n"
				  "\tkept=${word%\"$2\"}\n"
				  "\tCOMPREPLY=()\n"
				  "\t{\n"
				  "\t\tread -r kind lead\n"
				  "\t\twhile read -r word _; do\n"
				  "\t\t\tword=$lead$word\n"
				  "\t\t\tCOMPREPLY+=(\"${word#\"$kept\"}\")\n"
				  "\t\tdone\n"
				  "\t} < <(\"${1/#\\~\\//$HOME/}\" __complete \"${typed[@]:1}\" 2>/dev/null)\n"
				  "\tcase $kind in\n"
				  "\tfiles) compopt -o default ;;\n"
				  "\tfolders) compopt -o dirnames ;;\n"
				  "\tesac\n"
				  "}\n"
				  "complete -F _databake databake\n";

static const char zsh_script[] =
	"#compdef databake\n"
	"_databake() {\n"
	"\tlocal -a lines offers\n"
	"\tlocal program=${(Q)words[1]/#\\~\\//$HOME/}\n"
	"\tlines=(\"${(@f)$($program __complete \"${(@Q)words[2,CURRENT-1]}\" \"$PREFIX\" 2>/dev/null)}\")\n"
	"\tlocal lead=${lines[1]#* }\n"
	"\toffers=(${lines[2,-1]//$'\\t'/:})\n"
	"\tcompset -p $#lead\n"
	"\tcase $lines[1] in\n"
	"\tfiles*) _files ;;\n"
	"\tfolders*) _path_files -/ ;;\n"
	"\t*) _describe databake offers ;;\n"
	"\tesac\n"
	"}\n"
	"if [[ $funcstack[1] == _databake ]]; then _databake \"$@\"; else compdef _databake databake; fi\n";

static const char fish_script[] = "# fish completion for databake\n"
				  "function __databake_complete\n"
				  "\tset -l typed (commandline -opc)\n"
				  "\tset -l word (commandline -ct)\n"
				  "\tset -l program (string replace -r '^~/' $HOME/ -- $typed[1])\n"
				  "\tset -e typed[1]\n"
				  "\tset -l lines ($program __complete $typed \"$word\" 2>/dev/null); or return\n"
				  "\tset -l head (string split -m 1 ' ' -- $lines[1])\n"
				  "\tset -l rest (string sub -s (math 1 + (string length -- $head[2])) -- \"$word\")\n"
				  "\tset -e lines[1]\n"
				  "\tswitch $head[1]\n"
				  "\t\tcase files\n"
				  "\t\t\tset lines (complete -C \"__databake_any_file $rest\")\n"
				  "\t\tcase folders\n"
				  "\t\t\tset lines (complete -C \"__databake_any_file $rest\" | string match '*/')\n"
				  "\tend\n"
				  "\tstring join \\n -- $head[2]$lines\n"
				  "end\n"
				  "complete -c databake -f -a '(__databake_complete)'\n";

static bool run(struct invocation *invocation, struct error *err)
{
	static const char *const shells[] = { "bash", "zsh", "fish", NULL };
	static const char *const scripts[] = { bash_script, zsh_script, fish_script };
	const char *shell = invocation->operands.items[0], *nearest = text_nearest(shell, shells);

	for (size_t i = 0; shells[i]; i++) {
		if (strcmp(shells[i], shell) == 0) {
			fputs(scripts[i], stdout);
			return true;
		}
	}
	error_of_kind(err, ERROR_USAGE, "\"%s\" is not bash, zsh or fish", shell);
	return nearest && error_hint(err, "did you mean `databake completion %s`?", nearest);
}

const struct command command_completion = {
	.name = "completion",
	.operands = "bash|zsh|fish",
	.summary = "Print the script that completes commands and flags in a shell",
	.details = "A package or `make install` puts these where the shells look. Otherwise, add to the shell's\n"
		   "start-up file:\n"
		   "  eval \"$(databake completion bash)\"\n"
		   "  eval \"$(databake completion zsh)\"      # after compinit\n"
		   "  databake completion fish | source",
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};
