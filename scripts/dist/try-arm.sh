#!/usr/bin/env bash
# Runs the doctor and the tests of a handoff on the Arm Linux binary, under qemu. Arguments go to the test runner.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/dist/toolchain.sh

# Debian's qemu refuses a subreaper.
[ -d "$cache/qemu" ] || micromamba create --yes --quiet --prefix "$cache/qemu" --channel conda-forge qemu-execve-aarch64
magic='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
export RULE=":arm64:M::$magic:$mask:$cache/qemu/bin/qemu-execve-aarch64:P"

# The rule, and the Arm binary in this machine's place, exist only in this namespace.
unshare --map-root-user --mount bash -ec '
  rules=$(mktemp -d)
  mount -t binfmt_misc none "$rules"
  echo "$RULE" >"$rules/register"
  mount --bind prebuilt/linux-arm64/bg-handoff target/release/bg-handoff
  PI_CODING_AGENT_DIR=target/dist/agent target/release/bg-handoff doctor
  node_modules/.bin/node --test --test-reporter=spec "$@" tests/e2e/handoff.test.ts
' - "$@"
