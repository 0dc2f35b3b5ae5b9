#!/bin/bash
printf -- '---\npretty_name: Pets\nlicense: [mit, other]\nlicense_name: ours\ndescription: |\n  Cats\n  and dogs\n---\n# Pets\n' >"$1/card.md"
