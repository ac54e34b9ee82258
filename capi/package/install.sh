#!/bin/sh
# Lays out built binaries and headers as UCX does. No file records the prefix, so the tree can be moved.
# usage: install.sh BUILD_DIR INCLUDE_DIR ROOT PLUGIN...
set -eu

build=$1
headers=$2
root=$3
shift 3
package=$(dirname "$0")
core=librucx.so.0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Prints C that defines the core's symbols of library $1: a trap for a function, an array for a
# datum. Only the static linker reads these; at run time each name binds to the core.
stubs() {
    "${NM:-nm}" --dynamic --defined-only --portability --radix=d "$root/lib/$core" > "$scratch/symbols"
    awk -v library="$1" '
        { owner = ($1 ~ /^_*uc[ptm]_/) ? substr($1, index($1, "uc"), 3) : "ucs" }
        owner != library { next }
        $2 == "T" { printf "void %s(void) { __builtin_trap(); }\n", $1 }
        $2 ~ /^[BDR]$/ { printf "_Alignas(64) char %s[%d] = {0};\n", $1, $4 }
    ' "$scratch/symbols"
}

# Installs lib$1.so.0 as an ELF filter over the core.
install_filter() {
    soname=lib$1.so.0
    stubs "$1" > "$scratch/stubs.c"
    # shellcheck disable=SC2016 # $ORIGIN is for the dynamic loader.
    ${CC:-cc} -shared -fPIC -nostdlib "$scratch/stubs.c" -o "$scratch/$soname" \
        -Wl,-soname,"$soname" -Wl,-F,"$core" -Wl,--no-as-needed "$root/lib/$core" \
        -Wl,-z,nodelete -Wl,-rpath,'$ORIGIN'
    install -m 755 "$scratch/$soname" "$root/lib"
    ln -sfn "$soname" "$root/lib/lib$1.so"
}

# Installs the tool $1, with the man page and the completions that it generates.
install_tool() {
    install -m 755 "$build/$1" "$root/bin"
    for form in "man:man/man1/$1.1" "bash:bash-completion/completions/$1" \
        "zsh:zsh/site-functions/_$1" "fish:fish/vendor_completions.d/$1.fish"; do
        "$build/$1" --generate "${form%%:*}" > "$scratch/generated"
        install -D -m 644 "$scratch/generated" "$root/share/${form#*:}"
    done
}

install -d "$root/bin" "$root/lib/ucx" "$root/lib/pkgconfig" "$root/lib/cmake/ucx"
install -m 755 "$build/librucx_capi.so" "$root/lib/$core"
for library in ucp uct ucs ucm; do
    install_filter "$library"
done
for plugin; do
    install -m 755 "$build/libuct_$plugin.so" "$root/lib/ucx"
done
for tool in "$package"/../../tools/src/bin/*; do
    install_tool "$(basename "$tool")"
done
install -D -m 644 "$package/../../LICENSE" "$root/share/doc/rucx/LICENSE"
install -m 644 "$package"/pkgconfig/*.pc "$root/lib/pkgconfig"
install -m 644 "$package"/cmake/*.cmake "$root/lib/cmake/ucx"
(cd "$headers" && find . -name '*.h') | while read -r header; do
    install -D -m 644 "$headers/$header" "$root/include/$header"
done
