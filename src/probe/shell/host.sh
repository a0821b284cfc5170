# The host: kernel files, installed software, and last the driver itself.

gke=/home/kubernetes/bin/nvidia
driver_container=/run/nvidia/driver
efa_lines='^# EFA installer version|^libfabric1?(-aws)?[-_][0-9]'

read_kernel() {
  if [ "$place" = host ] && { regular "$host_root" /etc/os-release || regular "$host_root" /usr/lib/os-release; }; then
    section os-release
    while read -r line || [ -n "$line" ]; do printf '%s\n' "$line"; done <"$file"
  fi

  section cpu
  while read -r line && [ -n "$line" ]; do
    case $line in vendor_id* | 'CPU implementer'*) printf '%s\n' "$line" && break ;; esac
  done </proc/cpuinfo

  section modules
  [ -d /sys/module ] && echo /sys/module
  for name in nvidia amdgpu $modules; do
    [ -d "/sys/module/$name" ] && printf '%s\n' "$name"
  done

  section pci
  [ -d /sys/bus/pci/devices ] && echo /sys/bus/pci/devices
  files=
  expand /sys/bus/pci/devices/ '*'
  for device in $matches; do
    read -r vendor <"$device/vendor" && read -r class <"$device/class" || continue
    case $vendor:$class in 0x10de:* | 0x1ae0:* | 0x1002:* | 0x1d0f:* | *:0x02*) ;; *) continue ;; esac
    read -r model <"$device/device" || model=unknown
    printf '%s %s %s %s\n' "${device##*/}" "$vendor" "$model" "$class"
    [ "$vendor" != 0x1002 ] || files=$files$newline$device/product_name$newline$device/vbios_version
  done

  for name in nvidia amdgpu mlx5_core $modules; do files=$files$newline/sys/module/$name/version; done
  # One grep reads them all: the shell's own read gets a single character from /proc/sys.
  section files
  set -- /proc/sys/kernel/osrelease /sys/class/dmi/id/product_name $files $sysctls \
    /sys/module/nvidia_uvm/refcnt /sys/kernel/mm/memory_peers/nv_mem/version

  expand /sys/class/net/ '*/device'
  for device in $matches; do set -- "$@" "${device%/*}/mtu"; done
  for pattern in fw_ver board_id 'ports/*/state' 'ports/*/rate' 'ports/*/link_layer' 'ports/*/gids/?' 'ports/*/gids/1[0-5]'; do
    expand /sys/class/infiniband/ "*/$pattern"
    set -- "$@" $matches
  done
  grep -Hv '^0000:0000:0000:0000:0000:0000:0000:0000$' "$@"
  for name in $sysctls; do
    [ ! -e "$name" ] || [ -r "$name" ] || section unreadable "$name"
  done
}

# NAME DIR... -> $program
find_program() {
  name=$1
  shift
  for dir; do
    program=$dir/$name
    [ -f "$program" ] && [ -x "$program" ] && return
  done
  return 1
}

# ROOT NAME DIR... -> $dir and $file
find_library() {
  within=$1 name=$2
  shift 2
  for dir; do regular "$within" "$dir/$name" && return; done
  return 1
}

read_installed() {
  find_loader_dirs "$host_root"
  expand "$host_root" '/*-bottlerocket-linux-gnu/sys-root/usr/lib/nvidia/tesla'
  dirs=$gke/lib64$newline/usr/local/nvidia/lib64$loader_dirs$newline/var/lib/nvidia/lib64$newline/usr/lib64/nvidia/tesla
  dirs=$dirs$newline${matches#"$host_root"}
  section nvml
  if find_library "$host_root" libnvidia-ml.so.1 $dirs ||
    find_library $driver_container libnvidia-ml.so.1 /usr/lib/x86_64-linux-gnu /usr/lib/aarch64-linux-gnu /usr/lib64; then
    versioned "$file"
    printf '%s\n' "$file"
  fi
  [ "$place" = host ] || return 0

  set -- $dirs /home/kubernetes/bin/gib/lib64 /usr/local/gib/lib64 /var/lib/tcpxo/lib64 /var/lib/tcpx/lib64 \
    /usr/local/lib /usr/local/cuda/lib64 /opt/nccl/build/lib /opt/amazon/ofi-nccl/lib /opt/amazon/ofi-nccl/lib64 \
    /opt/amazon/ofi-nccl/lib/x86_64-linux-gnu /opt/amazon/ofi-nccl/lib/aarch64-linux-gnu
  find_library "$host_root" libnccl.so.2 "$@" && library host-nccl "$dir/libnccl.so.2" "$file"
  if find_library "$host_root" libnccl-net.so "$@" || find_library "$host_root" libnccl-net-ofi.so "$@"; then
    library host-plugin "$dir/$name" "$file"
  fi
  scan_libraries

  if regular "$host_root" /opt/amazon/efa_installed_packages; then
    section host-efa
    grep -E "$efa_lines" "$file"
  fi
  if regular "$host_root" /opt/rocm/.info/version; then
    section rocm
    read -r line <"$file"
    printf '%s\n' "$line"
  fi
  if find_program nv-fabricmanager /usr/bin /usr/local/bin $gke/bin /var/lib/nvidia/bin; then
    section fabric-manager "$program"
    "$program" --version
  elif regular $driver_container /usr/bin/nv-fabricmanager || regular "$host_root" /usr/bin/nv-fabricmanager; then
    # It belongs to another root file system, so it is never run: its package tells the version.
    section fabric-manager "$file"
    regular $driver_container /var/lib/dpkg/status && grep -A12 '^Package: nvidia-fabric' "$file" | grep '^Version: '
  fi
  if find_program nvidia-ctk /usr/bin /usr/local/bin /usr/local/nvidia/toolkit; then
    section toolkit "$program"
    "$program" --version
  fi
  if find_program fi_info /opt/amazon/efa/bin; then
    section libfabric "$program"
    "$program" --version
  fi
  if find_program ofed_info /usr/bin; then
    section ofed "$program"
    "$program" -n
  fi
  section installed
}

# Whether a reader of the driver that an earlier probe killed is still there. Each new one would stay too.
driver_is_stuck() {
  expand /proc/ '[0-9]*/comm'
  set -- $matches
  # The shell reads a byte at a time, so among many processes it is quicker to start grep.
  [ $# -le 100 ] || matches=$(grep -lxE 'nvidia-smi|grep' "$@")
  files=
  for comm in $matches; do
    read -r name <"$comm" || continue
    case $name in nvidia-smi | grep) files=$files$newline${comm%comm}status ;; esac
  done
  [ -n "$files" ] && files=$(grep -lE '^(Shd|Sig)Pnd:.*[13579bdf]..$' $files)
  # A killed process that is healthy is gone within the moment between these two looks.
  [ -n "$files" ] && sleep 0.1 && grep -q '^State:.D' $files
}

# Output is captured, so that a process that cannot be killed does not hold the connection's pipes.
# It fails if the driver is stuck. A shell that is kept for another read remembers that it was not.
read_driver() {
  [ -d /proc/driver/nvidia ] || [ -d /sys/module/nvidia ] || [ -e /dev/nvidiactl ] || return 0
  if [ -z "${driver_answered-}" ] && driver_is_stuck; then
    section stuck
    return 1
  fi
  section asking-driver
  expand /proc/driver/nvidia/gpus/ '*/information'
  found=$(grep -HE '^(NVRM version|Model|Video BIOS|GPU Firmware|GPU Excluded):' /proc/driver/nvidia/version $matches)
  section nvidia
  printf '%s\n' "$found"

  [ "$has_devices" = true ] || return 0
  find_program nvidia-smi $gke/bin /usr/local/nvidia/bin /usr/bin /usr/local/bin /var/lib/nvidia/bin /bin || return 0
  case $program in */nvidia/bin/*)
    export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${program%/bin/*}/lib64" ;;
  esac
  section asking-smi "$program"
  found=$("$program" --query-gpu=name,driver_version,vbios_version --format=csv,noheader 2>&1)
  status=$?
  # A login that Slurm has adopted sees only its job's GPUs, which may be none.
  case $found in 'No devices were found'*) ! grep -q 'slurm.*/step_' /proc/$$/cgroup || return 0 ;; esac
  section smi $status
  printf '%s\n' "$found"

  # Only the banner states the driver's CUDA, and only a branch that our table lacks needs it.
  read -r version </sys/module/nvidia/version
  [ $status = 0 ] && ! has "$known_branches" "${version%%.*}" || return 0
  section smi-banner
  found=$("$program")
  for line in $found; do
    case $line in *CUDA*Version*) printf '%s\n' "$line" && break ;; esac
  done
}
