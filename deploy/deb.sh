#!/usr/bin/env bash
# Builds a Debian package, and prints its path. It needs dpkg-dev, and no root.
#   deploy/deb.sh [BINARY]
# Without BINARY it builds one. OUT_DIR (default target/debian) and DEB_MAINTAINER change the result.
set -euo pipefail
umask 022

if [ $# -gt 1 ] || { [ $# = 1 ] && ! [[ -f $1 && -x $1 ]]; }; then
    echo "usage: $0 [a ratchetd binary for this machine]" >&2
    exit 2
fi
if ! command -v dpkg-shlibdeps >/dev/null; then
    echo "$0: dpkg-shlibdeps is missing; install dpkg-dev" >&2
    exit 2
fi
top=$(realpath "$(dirname "$0")/..")
binary=${1:+$(realpath "$1")}
out=$(realpath --canonicalize-missing "${OUT_DIR:-$top/target/debian}")
cd "$top"
if [ -z "$binary" ]; then
    cargo build --release --locked >&2
    binary=${CARGO_TARGET_DIR:-target}/release/ratchetd
fi

work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
root=$work/root
doc=$root/usr/share/doc/ratchetd

install -D --strip "$binary" "$root/usr/bin/ratchetd"
install -D systemd/ratchetctl "$root/usr/sbin/ratchetctl"
install -D --mode 644 systemd/ratchetd.service "$root/usr/lib/systemd/system/ratchetd.service"
install -D --mode 644 systemd/ratchetd.sysusers "$root/usr/lib/sysusers.d/ratchetd.conf"
install -D --mode 644 systemd/ratchetd.tmpfiles "$root/usr/lib/tmpfiles.d/ratchetd.conf"
install -D --target-directory "$root/DEBIAN" deploy/debian/{postinst,prerm,postrm}

completions() {
    "$binary" completions "$1" | install -D --mode 644 /dev/stdin "$root/usr/share/$2"
}
completions bash bash-completion/completions/ratchetd
completions zsh zsh/vendor-completions/_ratchetd
completions fish fish/vendor_completions.d/ratchetd.fish

# Files are listed by name, because a checkout that has been run holds secrets and state beside these.
install -D --mode 644 LICENSE "$doc/copyright"
install -D --mode 644 src/config/settings/model/known/LICENSE "$doc/copyright.model-prices"
install -D --mode 644 --target-directory "$doc/examples" deploy/nginx.conf deploy/prometheus/{prometheus,alerts}.yml
cp -r --no-preserve=mode README.md docs "$doc"
mkdir "$doc/config"
cp -r --no-preserve=mode config/{ratchetd.toml,agents,engines} "$doc/config"
find "$doc" -name __pycache__ -prune -exec rm -r {} +

# dpkg-shlibdeps insists on a source package's control file.
mkdir "$work/debian"
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O root/usr/bin/ratchetd)
# In Debian a pre-release sorts first only after a tilde.
version=$("$binary" --version | awk 'NR == 1 { sub("-", "~", $2); print $2 }')
architecture=$(dpkg --print-architecture)

# nats-server is only suggested: its package starts a server of its own, and the daemon can fetch the program.
cat >"$root/DEBIAN/control" <<CONTROL
Package: ratchetd
Version: $version
Architecture: $architecture
Maintainer: ${DEB_MAINTAINER:-ratchetd maintainers <ratchetd@localhost>}
Installed-Size: $(du --summarize --apparent-size -k "$root/usr" | cut -f1)
Depends: ${libraries#shlibs:Depends=}, ca-certificates, git, init-system-helpers, systemd (>= 252)
Suggests: nats-server (>= 2.10.27)
Section: devel
Priority: optional
Description: daemon that turns chat, comments and cron ticks into checked agent work
 An agent makes an attempt, a rubric grades it, and the failures go back until
 it passes or more attempts would not help. The best attempt is published once,
 as a reply or a pull request.
CONTROL
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)

mkdir -p "$out"
package=$out/ratchetd_${version}_$architecture.deb
dpkg-deb --root-owner-group --build "$root" "$package" >&2
echo "$package"
