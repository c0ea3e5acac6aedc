# shellcheck shell=bash
# What the scripts share.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=${TELLTALE_TOOLS:-$HOME/.cache/telltale-tools}
IMAGES=${CARGO_TARGET_DIR:-$ROOT/target}/images
export ROOT TOOLS IMAGES
export PATH=$TOOLS/bin:$PATH:/usr/sbin:/sbin

has() { command -v "$1" >/dev/null; }

fail() {
  echo "error: $*" >&2
  exit 1
}
