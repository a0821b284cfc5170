# The facts that a team names. Each line of $named is a number, a kind and a name, and no name is ever run.
# An answer's lines are = and a value, - for absent, or ? and the reason why it is unknown.

# PATH: says why it cannot be opened.
say_why_not_there() {
  case $(ls -dL "$1" 2>&1) in
    *'No such file or directory' | *'Not a directory') echo - ;;
    *'Permission denied') echo '?it may not be read; pass --sudo' ;;
    *) echo '?its file system fails' ;;
  esac
}

say_masked() {
  mask "$1"
  printf '=%s\n' "$masked"
}

# PATTERN: the kernel takes - and _ for the same in a name. What follows -- is for init.
read_named_cmdline() {
  [ -r /proc/cmdline ] || { echo '?/proc/cmdline may not be read' && return; }
  for parameter in $(grep -oE '([^ "]|"[^"]*")+' /proc/cmdline); do
    # shellcheck disable=SC2254
    case $parameter in
      --) break ;;
      $1) echo '=true' ;;
      $1=*) parameter=${parameter#*=} && parameter=${parameter#\"} && say_masked "${parameter%\"}" ;;
    esac
  done
  echo -
}

# PATH, as the mount table spells it. Of two mounts on one path, the later covers the other.
read_named_mount() {
  answer=- table=/proc/self/mountinfo
  [ -z "$host_root" ] || table=/proc/1/mountinfo
  [ -r $table ] || { echo '?the mount table may not be read' && return; }
  for mount in $(grep -F " $1 " $table); do
    mount_point=${mount#* * * * } kind=${mount#* - }
    [ "${mount_point%% *}" != "$1" ] || answer="=${kind%% *}"
  done
  printf '%s\n' "$answer"
}

read_named_sysfs() {
  [ -e "$1" ] || { say_why_not_there "$1" && return; }
  # A read of the kernel's traces would take them from their readers.
  case $(readlink -f "$1") in
    /sys/kernel/debug/* | /sys/kernel/tracing/*) echo "?goldiff does not read the kernel's traces" && return ;;
    /sys/*) ;;
    *) echo '?it leads out of /sys' && return ;;
  esac
  [ -f "$1" ] || { echo '?it is not a regular file' && return; }
  [ -r "$1" ] || { echo '?it may not be read; pass --sudo' && return; }
  line=$(head -c 4096 "$1") || { echo '?the kernel refuses to read it' && return; }
  say_masked "${line%%"$newline"*}"
}

read_named_package() {
  if [ -n "$host_root" ]; then
    echo "?this route does not run the node's programs; pass --via ssh"
  elif [ -s /var/lib/dpkg/status ]; then
    # shellcheck disable=SC2016
    answer=$(dpkg-query -W -f '${Version} ${Status}\n' "$1")
    [ $? -le 1 ] || { echo '?dpkg-query failed' && return; }
    for line in $answer; do
      case ${line##* } in
        not-installed | config-files) ;;
        installed | triggers-*) printf '=%s\n' "${line%% *}" ;;
        *) printf '=%s (%s)\n' "${line%% *}" "${line##* }" ;;
      esac
    done
    echo -
  elif command -v rpm >/dev/null; then
    # rpm calls a package not installed also when it cannot open its database.
    answer=$(rpm -q --qf '=%{VERSION}-%{RELEASE}\n' "$1" 2>&1) && printf '%s\n' "$answer" && return
    case $answer in "package $1 is not installed") echo - ;; *) echo '?rpm failed' ;; esac
  else
    echo '?the node has neither dpkg nor rpm'
  fi
}

read_named_service() {
  [ -z "$host_root" ] || { echo "?this route does not run the node's programs; pass --via ssh" && return; }
  answer=$(systemctl is-active "$1")
  # systemd calls a unit that does not exist inactive too.
  case $answer in inactive | unknown) [ "$(systemctl show -p LoadState "$1")" != LoadState=not-found ] || answer=- ;; esac
  case $answer in
    -) echo - ;;
    '' | *[!a-z]*) echo '?systemd does not answer on the node' ;;
    *) echo "=$answer" ;;
  esac
}

read_named_file() {
  list_remote_mounts self ''
  if ! resolve "$host_root" "$1"; then
    if [ -n "$silent_mount" ]; then printf '?the mount %s does not answer\n' "$silent_mount"; else say_why_not_there "$host_root$1"; fi
    return
  fi
  # Such files look regular, but a read of /proc/kmsg would take the kernel's log from its readers.
  case $(readlink -f "$file") in "$host_root"/proc/* | "$host_root"/sys/*) echo '?it lies in /proc or /sys' && return ;; esac
  [ -f "$file" ] || { echo '?it is not a regular file' && return; }
  [ -r "$file" ] || { echo '?it may not be read; pass --sudo' && return; }
  if answer=$(sha256sum <"$file"); then echo "=${answer%% *}"; else echo '?sha256sum failed'; fi
}

read_named() {
  for request in ${named?}; do
    section named "${request%% *}"
    request=${request#* }
    "read_named_${request%% *}" "${request#* }"
  done
  # Each answer has named its own silent mount.
  silences=
}
