#!/bin/bash
cat >"$1/hosts.toml" <<'END'
server = "https://a.test" # comment
ca = ['a.pem', "/b\u0041.pem"]
[host."http://b.test:5000/path"]
  capabilities = ["pull",
    "resolve",]
  client = [["c.pem", ""]]
  skip_verify = true
  dial_timeout = 1
  header = {x = "y", a.b = false}
[host.'c.test'.header]
  x = ["1", "2"]
END
