#!/bin/bash
# An emulated Debian with its own kernel, systemd and cgroup v2, and no network. See virtual-machine.ts.
#
#   system RELEASE     make its disk and kernel in the current folder
#   files PROJECT NODE IMAGE EARLIER
#                      make a disk with the project, that `node` program, that OCI layout and any earlier release in the current folder
#   run SYSTEM FILES   start it, with a root shell on standard input and output; it ends with that shell
set -euo pipefail

system() {
  mmdebstrap --quiet --variant=minbase --include=systemd-sysv,udev,dbus,dbus-user-session,linux-image-amd64,libstdc++6,procps,openssl,runc,docker-registry,skopeo "$1" ./root
  rm -f root/etc/systemd/system/*.wants/docker-registry.service
  echo vm >root/etc/hostname
  echo 127.0.0.1 localhost vm creel.example >root/etc/hosts
  echo /dev/vdb /mnt ext4 ro >root/etc/fstab
  ln -s /mnt/node root/usr/local/bin/node
  cat >root/etc/systemd/system/shell.service <<'END'
[Unit]
After=multi-user.target
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
User=root
ExecStart=sh -c 'exec bash -e -o pipefail <>/dev/virtio-ports/shell >&0 2>&0'
END
  mkdir -p root/etc/systemd/system/graphical.target.wants
  ln -s ../shell.service root/etc/systemd/system/graphical.target.wants/
  cp -L root/vmlinuz root/initrd.img .
  mkfs.ext4 -q -d root disk 4G
  rm -rf --one-file-system root
}

files() {
  mkdir -p root/creel
  cp -aH "$1"/{package.json,bin,dist,node_modules,deploy} root/creel
  if [[ $4 ]]; then
    mkdir root/earlier
    cp -aH "$4"/{package.json,bin,dist,node_modules,deploy} root/earlier
  fi
  cp "$2" root/node
  cp -a "$3" root/image
  mkfs.ext4 -q -d root disk 3G
}

# The disks stay as they are, and the emulator needs no hardware support.
run() {
  exec qemu-system-x86_64 -nodefaults -no-reboot -display none -accel tcg -cpu max -smp 2 -m 3G -snapshot \
    -kernel "$1/vmlinuz" -initrd "$1/initrd.img" -append 'root=/dev/vda rw panic=-1 mitigations=off' \
    -drive "file=$1/disk,format=raw,if=virtio" -drive "file=$2/disk,format=raw,if=virtio" \
    -device virtio-serial -chardev stdio,id=shell -device virtserialport,chardev=shell,name=shell
}

"$@"
