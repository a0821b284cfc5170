# Finds the processes that use an accelerator, and groups them by container or job.

libraries='nccl|rccl|tpu\.so|cuda\.so|cudart|cudnn\.so|torch_cuda\.so|torch_cpu\.so|amdhip64|jax_common'
mappings=" 00000000 .*/(lib($libraries)|jaxlib/(_jax|xla_extension)\\.|torch/_C\\.|xla_cuda_plugin)|/dev/(nvidia-uvm|accel|vfio/|kfd)"
details='^(Name|State|PPid|Uid|NSpid|CapEff):|^Max (locked|stack)|^0::|^[0-9]+:(pids|freezer|devices|memory|name=systemd):'
details="$details|^[^ ]+ /dev/shm |^[0-9]+ \("

# NAME: whether a process of this name may be a Python, or a program that starts ranks.
may_launch() {
  case $1 in
    python* | pt_* | torchrun | accelerate | deepspeed | vllm | raylet) ;;
    mpirun | mpiexec* | orterun | orted | prterun | prted | hydra_pmi_proxy) ;;
    *) return 1 ;;
  esac
}

# LINE -> $pid, from the "/proc/PID/..." that starts it.
take_pid() {
  pid=${1#*/proc/}
  pid=${pid%%/*}
  case $pid in '' | *[!0-9]*) return 1 ;; esac
}

# -> $files: the maps of every process of the containers in question, or of every process.
find_maps() {
  files='' batch=''
  if [ -n "$containers" ]; then
    expand /proc/ '[0-9]*/cgroup'
    for line in $(grep -lF "$containers" $matches); do files=$files$newline${line%/*}/maps; done
    return
  fi
  # Listing mappings is the probe's largest cost, and a busy login node is mostly sshd and shells. They are told by
  # name, since looking at a process's program hangs if that lies on a mount which does not answer.
  expand /proc/ '[0-9]*/comm'
  set -- $matches
  if [ $# -le 100 ]; then
    names=$matches
  elif [ "$scope" = processes ]; then
    names=$(grep -LxE 'sshd|sshd-session|bash|dash|sh' "$@")
  else
    # A container's shell may be all that there is to predict from.
    names=$(grep -LxE 'sshd|sshd-session' "$@")
  fi
  for name in $names; do
    batch=$batch$newline${name%comm}maps
    # The shell copies the whole of a variable to add to it, so the long list grows in batches.
    [ ${#batch} -lt 500 ] || files=$files$batch batch=
  done
  files=$files$batch
}

# -> $candidates: every process of the containers in question, or on a plain host those that map a library of ours.
find_candidates() {
  candidates='' denied=''
  find_maps
  [ -e /proc/1/status ] || denied=1
  previous='' with_device=''
  for line in $(grep -HE "$mappings" $files /dev/null 2>&1); do
    take_pid "$line" || continue
    case $line in
      /proc/*)
        # CUDA maps its device thousands of times, and the first line says all.
        case $line in *' /dev/nvidia-uvm' | *' /dev/kfd')
          [ $pid != "$with_device" ] || continue
          with_device=$pid
          ;;
        esac
        append maps $pid "${line#*:}$newline"
        [ $pid = "$previous" ] || candidates=$candidates$newline$pid
        previous=$pid
        ;;
      *'No such'*) ;;
      *) denied=$denied$newline$pid ;;
    esac
  done
  section denied
  printf '%s\n' $denied
  [ "$scope" = containers ] || return 0
  candidates=
  for line in $files; do
    take_pid "$line" && candidates=$candidates$newline$pid
  done
}

# PID: prints the name and the parent of its nearest ancestors, which need not use an accelerator themselves.
read_ancestors() {
  ancestor=$1
  for _ in 1 2 3 4; do
    recall parent $ancestor
    ancestor=${value:-0}
    recall name $ancestor
    [ -z "$value" ] && [ $ancestor -gt 0 ] && read -r line </proc/$ancestor/stat || return 0
    name=${line#*(} line=${line##*) ? }
    name=${name%)*} line=${line%% *}
    # A process can put a newline and any text into its own name.
    case $line in '' | *[!0-9]*) return 0 ;; esac
    remember name $ancestor "$name"
    remember parent $ancestor $line
    printf '/proc/%s/status:Name:\t%s\n/proc/%s/status:PPid:\t%s\n' $ancestor "$name" $ancestor $line
  done
}

# PID PARENT: whether it has its parent's libraries, down to their addresses.
is_exact_fork() {
  # Where addresses are not randomised, torchrun's workers have its addresses too, though they are new programs.
  recall name "$2"
  [ "$value" != pt_elastic ] || return
  recall maps "$2"
  [ -n "$maps" ] && [ "$maps" = "$value" ]
}

# -> $leaders, and the members of each: processes with the same cgroup, user and root file system.
group_candidates() {
  leaders='' files='' mounter=0
  for pid in $candidates; do
    files=$files$newline/proc/$pid/status$newline/proc/$pid/cgroup$newline/proc/$pid/limits$newline/proc/$pid/stat
    # A table of mounts can be long, so it is read once for a run of processes that share it.
    if [ ! /proc/$pid/ns/mnt -ef /proc/$mounter/ns/mnt ] || [ ! /proc/$pid/root -ef /proc/$mounter/root ]; then
      mounter=$pid files=$files$newline/proc/$pid/mounts
    fi
    remember mounter $pid $mounter
  done
  found=$(grep -HE "$details" $files /dev/null)
  section processes $$
  printf '%s\n' "$found"
  for line in $found; do
    take_pid "$line" || continue
    case $line in
      "/proc/$pid/status:Name:"*) remember name $pid "${line#*:Name:?}" ;;
      "/proc/$pid/status:PPid:"*) append parent $pid "${line##*[!0-9]}" ;;
      "/proc/$pid/status:Uid:"*) append user $pid "${line##*[!0-9]}" ;;
      "/proc/$pid/mounts:"*) append shm $pid "${line#*:}$newline" ;;
      "/proc/$pid/cgroup:"*) line=${line#*:} && append cgroup $pid "${line%/task_*}" ;;
    esac
  done
  for pid in $candidates; do read_ancestors $pid; done

  recall cgroup $$
  own_cgroup=$value
  for pid in $candidates; do
    recall cgroup $pid && key=$value
    # A pod may share its processes with its other containers, or with the host.
    [ "$place" = host ] || [ "$key" = "$own_cgroup" ] || [ /proc/$pid/root -ef / ] || continue
    [ -d /proc/$pid/root/. ] || continue
    recall user $pid && key=$key$value
    # A fork has its parent's libraries and environment, so neither is read again.
    recall maps $pid && maps=$value
    recall parent $pid && parent=${value:-0}
    if is_exact_fork $pid $parent; then
      section fork $pid
      recall name $pid
      [ "$value" = pt_data_worker ] || append forks $parent "$newline$pid"
      continue
    fi
    for leader in $leaders $pid; do
      recall key $leader
      [ "$value" = "$key" ] && [ /proc/$leader/root -ef /proc/$pid/root ] && break
    done
    [ $leader != $pid ] || { leaders=$leaders$newline$pid && append key $pid "$key"; }
    if [ -n "$maps" ]; then append users $leader "$newline$pid"; else append others $leader "$newline$pid"; fi
  done
}

read_workloads() {
  [ "$scope" != none ] || return 0
  find_candidates
  [ -z "$candidates" ] || group_candidates
  for leader in ${leaders-}; do
    recall users $leader
    [ -n "$value" ] || recall others $leader
    read_workload $value
  done
  section workloads
}
