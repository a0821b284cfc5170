# Network and FUSE mounts that do not answer, and full disks where a job writes.

# PATH: whether a mount refuses at once, as it does when its FUSE daemon has died or its export is gone.
is_cut_off() {
  [ ! -e "$1/" ] || return
  case $(ls -d "$1/" 2>&1) in *'not connected' | *'Stale '*) silent_mount=${1#/proc/*/root} ;; *) return 1 ;; esac
}

# ROOT: prints each remote mount under it that does not answer, and ? for each that there was no time to ask.
ask_all_mounts() {
  asked=0
  for mount in $remote_mounts; do
    case $1:${mount#* } in
      *:"$host_root"/var/lib/kubelet/* | *\\*) continue ;;
      :/proc/[0-9]*/root/*) continue ;;
      "$1:$1"/*) ;;
      *) continue ;;
    esac
    read_clock
    asked=$((asked + 1))
    # Each step runs in the subshell that sets $began.
    # shellcheck disable=SC2031
    [ $asked -le 32 ] && [ $((now - began)) -le "$mount_seconds" ] || has "$answering$not_answering" "${mount%% *}" || { echo '?' && continue; }
    mount_answers "${mount%% *}" "${mount#* }" && ! is_cut_off "${mount#* }" || printf '%s\n' "${silent_mount#"$host_root"}"
  done
}

# The folders of the files that the leader has open for writing, its working folder, and the temporary ones. group.sh calls this.
read_group_s_storage() {
  folders=/tmp$newline/dev/shm files='' count=0
  # shellcheck disable=SC2010
  for line in $(ls -lq "/proc/$leader/cwd" "/proc/$leader/fd/" | grep -E '^l.w.* -> /'); do
    case $line in *' -> /dev/'* | *' -> /proc/'* | *' -> /sys/'* | *' -> /memfd:'*) continue ;; esac
    folder=${line#* -> }
    case $line in *"/proc/$leader/cwd -> "*) ;; *) folder=${folder%/*} ;; esac
    has "$folders" "${folder:-/}" || [ $((count += 1)) -gt 16 ] || folders=$folders$newline${folder:-/}
  done
  section written-folders
  for folder in $folders; do
    resolve "$own_root" "$folder" && [ -d "$file/" ] && [ -w "$file/" ] || continue
    files=$files$newline$file/
    printf '%s\n' "$folder"
  done
  section free-room
  # Lustre asks every storage server for this, and a lookup only the one with the names.
  set --
  [ -z "$remote_mounts" ] || set -- timeout -s KILL "$mount_seconds"
  [ -z "$files" ] || "$@" stat -f -c '%S %b %a %c %d %T' $files
  [ -n "$own_root" ] || [ "$place" = container ] || return 0
  section own-silent-mounts
  ask_all_mounts "$own_root"
}

read_storage() {
  [ "$place" = host ] || return 0
  list_remote_mounts self ''
  section host-silent-mounts
  ask_all_mounts ''
  silences=
  section answering-servers
  [ -n "$answering" ] || return 0
  for mount in $(grep -E ' - nfs4? ' /proc/self/mountinfo); do
    device=${mount#* * } server=${mount#* - * }
    ! has "$answering" "${device%% *}" || printf '%s\n' "${server%%:/*}"
  done
}
