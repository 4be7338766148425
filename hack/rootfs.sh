#!/bin/sh
# Gathers what the runtime needs into a folder, from which the Dockerfile builds an image without pulling one:
# the binary, a CA bundle, licences and the user "helm". A binary that is not static also gets its shared libraries.
#
#   [CA_BUNDLE=FILE] [LICENSES=FOLDER] hack/rootfs.sh BINARY FOLDER
set -eu

fail() { printf '%s\n' "$@" >&2 && exit 1; }

binary=$(command -v "$1") || fail "$1 was not found. Put it on PATH, or set HELM_OPERATOR=/path/to/helm-operator."
root=$2

[ "$(head -c 4 "$binary" | tail -c 3)" = ELF ] || fail "$binary is not a Linux program, so an image cannot run it." \
  "Build on Linux, or name an image that holds the runtime: make image-push BASE_IMAGE=..."

bundle=
for file in "${CA_BUNDLE:-}" /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem; do
  [ -f "$file" ] && bundle=$file && break
done
[ -n "$bundle" ] || fail "No CA bundle was found. Install ca-certificates, or set CA_BUNDLE=/path/to/bundle.pem."

# The image's user is not the one who builds it.
umask 022
add() { mkdir -p "$root$(dirname "$2")" && cp -L "$1" "$root$2" && chmod "$3" "$root$2"; }

add "$binary" /usr/local/bin/helm-operator 755
add "$bundle" /etc/ssl/certs/ca-certificates.crt 644

# The archive of a release has this folder beside its binary.
for file in "${LICENSES:-$(dirname "$(realpath "$binary")")/licenses}"/*; do
  [ ! -f "$file" ] || add "$file" "/licenses/${file##*/}" 644
done
[ ! -f /usr/share/doc/ca-certificates/copyright ] ||
  add /usr/share/doc/ca-certificates/copyright /licenses/ca-certificates.txt 644

# For a static binary, ldd fails or lists no path.
libraries=$(LD_LIBRARY_PATH='' ldd "$binary" 2>/dev/null) || libraries=
case $libraries in *'not found'*) fail "$binary needs libraries that this machine lacks:" "$libraries" ;; esac
echo "$libraries" | sed -n 's|^[^/]*\(/.*\) (0x.*|\1|p' | while read -r library; do
  add "$library" "$library" 755
  # Before 2.34, glibc loads these by name when it first resolves a host.
  for name in libnss_dns.so.2 libnss_files.so.2 libresolv.so.2; do
    [ ! -f "${library%/*}/$name" ] || add "${library%/*}/$name" "${library%/*}/$name" 755
  done
  # This is how the loader finds a library outside its usual folders.
  [ ! -f /etc/ld.so.cache ] || add /etc/ld.so.cache /etc/ld.so.cache 644
done

mkdir -p "$root/opt/helm" "$root/tmp"
chmod 755 "$root"
chmod 1777 "$root/tmp"
printf '%s\n' 'root:x:0:0:root:/:/sbin/nologin' 'helm:x:1001:0:helm:/opt/helm:/sbin/nologin' >"$root/etc/passwd"
echo 'root:x:0:' >"$root/etc/group"
