#!/bin/bash
# Stands in for `docker`, with Buildah, where there is no engine and no public registry. See kubernetes-images.ts.
#
#   bases NODE   make the Dockerfile's base images in the current folder, as tar files, with the Node in that folder
#   load FOLDER  give those their names
#   build, push  as Docker's
set -euo pipefail

# Mounts end with the command.
[[ ${UNSHARED-} ]] || UNSHARED=1 exec unshare --mount bash "$0" "$@"

# Like the real ones, both are a minimal Debian with Node, and only the full one has compilers.
base() {
  mmdebstrap --quiet --variant=minbase "${@:2}" bookworm "./$1"
  cp -a "$node" "$1/opt/node"
  ln -s /opt/node/bin/{node,npm,npx} "$1/usr/local/bin/"
  useradd --prefix "$PWD/$1" --uid 1000 node
  chmod 755 "$1/root" # This Node looks for openssl.cnf where it was installed, and ends if it may not look.
}

bases() {
  node=$1
  base bookworm-slim --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*'
  base bookworm --include=g++,make,python3
  # For the build's downloads: whatever this machine trusts, and headers that need none.
  cp /etc/ssl/certs/ca-certificates.crt bookworm/opt/
  printf '%s\n' cafile=/opt/ca-certificates.crt nodedir=/opt/node >bookworm/root/.npmrc
  for tag in bookworm bookworm-slim; do
    tar -C $tag -cf $tag.tar .
    rm -rf --one-file-system $tag
  done
}

load() {
  for tag in bookworm bookworm-slim; do
    draft=$("${buildah[@]}" from scratch)
    "${buildah[@]}" add --quiet "$draft" "$1/$tag.tar" /
    "${buildah[@]}" config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin --cmd node "$draft"
    "${buildah[@]}" commit "${policy[@]}" --quiet --rm "$draft" "localhost/node:22-$tag"
  done
}

build() {
  nsenter --net="$BUILD_NETWORK" "${buildah[@]}" build "${policy[@]}" --isolation chroot --pull-never --layers "$@"
}

push() {
  mount --bind "$CLUSTER/hosts" /etc/hosts
  SSL_CERT_FILE=$CLUSTER/cert.pem "${buildah[@]}" push "${policy[@]}" "$@"
}

if [[ $1 != bases ]]; then
  mount -t tmpfs tmpfs /var/lib # Buildah keeps a cache there, whatever its root.
  # Buildah starts itself again without its environment, so LD_LIBRARY_PATH would not do.
  mount -t overlay -o "lowerdir=/usr/lib/x86_64-linux-gnu:$LIBRARIES" overlay /usr/lib/x86_64-linux-gnu
  buildah=(buildah --root "$IMAGES/root" --runroot "$IMAGES/run" --storage-driver overlay)
  policy=(--signature-policy "$IMAGES/policy.json")
  echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$IMAGES/policy.json"
  export BUILDAH_FORMAT=docker
fi
"$@"
