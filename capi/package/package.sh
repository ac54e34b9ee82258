#!/bin/sh
# Makes a tarball and a .deb of an installed tree. Neither has a file that UCX's packages have.
# usage: package.sh TREE OUTPUT_DIR
set -eu
umask 022

tree=$1
output=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
root=$scratch/root
home=opt/rucx

about=$("$tree/bin/rucx-run" --version)
read -r _ version profile <<END
$(echo "$about" | tr -d '()')
END
[ "$profile" = release ] || version=$version+$profile

binaries() {
    find "$root/$home/bin" "$root/$home/lib" -type f -perm -u+x "$@"
}

copy_tree() {
    mkdir -p "$root/opt"
    cp -RP "$tree/." "$root/$home"
    chmod -R u=rwX,go=rX "$root"
    # Backtraces keep their names. The other two profiles are for debuggers and profilers.
    case $profile in devel | prof) ;; *) binaries -exec "${STRIP:-strip}" --strip-debug {} + ;; esac
}

make_tarball() {
    file=$output/rucx-$version-linux-$(uname -m).tar.gz
    tar --create --gzip --file "$scratch/tarball" --sort=name --owner=0 --group=0 --numeric-owner \
        --directory "$root/opt" --transform "s,^rucx,rucx-$version,S" rucx
    mv "$scratch/tarball" "$file"
    echo "made $file"
}

# The newest version that any binary asks for, and at least the one that ELF filters need.
needed_glibc() {
    { echo 2.28 && binaries -exec "${NM:-nm}" --dynamic --undefined-only --with-symbol-versions {} + |
        sed -n 's/.*@GLIBC_\([0-9.]*\)$/\1/p'; } | sort --version-sort | tail -n 1
}

# usage: link FILE_IN_TREE PATH_IN_SYSTEM
link() {
    mkdir -p "$root/${2%/*}"
    ln -s "/$home/$1" "$root/$2"
}

make_deb() {
    architecture=$(dpkg --print-architecture)
    file=$output/rucx_${version}_$architecture.deb
    link bin/rucx-run usr/bin/rucx-run
    link share/doc/rucx/LICENSE usr/share/doc/rucx/copyright
    link share/zsh/site-functions/_rucx-run usr/share/zsh/vendor-completions/_rucx-run
    for path in man/man1/rucx-run.1 bash-completion/completions/rucx-run \
        fish/vendor_completions.d/rucx-run.fish; do
        link "share/$path" "usr/share/$path"
    done
    mkdir "$root/DEBIAN"
    (cd "$root" && find opt -type f -exec md5sum {} + | sort -k 2) >"$root/DEBIAN/md5sums"
    cat >"$root/DEBIAN/control" <<END
Package: rucx
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The rucx contributors}${DEBEMAIL:+ <$DEBEMAIL>}
Installed-Size: $(du --summarize --apparent-size -k "$root" | cut -f 1)
Depends: libc6 (>= $(needed_glibc)), libgcc-s1
Suggests: libibverbs1, ibverbs-providers, librdmacm1
Section: libs
Priority: optional
Description: communication library that stands in for UCX
 rucx has the binary interface of UCX 1.22, so MPIs and other clients run on it
 without being rebuilt. It lives in /$home, beside the system's UCX, and only
 programs that are started with rucx-run use it.
END
    # Every dpkg reads gzip.
    dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$scratch/deb" >/dev/null
    mv "$scratch/deb" "$file"
    echo "made $file"
}

mkdir -p "$output"
copy_tree
make_tarball
if command -v dpkg-deb >/dev/null; then
    make_deb
else
    echo "the .deb is left out: it needs dpkg-deb"
fi
