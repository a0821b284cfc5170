# What every step of the probe shares: framing, deadlines, and safe paths.
# script.rs adds the settings, the functions is_wanted and is_secret, and the call of main.
# The files of this folder are joined into one script, and are checked as one.
# -ef is in POSIX since 2024. Lists are split at newlines with globbing off, and steps are called by name.
# shellcheck shell=sh disable=SC3013,SC2086,SC2013,SC2015,SC2317,SC2329

newline='
'
too_slow_to_share=75

require_settings() {
  : "${nonce?}" "${place?}" "${scope?}" "${containers?}" "${modules?}" "${sysctls?}" "${known_branches?}" "${patience?}"
  : "${start_of_heading?}" "${has_devices?}" "${masks?}"
}

section() {
  printf '\n%s %s %s\n' "$nonce" "$1" "${2-}"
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
  file=$1$2
  [ -n "$1" ] || { [ -e "$file" ]; return; }
  walked='' ahead=$2 hops=0
  while [ -n "$ahead" ]; do
    part=${ahead%%/*}
    case $ahead in */*) ahead=${ahead#*/} ;; *) ahead= ;; esac
    case $part in
      '' | .) continue ;;
      ..) walked=${walked%/*} && continue ;;
    esac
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

# PID -> $children
find_children() {
  children=
  expand /proc/ '[0-9]*/status'
  for child in $(grep -l "^PPid:.$1\$" $matches); do
    child=${child%/status}
    children=$children$newline${child#/proc/}
  done
}

# PID PARENT WITH_PARENTS: kills those below it that have no children, so that their parents can reap them.
kill_leaves() {
  find_children "$1"
  if [ -z "$children" ]; then
    [ "$1" = "$job" ] || kill -KILL ${3:+"$2"} "$1"
  else
    for child in $children; do kill_leaves "$child" "$1" "$3"; done
  fi
}

kill_tree() {
  kill -STOP "$1"
  find_children "$1"
  for child in $children; do kill_tree "$child"; done
  kill -KILL "$1"
}

# -> $now, in seconds.
read_clock() {
  IFS=. read -r now _ </proc/uptime || now=0
}

# SECONDS STEP [NEXT_STEP]. We wait for the timer, which the steps end: one stuck in the kernel cannot be waited for.
# Two steps share a process and a timer, unless the first is slow. Descriptor 9 shows that the second has begun.
bounded() {
  sleep "$1" >/dev/null &
  timer=$!
  (
    trap 'kill $timer' EXIT
    trap exit PIPE TERM
    read_clock
    began=$now
    run_step "$2"
    [ $# -gt 2 ] || exit $outcome
    read_clock
    [ $((now - began)) -lt 2 ] || exit $too_slow_to_share
    exec 9</dev/null
    run_step "$3"
  ) 9<&- &
  job=$!
  if wait $timer; then
    [ ! -e /proc/$job/fd/9 ] || set -- "$1" "$3"
    end_job
    section late "$2"
  else
    wait $job && return
    [ $? = $too_slow_to_share ] || return 1
  fi
  [ $# -gt 2 ] && bounded "$1" "$3"
}

run_step() {
  "$1"
  outcome=$?
  section finished "$1"
}

# From the bottom up: the first process of a container may never reap an orphan.
end_job() {
  kill -TERM $job
  for with_parents in '' yes; do
    kill_leaves $job '' "$with_parents"
    sleep 0.1
    kill -0 $job || return
  done
  kill_tree $job
  sleep 0.01
}
