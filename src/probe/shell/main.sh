# Safest first: what was printed before a hang is kept.

read_software() {
  read_installed
  [ "$scope" = none ] || read_workloads
}

set -f
unset LD_PRELOAD GREP_OPTIONS POSIXLY_CORRECT driver_answered
export LC_ALL=C PATH="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH"
IFS=$newline

main() {
  require_settings
  # On a host without a shell we run in a container that has it mounted: Bottlerocket's own, or our debug pod.
  for host_root in /.bottlerocket/rootfs /goldiff-host ''; do
    [ "$place" = host ] && [ -d "$host_root/etc" ] && break
  done

  section start
  for tool in grep head tr sleep readlink; do
    command -v $tool >/dev/null || { section missing $tool && section end && return; }
  done
  bounded "$patience" read_kernel read_software
  if bounded 5 read_driver; then driver_answered=yes; else driver_answered=; fi
  section end
}
