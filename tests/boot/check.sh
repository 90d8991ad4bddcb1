#!/bin/bash
# Boots Debian 13 in QEMU, twice and with no network, and checks the Zoo under its systemd. Run it by hand, as root:
#
#     tests/boot/check.sh FOLDER [PART...]
#
# With PARTs, which are `qube`, `user_unit` and `disks`, it boots once and checks those alone.
# It needs mmdebstrap, qemu-system-x86, e2fsprogs and the checkout's .venv. FOLDER keeps the system and the wheels
# for the next run, and the guest's journal as journal.log. The guest runs this same file, with --install and --guest.
# shellcheck disable=SC2317 # Most functions are called through `check`.

ZOO=/home/user/.local/bin/zoo
PRIVATE=/run/media/user/private

build() {
    local root=$work/root python=$checkout/.venv/bin/python
    if [ ! -d "$root" ]; then
        rm -rf "$work/new"
        mmdebstrap --variant=apt --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt=force-unsafe-io \
            --include=systemd-sysv,udev,dbus,libpam-systemd,linux-image-amd64,kmod,mount,util-linux,passwd,procps \
            --include=python3-venv,git,e2fsprogs,exfatprogs,apparmor trixie "$work/new"
        chroot "$work/new" useradd -m -u 1000 -s /bin/bash user
        printf '%s\n' virtio_pci virtio_blk ext4 crc32c >"$work/new/etc/initramfs-tools/modules"
        echo MODULES=list >"$work/new/etc/initramfs-tools/conf.d/small"
        chroot "$work/new" update-initramfs -u
        mv "$work/new" "$root"
    fi
    if ! cmp -s "$checkout/constraints.txt" "$root/srv/zoo/constraints.txt"; then
        "$python" -c 'import sys, tomllib; file = tomllib.load(sys.stdin.buffer)
print(*file["project"]["dependencies"], *file["build-system"]["requires"], sep="\n")' \
            <"$checkout/pyproject.toml" >"$work/requirements.txt"
        "$python" -m pip download -q --python-version 3.13 --only-binary=:all: -d "$root/srv/wheels" \
            -c "$checkout/constraints.txt" -r "$work/requirements.txt"
    fi
    rm -rf "$root/srv/zoo"
    mkdir -p "$root/srv/zoo"
    git -C "$checkout" ls-files -z -co --exclude-standard | tar -c -C "$checkout" --null -T - | tar -x -C "$root/srv/zoo"
    # What needs no systemd is done by the guest's own programs, but without emulation, which is 30 times slower.
    rm -rf "$root/home/user/"{.zoo,.kapnet} "$work/private" "$root$PRIVATE"
    install -d -o 1000 -g 1000 "$root$PRIVATE" "$root$PRIVATE/lost+found"
    chroot --userspec 1000:1000 "$root" env -i HOME=/home/user PATH=/usr/bin /srv/zoo/tests/boot/check.sh --install
    mv "$root$PRIVATE" "$work/private"

    printf '%s\n' '[Unit]' 'After=basic.target' '[Service]' 'ExecStart=/srv/zoo/tests/boot/check.sh --guest' \
        >"$root/etc/systemd/system/check.service"
    mkdir -p "$root/etc/systemd/system/multi-user.target.wants"
    ln -sf ../check.service "$root/etc/systemd/system/multi-user.target.wants/"
    rm -f "$work"/*.img
    mke2fs -q -t ext4 -d "$root" "$work/root.img" 4G
    mke2fs -q -t ext4 -d "$work/private" -E root_owner=1000:1000 "$work/private.img" 1G
    truncate -s 64M "$work/stick.img"
}

host() {
    set -eu
    checkout=$(cd "$(dirname "$0")/../.." && pwd)
    work=$(realpath -m "${1:?usage: check.sh FOLDER [PART...]}")
    local parts="${*:2}"
    [[ $parts =~ ^((qube|user_unit|disks) ?)*$ ]] || { echo "check.sh: the parts are qube, user_unit and disks" >&2; exit 2; }
    mkdir -p "$work"
    build
    local drives=()
    for disk in root private stick; do drives+=(-drive "file=$work/$disk.img,format=raw,if=virtio,cache=unsafe"); done
    # With -icount the guest's clock follows its instructions, so no timeout depends on how slow or busy the host is.
    timeout --foreground 14400 qemu-system-x86_64 -accel tcg -icount shift=0 -m 2048 -nic none -display none -monitor none \
        -kernel "$work"/root/boot/vmlinuz-* -initrd "$work"/root/boot/initrd.img-* "${drives[@]}" \
        -append "root=/dev/vda rw quiet console=ttyS0 mitigations=off norandmaps init_on_alloc=0 \
            systemd.setenv=PARTS=${parts// /,} $(printf 'systemd.mask=%s ' \
            apparmor.service systemd-udev-trigger.service serial-getty@ttyS0.service getty.target timers.target)" \
        -serial "file:$work/console.log" -serial stdio -serial "file:$work/journal.log" </dev/null | tee "$work/results.log"
    echo "$(grep -c '^ok' "$work/results.log") passed and $(grep -c '^FAILED' "$work/results.log") failed, in $SECONDS s"
    grep -q '^finished' "$work/results.log" && ! grep -q '^FAILED' "$work/results.log"
}

install_fleet() {
    set -eu
    PIP_NO_INDEX=1 PIP_FIND_LINKS=/srv/wheels /srv/zoo/deploy/qubes/install.sh
    mkdir -m 700 ~/.zoo
    printf '%s\n' "paths.private = '$PRIVATE'" 'shell = {memory_mb = 64, processes = 32}' 'souls.sentry.first_run = false' \
        souls.{archivist,cartographer,courier,forger,herald,querant,sage,scribe,warden}'.enabled = false' >~/.zoo/zoo.toml
    $ZOO new hog
    echo 'souls.hog.caps = {shell = true, approve = []}' >>~/.zoo/zoo.toml
    printf '%s\n' 'def run(work):' '    return str([work.call("shell_run", command=c) for c in work.request["commands"]])' \
        >$PRIVATE/souls/hog/duty.py
    $ZOO init
}

# The rest runs in the guest, as root.

check() {
    local output
    if output=$("${@:2}" 2>&1); then
        echo "ok      $1"
    else
        printf 'FAILED  %s\n%s\n' "$1" "$output"
        systemctl status zoo --no-pager --lines 8 | cut -c -300
    fi
}
as_user() { setpriv --reuid user --regid user --init-groups --reset-env env XDG_RUNTIME_DIR=/run/user/1000 "$@"; }
zoo() { as_user $ZOO "$@"; }
says() { local output; output=$("${@:2}" 2>&1); echo "$output"; [[ $output == *$1* ]]; }
unit() { systemctl show zoo --value -p "$1"; }
soon() { for _ in {1..120}; do "$@" >/dev/null && return; sleep 2; done; "$@"; }
is() { [ "$(unit "$1")" = "$2" ] || { echo "$1 is $(unit "$1")"; false; }; }
supervisord() { pgrep -of prime.supervision.forkserver; }
stays_down() { soon is ActiveState inactive && sleep 11 && is ActiveState inactive && ! supervisord; }
soul_group() { dirname "$(grep -l . "/sys/fs/cgroup$(cut -d: -f3 "/proc/$(supervisord)/cgroup")"/../bound-*/cgroup.procs | head -1)"; }
attach() { mkdir -p $PRIVATE && mount -o nosuid,nodev /dev/vdb $PRIVATE; }

has_limits() { local files=("$(soul_group)"/{memory,pids,cpu}.max); grep . "${files[@]}" && ! grep max "${files[@]}"; }
commands_are_bounded() {
    says '42*shell.memory_mb*more than 32' zoo run hog \
        --data '{"commands": ["expr 40 + 2", "tail /dev/zero", "for i in {1..50}; do sleep 99 & done; wait"]}'
}
outlives_a_kill() {
    local group; group=$(soul_group)
    echo 1M >"$group/memory.max" && soon test ! -d "$group" && soon has_limits &&
        says memory_mb zoo status --json && is NRestarts 0
}
new_disk_is_cured() {
    local disk=/run/media/user/new
    mkdir -p $disk && mke2fs -q -F -t ext4 /dev/vdc && mount /dev/vdc $disk &&
        as_user sh -c "mkdir third; echo \"paths.private = '$disk'\" >third/zoo.toml" &&
        says "chown user: $disk" zoo --home third init && chown user: $disk && zoo --home third init
}
exfat_is_cured() {
    local home=(--home /home/user/second)
    mkdir -p /mnt/stick && mkfs.exfat /dev/vdc && mount -o uid=1000,gid=1000,umask=022 /dev/vdc /mnt/stick &&
        as_user sh -c 'mkdir second; echo "paths.private = \"/mnt/stick\"" >second/zoo.toml' &&
        zoo "${home[@]}" init && says 'prime.key is open to others*uid=1000,gid=1000,umask=077' zoo "${home[@]}" doctor &&
        umount /mnt/stick && mount -o uid=1000,gid=1000,umask=077 /dev/vdc /mnt/stick &&
        says 'each closed to others' zoo "${home[@]}" doctor
}

first_boot() {
    attach
    check "the unit is installed" $ZOO deploy systemd --user user
    systemctl daemon-reload
    systemctl enable -q zoo

    check "a Zoo starts by hand" zoo up
    local by_hand; by_hand=$(supervisord)
    sysctl -q user.max_user_namespaces=0
    systemctl start zoo 2>/dev/null
    check "with namespaces refused the unit says why" says 'cannot be sandboxed*/etc/sysctl.d' unit StatusText
    check "it does not try again" is ActiveState failed
    check "and leaves the running Zoo alone" kill -0 "$by_hand"
    sysctl -q user.max_user_namespaces=10000

    check "the unit starts beside the Zoo that was started by hand" systemctl start zoo
    check "and has taken over" grep zoo.service/zoo-main "/proc/$(supervisord)/cgroup"
    check "a soul has limits on memory, tasks and CPU" has_limits
    check "a soul that the kernel kills for memory comes back alone" outlives_a_kill
    check "a command runs, and is held to its memory and tasks" commands_are_bounded
    check "zoo down ends the unit" zoo down
    check "and it stays down" stays_down
}

second_boot() {
    check "after a reboot the unit waits for the late disk" soon says "waits: $PRIVATE" unit StatusText
    attach
    check "the Zoo starts when the disk comes" soon is ActiveState active

    kill -KILL "$(supervisord)"
    soon is SubState auto-restart
    zoo down >/dev/null
    check "a restart does not undo zoo down" stays_down
}

qube() {
    check "the AppArmor profile is installed and loads" sh -c "$ZOO deploy apparmor && apparmor_parser -r /etc/apparmor.d/zoo"

    $ZOO deploy systemd --user user --undo >/dev/null 2>&1
    mkdir -p /usr/share/qubes /run/qubes-service
    touch /usr/share/qubes/marker-vm /run/qubes-service/zoo
    check "a qube's boot script is installed, by root without sudo" $ZOO deploy qubes
    /rw/config/rc.local.d/zoo.rc
    check "and starts the Zoo" soon is ActiveState active
    check "under that profile" grep '^zoo ' "/proc/$(supervisord)/attr/current"
    kill -KILL "$(supervisord)"
    soon is NRestarts 1
    check "a Zoo that crashes is restarted" soon is ActiveState active
    check "with its cgroups" has_limits
    check "which the doctor sees" says 'a cgroup bounds the memory, CPU and tasks' zoo doctor
    check "the unit reloads" systemctl reload zoo
}

user_unit() {
    is LoadState loaded >/dev/null || { $ZOO deploy systemd --user user >/dev/null 2>&1 && systemctl daemon-reload; }
    check "the system's unit runs" systemctl start zoo
    loginctl enable-linger user
    soon systemctl is-active user@1000
    check "a user's own unit is installed" zoo deploy systemd
    check "and takes over from the system's" as_user sh -c 'systemctl --user daemon-reload && systemctl --user start zoo'
    check "which stands back" is ActiveState inactive
    check "the user's unit has its cgroups too" has_limits
    check "and stops cleanly" as_user sh -c 'systemctl --user stop zoo && ! systemctl --user is-failed zoo'
}

disks() {
    check "on exFAT the doctor names mount options, and they work" exfat_is_cured
    umount /mnt/stick
    check "a new ext4 disk gets its chown, and that works" new_disk_is_cured
}

guest() {
    exec >/dev/ttyS1 2>&1
    cd /home/user || exit
    export HOME=/root
    journalctl -f -n all -o short-monotonic >/dev/ttyS2 &
    if [ -n "${PARTS:-}" ]; then
        attach
    elif [ -e /var/booted ]; then
        second_boot
        PARTS=qube,user_unit,disks
    else
        touch /var/booted
        first_boot
        systemctl reboot
        return
    fi
    for part in ${PARTS//,/ }; do "$part"; done
    echo finished
    systemctl poweroff
}

case ${1:-} in
--install) install_fleet ;;
--guest) guest ;;
*) host "$@" ;;
esac
