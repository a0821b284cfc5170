# Runs a step under its deadline, and leaves none of its processes behind.

# The exit codes by which a step tells the next ones something.
too_slow_to_share=75 found_workloads=76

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

# STEP: reads its topics. A step is one line of $steps.
run_step() {
  IFS=' '
  set -- $1
  IFS=$newline step=$2 wanted_files=
  shift 2
  for topic; do
    sought=$topic
    "read_$topic"
    outcome=$?
    report_silences "$topic"
  done
  read_wanted_files
  section finished "$step"
}

# STEP [NEXT_STEP]: runs them in a process of their own, and ends it when the time is up. This waits for the timer,
# which the steps end, because a step that is stuck in the kernel cannot be waited for.
# Two steps share the process and the timer, which makes a re-read about a tenth quicker. After a slow or hung first
# step, the second gets its own. Descriptor 9 shows from outside that the second has begun.
bounded() {
  sleep "${1%% *}" >/dev/null &
  timer=$!
  (
    trap 'kill $timer' EXIT
    trap exit PIPE TERM
    read_clock
    # shellcheck disable=SC2030
    began=$now
    run_step "$1"
    if [ $# -gt 1 ]; then
      read_clock
      [ $((now - began)) -lt 2 ] || exit $too_slow_to_share
      exec 9</dev/null
      run_step "$2"
    fi
    [ -z "${leaders-}" ] || exit $found_workloads
    exit $outcome
  ) 9<&- &
  job=$!
  if wait $timer; then
    [ ! -e /proc/$job/fd/9 ] || set -- "$2"
    end_job
    step=${1#* }
    section late "${step%% *}"
  else
    wait $job
    case $? in
      0) return 0 ;;
      "$found_workloads") has_workloads=yes && return ;;
      "$too_slow_to_share") ;;
      *) return 1 ;;
    esac
  fi
  [ $# -gt 1 ] && bounded "$2"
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
