# Puts on the path a Rust that can build for other systems: conda-forge's if there is micromamba, or else rustup's.
cache="${XDG_CACHE_HOME:-$HOME/.cache}/bg-handoff"
own_path=$PATH

if command -v micromamba >/dev/null; then
  [ -d "$cache/rust/lib/rustlib/src" ] ||
    micromamba create --yes --quiet --prefix "$cache/rust" --channel conda-forge {rust,rust-src,rust-std-aarch64-apple-darwin}=1.96
  PATH="$cache/rust/bin:$PATH"
  export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=cc
  has_library() { [ -d "$cache/rust/lib/rustlib/$1" ]; }
else
  has_library() { rustup target add "$1"; }
fi
