# Keeps the probe off network and FUSE mounts that do not answer, so that one costs only the files that lie on it.

remote_types='nfs4? |fuse[. ]|fuseblk|lustre|cifs|smb|ceph|gpfs|mmfs|weka|beegfs|panfs|pvfs|dvs|afs|gfs|ocfs|9p|virtiofs'
# Each line of $remote_mounts is a device's MAJOR:MINOR, a space, and the mount's path as the probe reaches it.
remote_mounts='' listed_roots='' answering='' not_answering='' silences='' sought=''

# PID ROOT: adds the remote mounts of a process, whose root the probe reaches at ROOT.
list_remote_mounts() {
  ! has "$listed_roots" "$2/" || return 0
  listed_roots=$listed_roots$newline$2/
  for mount in $(grep -E " - ($remote_types)" "/proc/$1/mountinfo"); do
    mount=${mount#* * }
    mount_point=${mount#* * }
    remote_mounts=$remote_mounts${mount%% *}' '$2${mount_point%% *}$newline
  done
}

# DEVICE: names this process after a mount. A name has room only for the minor number.
name_after_mount() {
  printf 'goldiff:%s' "${1#*:}" >/proc/self/comm || :
}

# DEVICE: whether an earlier probe still waits for this mount, and could not be killed. Each new one would stay too.
is_waited_for() {
  expand /proc/ '[0-9]*/comm'
  for waiter in $(grep -lx "goldiff:${1#*:}" $matches); do
    waiter=${waiter%comm}status
    grep -qE '^(Shd|Sig)Pnd:.*[13579bdf]..$' "$waiter" && grep -q '^State:.D' "$waiter" && return
  done
  return 1
}

# DEVICE PATH: whether the mount answers in time. A name that was never asked for cannot be answered from a cache.
ask_mount() {
  sleep "$mount_seconds" >/dev/null &
  patience=$!
  (
    exec >/dev/null
    name_after_mount "$1"
    [ -e "$2/.goldiff-$nonce-$$-$now" ]
    kill -KILL $patience
  ) &
  waiter=$!
  if wait $patience; then
    kill -KILL $waiter
    # One dead server often has several mounts, and the step must outlast them.
    mount_seconds=1
    return 1
  fi
  wait $waiter || :
}

# DEVICE PATH: whether the mount may be touched. If not, $silent_mount is its path, and that is noted under $sought.
mount_answers() {
  if ! has "$answering$not_answering" "$1"; then
    if ! is_waited_for "$1" && ask_mount "$1" "$2"; then
      answering=$answering$newline$1
    else
      not_answering=$not_answering$newline$1
    fi
  fi
  # Should the mount stop answering now, the next probe can tell from this process's name what it waits for.
  has "$answering" "$1" && name_after_mount "$1" && return
  silent_mount=${2#/proc/*/root}
  has "$silences" "$sought $silent_mount" || silences=$silences$newline$sought' '$silent_mount
  return 1
}

# PATH: fails if it is where a mount that does not answer begins.
may_enter() {
  case $remote_mounts in *" $1$newline"*) ;; *) return 0 ;; esac
  # Of two mounts on one path, the later covers the other.
  mount=${remote_mounts%" $1$newline"*}
  mount_answers "${mount##*"$newline"}" "$1"
}

# LINE: fails if the file on this line of a process's maps lies on a mount that does not answer.
may_open_mapped() {
  [ -n "$remote_mounts" ] || return 0
  device=${1#* * * }
  device=${device%% *}
  device=$((0x${device%:*})):$((0x${device#*:}))
  for mount in $remote_mounts; do
    [ "${mount%% *}" = "$device" ] || continue
    mount_answers "${mount%% *}" "${mount#* }"
    return
  done
}

# TOPIC: prints what was not looked for, and on which mount, since the last time.
report_silences() {
  [ -n "$silences" ] || return 0
  section silent-mounts "$1"
  printf '%s\n' $silences
  silences=
}
