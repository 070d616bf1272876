#!/usr/bin/env bash
# Builds prebuilt/ for every system, or for those named, on any one of them. Zig compiles the C and links.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/dist/toolchain.sh

[ -x "$cache/zig/bin/cargo-zigbuild" ] || {
  python3 -m venv "$cache/zig"
  "$cache/zig/bin/pip" install --quiet cargo-zigbuild==0.24.1 ziglang==0.17.1
}
PATH="$cache/zig/bin:$PATH"
set -a && source scripts/dist/settings.env && set +a
# Panic messages name source files, which would give away the builder's home folder.
export CARGO_ENCODED_RUSTFLAGS="--remap-path-prefix=$HOME=~"
mkdir -p target/dist
host=$(node -p '`${process.platform}-${process.arch}`')

for system in ${*:-linux-x64 linux-arm64 darwin-arm64 darwin-x64}; do
  echo "Building $system"
  if [ "$system" = "$host" ]; then
    env -u CARGO_ENCODED_RUSTFLAGS PATH="$own_path" node scripts/prebuild.js
    continue
  fi
  case $system in
    linux-x64) target=x86_64-unknown-linux-musl ;;
    linux-arm64) target=aarch64-unknown-linux-musl ;;
    darwin-arm64) target=aarch64-apple-darwin ;;
    darwin-x64) target=x86_64-apple-darwin ;;
    *) echo "There is no system $system." >&2 && exit 2 ;;
  esac
  options=(--release --locked --target "$target" --target-dir target/dist)
  has_library "$target" || options+=(-Zbuild-std)
  [[ $system = darwin-* ]] || options+=(-- -C link-self-contained=no)
  RUSTC_BOOTSTRAP=1 cargo-zigbuild rustc "${options[@]}"
  mkdir -p "prebuilt/$system"
  install -m 755 "target/dist/$target/release/bg-handoff" "prebuilt/$system/"
done

echo "Checking src/sys/darwin.rs against Apple's headers"
for processor in aarch64 x86_64; do
  {
    printf '#include <%s.h>\n' stddef sys/sysctl sys/proc_info
    sed -En 's|.*const [A-Z_0-9]+: [a-z0-9]+ = (.*); // (.*)|_Static_assert((\2) == \1, "\2");|p' src/sys/darwin.rs
  } >target/dist/layout.c
  python3 -m ziglang cc -target "$processor-macos" -c target/dist/layout.c -o target/dist/layout.o
done
