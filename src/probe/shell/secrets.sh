# What may leave the node of a variable. script.rs adds is_secret, may_hold_secret and $masks, from model/secrets.rs.

environments='' secrets='' last_unmasked=''

# -> $secrets: the values of the secret variables in $environments. A short value is too common to look for.
find_secrets() {
  secrets=$newline
  for entry in $environments; do
    case ${entry#*=} in ????????*) ;; *) continue ;; esac
    entry_name=${entry%%=*}
    # These only say where something is kept.
    case $entry_name=${entry#*=} in *PWD=/* | *FILE=/* | *PATH=/* | *DIR=/* | *CREDENTIALS=/*) continue ;; esac
    is_secret "${entry_name##*"$start_of_heading"}" && secrets=$secrets${entry#*=}$newline
  done
}

# VALUE -> $masked
mask() {
  masked=$1
  # Kubernetes and shells copy a secret variable into flags and addresses, under any name.
  case $masked in *[=\ ]* | *://*)
    [ -n "$secrets" ] || find_secrets
    for secret in $secrets; do
      while :; do
        case $masked in *"$secret"*) masked="${masked%%"$secret"*}***${masked#*"$secret"}" ;; *) break ;; esac
      done
    done
    ;;
  esac
  may_hold_secret "$masked" || return 0
  # The ranks of a job mostly have the same value, so sed starts once for them all.
  if [ "$masked" != "$last_unmasked" ]; then
    last_unmasked=$masked
    last_masked=$(printf '%s\n' "$masked" | sed -E "$masks") || last_masked=$(printf '\002')
  fi
  masked=$last_masked
}

# NAME=VALUE: prints it if it may leave the node, with every secret inside its value masked.
variable() {
  name=${1%%=*}
  case $name in "$1" | *[!A-Za-z0-9_]*) return 1 ;; esac
  is_wanted "$name" && ! is_secret "$name" || return
  masked=${1#*=}
  case $masked in *[=:\ ]*) mask "$masked" ;; esac
  printf '%s=%s\n' "$name" "$masked"
}
