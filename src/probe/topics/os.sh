# The operating system, the kernel, its modules and its settings.

read_os() {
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

  for name in $sysctls; do
    [ ! -e "$name" ] || [ -r "$name" ] || section unreadable "$name"
  done
  for name in nvidia amdgpu mlx5_core $modules; do want_files "/sys/module/$name/version"; done
  want_files /proc/sys/kernel/osrelease /sys/class/dmi/id/product_name /sys/module/nvidia_uvm/refcnt $sysctls
}
