# What the host offers a rank for its way to other nodes: verbs devices, the types of GIDs, and the PCIe switches.

# ROOT DIR... -> $program, the first libibverbs in those folders.
find_verbs_library() {
  within=$1
  shift
  for dir; do
    for program in "$dir/libibverbs.so.1" "$dir/libibverbs.so"; do regular "$within" "$program" && return; done
  done
  return 1
}

# DEVICE -> $path, its place in the tree of the bus, and $top, that of the first bridge above it.
find_place_on_bus() {
  cd -P "$1" || return
  path=$PWD
  cd /
  top=${path#*/pci[0-9a-f]*:??/}
  top=${path%"${top#*/}"}
}

is_virtual_machine() {
  while read -r line && [ -n "$line" ]; do
    case $line in flags*' hypervisor'*) return 0 ;; esac
  done </proc/cpuinfo
  return 1
}

# The extended capabilities of each switch port that leads to a GPU or a NIC, where both are under one switch.
read_switch_ports() {
  nic_tops='' gpu_tops='' paths='' ports=''
  section places-on-bus
  expand /sys/class/infiniband/ '*/device'
  for device in $matches; do
    find_place_on_bus "$device" || continue
    printf '%s %s\n' "${device%/*}" "$path"
    nic_tops=$nic_tops$newline$top paths=$paths$newline$path
  done
  [ -n "$paths" ] || return 0
  for device in $gpus_on_bus; do
    find_place_on_bus "$device" && has "$nic_tops" "$top" || continue
    printf 'gpu %s\n' "$path"
    gpu_tops=$gpu_tops$newline$top paths=$paths$newline$path
  done
  for path in $paths; do
    find_place_on_bus "$path" && has "$gpu_tops" "$top" || continue
    while path=${path%/*} && [ ${#path} -gt ${#top} ] && ! has "$ports" "$path"; do
      ports=$ports$newline$path
      section switch-port "$path"
      # Without root the file ends before them, and od prints nothing.
      od -Ax -tx4 -j256 "$path/config"
    done
  done
}

read_network() {
  section host-verbs
  expand /sys/class/infiniband/ '*'
  [ -n "$matches" ] || return 0
  if [ "$place" = host ]; then
    expand "$host_root/dev/infiniband/" 'uverbs*'
    printf '%s\n' $matches
    section host-verbs-library
    ! find_verbs_library "$host_root" $system_libraries || printf '%s\n' "$program"
  fi
  for pattern in '/*/ports/*/gid_attrs/types/?' '/*/ports/*/gid_attrs/types/1[0-5]' '_verbs/*/ibdev'; do
    expand /sys/class/infiniband "$pattern"
    want_files $matches
  done
  if is_virtual_machine; then section virtual-machine; else read_switch_ports; fi
}
