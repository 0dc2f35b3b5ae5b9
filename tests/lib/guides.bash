# The guides in docs/. Load it after common.

# guide_script NAME: prints the sh blocks of docs/guide-NAME.md as one script that stops at a failure.
guide_script() {
	echo "set -euo pipefail"
	awk '/^```/ { inside = $0 == "```sh"; next } inside' "$REPO/docs/guide-$1.md"
}
