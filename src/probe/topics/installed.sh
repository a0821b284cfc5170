# Libraries and programs that are installed on the host.

driver_container=/run/nvidia/driver

# ROOT NAME DIR... -> $dir and $file
find_library() {
  within=$1 name=$2
  shift 2
  for dir; do regular "$within" "$dir/$name" && return; done
  return 1
}

read_installed() {
  list_remote_mounts self ''
  find_loader_dirs "$host_root"
  expand "$host_root" '/*-bottlerocket-linux-gnu/sys-root/usr/lib/nvidia/tesla'
  dirs=$gke/lib64$newline/usr/local/nvidia/lib64$loader_dirs$newline/var/lib/nvidia/lib64$newline/usr/lib64/nvidia/tesla
  dirs=$dirs$newline${matches#"$host_root"}
  section nvml
  if find_library "$host_root" libnvidia-ml.so.1 $dirs ||
    find_library "$host_root$driver_container" libnvidia-ml.so.1 $system_libraries; then
    # Debian's link leads through /etc/alternatives to another folder. Inside any other root, links have been followed.
    versioned "$file" || [ -n "$within" ] || file=$(readlink -f "$file")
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
  elif regular "$host_root$driver_container" /usr/bin/nv-fabricmanager || regular "$host_root" /usr/bin/nv-fabricmanager; then
    # It belongs to another root file system, so it is never run: its package tells the version.
    section foreign-manager "$file"
    regular "$host_root$driver_container" /var/lib/dpkg/status && grep -A12 '^Package: nvidia-fabric' "$file" | grep '^Version: '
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
