# Process 1 of a machine. It starts the node's programs, and then runs the host's commands, one a line.
set -e
[ $$ = 1 ] || { echo "This runs only as a machine's first process." >&2; exit 1; }
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t tmpfs run /run
mount --make-rshared /
modprobe -a virtio_console virtio_net virtio_scsi sd_mod overlay
busybox hostname -F /lab/hostname
busybox ip link set lo up
busybox ip link set eth0 up
busybox ip address add 10.0.2.15/24 dev eth0
echo "127.0.0.1 localhost" > /etc/hosts
until [ -c /dev/vport*p4 ]; do sleep 0.1; done

# Pods write to this pipe, so that what they acknowledge is on the host even if the machine loses power.
mkdir /run/lab
mkfifo /run/lab/writes
cat <> /run/lab/writes > "$(echo /dev/vport*p2)" &

containerd --config /lab/containerd.toml &
python3 /lab/csi_plugin.py > "$(echo /dev/vport*p4)" &
sh /lab/import_image.sh
sh /lab/kubelet.sh &

set +e
exec 3<> "$(echo /dev/vport*p1)"
while :; do
    if read -r command <&3; then
        sh -c "$command" < /dev/null >&3 2>&1 3>&-
        printf '\0%s\0' $? >&3
    else
        sleep 0.2  # the host has not connected yet
    fi
done
