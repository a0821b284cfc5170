# Runs the steps that were asked for. Each line of $steps is the seconds of a step, its name and its topics.

set -f
unset LD_PRELOAD GREP_OPTIONS POSIXLY_CORRECT last_step_succeeded
export LC_ALL=C PATH="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH"
IFS=$newline

main() {
  require_settings
  # On a host without a shell we run in a container that has it mounted: Bottlerocket's own, or our debug pod.
  for host_root in /.bottlerocket/rootfs /goldiff-host ''; do
    [ "$place" = host ] && [ -d "$host_root/etc" ] && break
  done

  has_workloads=
  section start
  for tool in grep head tr sleep readlink; do
    command -v $tool >/dev/null || { section missing $tool && section end && return; }
  done
  set -- $steps
  # The last step is the likeliest to hang, so it never shares.
  if [ $# -gt 2 ]; then
    bounded "$1" "$2"
    shift 2
  fi
  for last; do
    if bounded "$last"; then succeeded=yes; else succeeded=; fi
  done
  last_step_succeeded=${succeeded-}
  section end
}
