# shellcheck shell=bash
# Stages what real nodes show, on a plain host of the lab. cases/field/ sends this file, followed by calls of its functions.
# Each change notes how it is undone in /run/case/undo, which is run backwards afterwards.
[[ $HOSTNAME == box-? ]] || { echo 'field.sh runs only on a box of the lab' >&2; exit 1; }
state=/run/case node=${HOSTNAME#box-} pci=/sys/bus/pci/devices ib=/sys/class/infiniband libs=/usr/lib/x86_64-linux-gnu
mkdir $state
cd / || exit
: >$state/log

undo() { echo "$*" >>$state/undo; }

put() {
  mkdir -p "${1%/*}"
  echo "$2" >"$1"
}

# PATH: puts it back afterwards.
keep() {
  if [ -e "$1" ]; then
    cp -a "$1" "$state/kept${1//\//-}"
    undo "cp -a $state/kept${1//\//-} $1"
  fi
  undo "rm -rf $1"
}

# PATH: shows stdin in its place.
cover() {
  cat >"$state/cover${1//\//-}"
  mount --bind "$state/cover${1//\//-}" "$1"
  undo "umount -l $1"
}

for folder in /sys/class /sys/module $pci /proc/driver; do
  cp -a "$folder" "$state/${folder//\//-}"
  mount --bind "$state/${folder//\//-}" "$folder"
  undo "umount -l $folder"
done
keep /run/smi

# ADDRESS VENDOR DEVICE CLASS
pci_device() {
  put "$pci/$1/vendor" "$2"
  put "$pci/$1/device" "$3"
  put "$pci/$1/class" "$4"
}

# PATH SOURCE
library() {
  mkdir -p "${1%/*}"
  echo "$2" | gcc -xc - -shared -fPIC -o "$1"
}

# FIELD VALUE [GPU]: what nvidia-smi answers.
smi() {
  for gpu in ${3:-0 1 2 3 4 5 6 7}; do put "/run/smi/$1.$gpu" "$2"; done
}

# TEXT [PRIORITY]: a line in the node's own kernel log.
logged() {
  read -r now _ </proc/uptime
  echo "<${2:-4}>[$now] $1" >>/proc/driver/kernel-log
}

# FILE STEP: a counter that rises ten times a second.
rising() {
  put "$1" 0
  # shellcheck disable=SC2016
  spawn sh -c 'n=0; while sleep 0.1; do echo $((n += $2)) >$1.new; mv $1.new $1; done' sh "$1" "$2"
}

no_rdma() { rm -r $ib /sys/module/nvidia_peermem; }

# NAME...: a /dev of the node's own, with these stand-ins in it.
devices() {
  mount -t tmpfs tmpfs /dev
  undo 'umount -l /dev'
  mkdir /dev/shm
  mount -t tmpfs shm /dev/shm
  ln -s /proc/self/fd /dev/fd
  mknod -m 666 /dev/zero c 1 5
  mknod -m 666 /dev/urandom c 1 9
  for name in null "$@"; do
    mkdir -p "$(dirname "/dev/$name")"
    mknod -m 666 "/dev/$name" c 1 3
  done
}

# [VARIABLE=VALUE...] COMMAND... -> $!
spawn() {
  setsid env -i PATH=/usr/sbin:/usr/bin:/bin "$@" >>$state/log 2>&1 </dev/null &
  undo "kill -KILL -- -$!; while pgrep -g $! >/dev/null; do sleep 0.05; done"
}

# COUNT: waits until so many processes have loaded NCCL.
loaded() {
  for _ in {1..600}; do
    [ "$(grep -c ncclGetVersion $state/log)" -lt "$1" ] || return 0
    sleep 0.05
  done
  cat $state/log >&2
  return 1
}

# [VARIABLE=VALUE...] [WRAPPER...]: this node's launcher and two ranks of a job on the three boxes.
job() {
  spawn MASTER_ADDR=box-0 MASTER_PORT=29500 WORLD_SIZE=6 "NODE_RANK=$node" TRAIN_WORKERS=2 "$@" /usr/local/bin/train
  loaded 3
}

# DEVICES [VARIABLE=VALUE...]: the same job in a container, with a root and a /dev of its own.
job_in_container() {
  cat >$state/enter <<'END'
root=$(mktemp -d -p /run/case) devices=$1; shift
mount -t tmpfs tmpfs $root; cd $root; mkdir -p usr etc opt proc sys dev/shm .old
for folder in usr etc opt proc sys; do mount --rbind /$folder $folder; done
for link in bin lib lib64 sbin; do ln -s usr/$link $link; done
mount -t tmpfs -o size=10g shm dev/shm
for name in $devices null; do mkdir -p $(dirname dev/$name); mknod dev/$name c 1 3; done
pivot_root . .old; umount -l /.old; cd /
exec "$@"
END
  job "${@:2}" unshare -m bash -e $state/enter "$1"
}

# NAME: a process of this name.
daemon() {
  cp /bin/sleep "$state/$1"
  spawn "$state/$1" inf
  until grep -qs "^${1:0:15}" /proc/$!/comm; do sleep 0.02; done
}

# NAME ADDRESS
interface() {
  ip link add "$1" type bridge
  undo "ip link del $1"
  ip addr add "$2" dev "$1"
  ip link set "$1" up
  ln -s "../../devices/virtual/net/$1" /sys/class/net/
}

nvswitches() {
  for switch in 0 1 2 3; do pci_device "0000:8$switch:00.0" 0x10de 0x22a3 0x068000; done
}

fabric_manager() {
  daemon nv-fabricmanager
  smi fabric.state Completed
  smi fabric.status Success
}

hpcx=/opt/hpcx/nccl_rdma_sharp_plugin/lib
hpcx_plugin() {
  keep /opt/hpcx
  library $hpcx/libnccl-net.so 'char ncclNetPlugin_v7[8] = {1}, ncclNetPlugin_v8[8] = {1};'
}

# As in Ubuntu's stock hosts file.
loopback_host_name() {
  { echo "127.0.1.1 $HOSTNAME"; grep -v -e " $HOSTNAME\$" -e ' wide-' /etc/hosts; } >$state/hosts
  cover /etc/hosts <$state/hosts
}

# [VARIABLE=VALUE...]: a job that listens where Gloo would: on the named interface, or else on the host name's address.
job_with_gloo_s_listener() {
  cat >$state/listen.py <<'END'
import os, socket, sys
address = f"10.77.0.2{os.environ['NODE_RANK']}" if "GLOO_SOCKET_IFNAME" in os.environ else socket.gethostbyname(socket.gethostname())
listener = socket.create_server((address, 0))
listener.set_inheritable(True)
os.execv(sys.argv[1], sys.argv[1:])
END
  job "$@" /opt/software/torch/bin/python $state/listen.py
}

# INSTALLER [VARIABLE=VALUE...]: a p5 node, and a job with NCCL 2.19.3 on it.
job_on_p5() {
  no_rdma
  put /sys/class/dmi/id/product_name p5.48xlarge
  put /sys/module/efa/version 2.6.0g
  for bus in {32..63}; do
    pci_device "0000:$(printf %x "$bus"):00.0" 0x1d0f 0xefa1 0x020000
    put "$ib/rdmap${bus}s0/ports/1/state" '4: ACTIVE'
    put "$ib/rdmap${bus}s0/ports/1/link_layer" Unknown
  done
  keep /opt/amazon
  put /opt/amazon/efa_installed_packages "# EFA installer version: $1"
  library /opt/amazon/lib/libnccl-net.so 'char ncclNetPlugin_v6[8] = {1}, ncclNetPlugin_v7[8] = {1}, v[] = "aws-ofi-nccl 1.7.4-aws";'
  library /opt/amazon/lib/libnccl.so.2 'char v[] = "NCCL version 2.19.3+cuda12.2", a[] = "ncclNetPlugin_v7 ncclNetPlugin_v6";
    int ncclGetVersion(int *version) { return *version = 0; }'
  job LD_LIBRARY_PATH=/opt/amazon/lib FI_PROVIDER=efa "${@:2}"
}

# -> $verbs, the names of a verbs device for each NIC.
verbs_devices() {
  verbs=infiniband/rdma_cm
  local number=0 adapter
  for adapter in "$ib"/*; do
    put "${ib}_verbs/uverbs$number/ibdev" "${adapter##*/}"
    verbs="$verbs infiniband/uverbs$number" number=$((number + 1))
  done
  # shellcheck disable=SC2086
  devices $verbs
  mkdir -p /sys/module/mlx5_ib
}

verbs_library() {
  keep $libs/libibverbs.so.1
  library $libs/libibverbs.so.1 'char ibv_get_device_list[8] = {1};'
}

# NIC ADDRESS...: an active RoCE port in place of the node's InfiniBand. Each address has a v1 and a v2 GID, from 2 on.
roce() {
  local port=$ib/$1/ports/1 index=0 gid gids=(fe80:0000:0000:0000:0000:00ff:fe00:0001) address octets version
  rm -rf $ib/mlx5_?
  put "$port/state" '4: ACTIVE'
  put "$port/link_layer" Ethernet
  interface "en$1" "$2"
  for address in "${@:2}"; do
    ip addr replace "$address" dev "en$1"
    IFS=. read -ra octets <<<"${address%/*}"
    gids+=("$(printf 0000:0000:0000:0000:0000:ffff:%02x%02x:%02x%02x "${octets[@]}")")
  done
  for gid in "${gids[@]}"; do
    for version in 'IB/RoCE v1' 'RoCE v2'; do
      put "$port/gids/$index" "$gid"
      put "$port/gid_attrs/types/$index" "$version"
      index=$((index + 1))
    done
  done
}

bare_metal() {
  sed 's/ hypervisor//' /proc/cpuinfo >$state/cpuinfo
  cover /proc/cpuinfo <$state/cpuinfo
}

virtual_machine() {
  sed '/^flags/s/$/ hypervisor/' /proc/cpuinfo >$state/cpuinfo
  cover /proc/cpuinfo <$state/cpuinfo
}

# CONTROL: each GPU and its NIC under two ports of one PCIe switch, which have this ACS control word, in octal bytes.
pcie_switches() {
  local pair switch port
  for pair in {0..7}; do
    switch=$state/devices/pci0000:00/0000:2$pair:00.0
    for port in "$switch/0000:3$pair:0"{0,1}.0; do
      mkdir -p "$port"
      { head -c 256 /dev/zero && printf '\015\0\1\0\137\0%b\0' "$1" && head -c 3832 /dev/zero; } >"$port/config"
    done
    port=$(printf 0000:%02x:00.0 $((4 + pair)))
    mv "$pci/$port" "$switch/0000:3$pair:00.0/"
    ln -s "$switch/0000:3$pair:00.0/$port" $pci/
    mkdir "$switch/0000:3$pair:01.0/0000:4$pair:00.0"
    ln -s "$switch/0000:3$pair:01.0/0000:4$pair:00.0" "$ib/mlx5_$pair/device"
  done
}
