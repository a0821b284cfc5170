# What every step of the probe shares: framing, safe paths, and small files.
# script.rs adds the settings, the functions that test names, and the call of main.
# All the .sh files of the probe are joined into one script, and are checked as one.
# -ef is in POSIX since 2024. Lists are split at newlines with globbing off, and steps are called by name.
# shellcheck shell=sh disable=SC3013,SC2086,SC2013,SC2015,SC2317,SC2329

newline='
'
gke=/home/kubernetes/bin/nvidia
system_libraries=/usr/lib/x86_64-linux-gnu$newline/usr/lib/aarch64-linux-gnu$newline/usr/lib64
efa_lines='^# EFA installer version|^libfabric1?(-aws)?[-_][0-9]'

require_settings() {
  : "${nonce?}" "${place?}" "${scope?}" "${containers?}" "${modules?}" "${sysctls?}" "${known_branches?}" "${steps?}"
  : "${start_of_heading?}" "${has_devices?}" "${masks?}" "${newest_nccl?}" "${mount_seconds?}" "${gpu_fields?}"
  : "${log_fragments?}" "${port_counters?}"
}

section() {
  printf '\n%s %s %s\n' "$nonce" "$1" "${2-}"
}

# TOPIC: whether it was asked for.
asks() {
  case $steps in *" $1"*) ;; *) return 1 ;; esac
}

# PREFIX PATTERN -> $matches. Globbing is otherwise off, since tenants choose the text that we split.
expand() {
  set +f
  set -- "$1"$2
  set -f
  if [ -e "$1" ] || [ -L "$1" ] || [ $# -gt 1 ]; then matches=$*; else matches=; fi
}

# LIST ITEM: whether the list, an item a line, has it.
has() {
  case $newline$1$newline in *"$newline$2$newline"*) ;; *) return 1 ;; esac
}

# ROOT PATH -> $file. Follows links as a process inside ROOT would, so that none can lead out to the host.
resolve() {
  silent_mount='' file=$1$2
  [ -z "$1" ] || { walk "$1" "$2"; return; }
  # In our own root the kernel follows links, and the walk only keeps off a mount that does not answer.
  [ -z "$remote_mounts" ] || walk '' "$2"
  file=$2
  [ -z "$silent_mount" ] && [ -e "$file" ]
}

# ROOT PATH -> $file, one name at a time.
walk() {
  walked='' ahead=$2 hops=0
  while [ -n "$ahead" ]; do
    part=${ahead%%/*}
    case $ahead in */*) ahead=${ahead#*/} ;; *) ahead= ;; esac
    case $part in
      '' | .) continue ;;
      ..) walked=${walked%/*} && continue ;;
    esac
    may_enter "$1$walked/$part" || return
    if [ ! -L "$1$walked/$part" ]; then
      [ -e "$1$walked/$part" ] || return
      walked=$walked/$part
    elif [ -z "$ahead" ] && versioned "$1$walked/$part"; then
      return
    else
      hops=$((hops + 1))
      [ $hops -le 16 ] && link=$(readlink "$1$walked/$part") || return
      case $link in *"$newline"*) return 1 ;; /*) walked= ;; esac
      ahead=$link${ahead:+/$ahead}
    fi
  done
  file=$1$walked
}

# libx.so.1 -> $file, the libx.so.1.2.3 beside it that it stands for. It saves starting readlink.
versioned() {
  case $1 in *.so | *.so.*) ;; *) return 1 ;; esac
  expand "${1%.so*}" '.so.*.*'
  for sibling in $matches; do
    case $sibling in "${1%.so*}".so.*) ;; *) continue ;; esac
    [ ! -L "$sibling" ] && [ "$sibling" -ef "$1" ] && file=$sibling && return
  done
  return 1
}

# ROOT PATH -> $file, if it is a regular file: opening a FIFO or a device could block, or do harm.
regular() {
  resolve "$1" "$2" && [ -f "$file" ]
}

# ROOT -> $loader_dirs, where the dynamic loader looks after LD_LIBRARY_PATH.
find_loader_dirs() {
  loader_dirs=
  expand "$1" '/etc/ld.so.conf.d/*.conf'
  for conf in $matches; do
    regular "$1" "${conf#"$1"}" || continue
    while read -r entry || [ -n "$entry" ]; do
      case $entry in /lib/*-linux-gnu) ;; /*) loader_dirs=$loader_dirs$newline${entry%/} ;; esac
    done <"$file"
  done
  for entry in /usr/lib/x86_64-linux-gnu /usr/lib/aarch64-linux-gnu /usr/lib64 /usr/lib; do
    has "$loader_dirs" $entry || loader_dirs=$loader_dirs$newline$entry
  done
}

# NAME DIR... -> $program
find_program() {
  name=$1
  shift
  for dir; do
    program=$dir/$name
    [ -z "$remote_mounts" ] || resolve '' "$dir" || continue
    [ -f "$program" ] && [ -x "$program" ] && return
  done
  return 1
}

# FILE...: small kernel files, whose first lines are printed when the step ends.
want_files() {
  wanted_files=$wanted_files$newline$*
}

# One grep reads them all, since the shell's own read gets a single character from /proc/sys.
read_wanted_files() {
  [ -n "$wanted_files" ] || return 0
  section files
  grep -Hv '^0000:0000:0000:0000:0000:0000:0000:0000$' $wanted_files
}
