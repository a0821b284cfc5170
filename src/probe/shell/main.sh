# Safest first: what was printed before a hang is kept.

read_software() {
  read_installed
  [ "$scope" = none ] || read_workloads
}

main() {
  set -f
  unset LD_PRELOAD GREP_OPTIONS POSIXLY_CORRECT
  export LC_ALL=C PATH="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH"
  IFS=$newline
  # On a host without a shell we run in a container that has it mounted: Bottlerocket's own, or our debug pod.
  for host_root in /.bottlerocket/rootfs /goldiff-host ''; do
    [ "$place" = host ] && [ -d "$host_root/etc" ] && break
  done

  section start
  for tool in grep head tr sleep readlink; do
    command -v $tool >/dev/null || { section missing $tool && section end && return; }
  done
  bounded "$patience" read_kernel
  bounded "$patience" read_software
  bounded 5 read_driver
  section end
}

# No child may read the rest of this script, and the exit must not wait for the end of the input.
main </dev/null 2>/dev/null; exit 0
