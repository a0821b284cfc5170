# How each process was started. A command line may hold secrets, so only these few options of a launcher leave the node.

# NAME VALUE MARK: prints an option that says where a job's ranks meet, or how they are numbered.
launch_option() {
  case $2 in '' | *[!]A-Za-z0-9_.:[-]*) return 0 ;; esac
  case $1 in
    nnodes | NNODES | num[-_]machines) option=nodes ;;
    nproc[-_]per[-_]node | NPROC_PER_NODE) option=workers ;;
    node[-_]rank | NODE_RANK | machine[-_]rank) option=node ;;
    master[-_]addr | MASTER_ADDR | main[-_]process[-_]ip) option=host ;;
    master[-_]port | MASTER_PORT | main[-_]process[-_]port) option=port ;;
    rdzv[-_]endpoint | RDZV_ENDPOINT) option=endpoint ;;
    rdzv[-_]backend | RDZV_BACKEND) option=backend ;;
    rdzv[-_]id | RDZV_ID) option=run ;;
    standalone) option=standalone ;;
    *) return 0 ;;
  esac
  printf '%slaunch.%s=%s\n' "$3" $option "$2"
}

# PID: its options, if it runs a launcher. They end where the training script's own begin.
read_launcher() {
  recall name "$1"
  # PyTorch's agent gives its process this name, whichever program started it.
  if [ "$value" = pt_elastic ]; then section launcher "$1" && is_launcher=yes; else is_launcher=; fi
  position=0 option_name='' has_options=''
  for word in $(tr '\n\000' '\001\n' <"/proc/$1/cmdline"); do
    position=$((position + 1))
    if [ -z "$is_launcher" ]; then
      # The launcher is the first thing that Python is given to run, and no argument of another script.
      case /$word in
        */torchrun | /torch.distributed.run | /torch.distributed.launch | /deepspeed.launcher.launch)
          section launcher "$1"
          is_launcher=yes
          ;;
        /-*) ;;
        *) [ $position = 1 ] || break ;;
      esac
      continue
    fi
    case $word in
      --standalone) launch_option standalone yes '' ;;
      --no[-_]python | --module | --use[-_]env) ;;
      --*=*) option_name=${word%%=*} && launch_option "${option_name#--}" "${word#*=}" '' ;;
      --* | -r | -t) option_name=${word#--} has_options=yes && continue ;;
      -*) option_name='' && continue ;;
      *.py) [ $position -le 2 ] || break ;;
      *)
        [ -n "$option_name" ] || [ -z "$has_options" ] || break
        launch_option "$option_name" "$word" ''
        ;;
    esac
    case $word in --*) has_options=yes ;; esac
    option_name=
  done
}

# PID...: notes each one's command, and prints what that shows of its part in the job.
read_commands() {
  for member; do
    recall name "$member"
    name=$value
    may_launch "$name" || continue
    # The shell drops the NULs between the words, which saves starting tr for every rank.
    command=
    IFS= read -r command <"/proc/$member/cmdline"
    remember command "$member" "$command"
    case $name:$command in
      *--multiprocessing-fork | *'from multiprocessing.forkserver import'*) section spawned "$member" && has_spawned=yes ;;
      */_inductor/compile_worker/__main__.py*) section compiler "$member" ;;
      pt_elastic:* | *torchrun* | *torch.distributed.* | *deepspeed.launcher*) read_launcher "$member" ;;
    esac
  done
}
