#!/bin/sh
# Prints the licences of the crates that are linked into these, which ask to go with the binaries.
# usage: notices.sh -p CRATE...
set -eu

echo "rucx's binaries hold Rust's standard library (MIT OR Apache-2.0), and these crates."
crates=$("${CARGO:-cargo}" tree --quiet --edges normal,no-proc-macro --prefix none --format '{p} {l}' "$@")
echo "$crates" | sed '/^rucx/d; /^$/d; s/ (\*)$//' | sort -u | while read -r name version licence; do
    printf '\n==== %s %s (%s)\n' "$name" "$version" "$licence"
    for file in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name-${version#v}"/LICEN[CS]E*; do
        # Where there is a choice, the shorter one is taken.
        case $licence:${file##*/} in *MIT*:*APACHE* | *MIT*:*Apache*) continue ;; esac
        if [ -f "$file" ]; then echo && cat "$file"; fi
    done
done
