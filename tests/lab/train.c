/* Loads NCCL and its net plugin by name, as a framework does, and prints what NCCL says of itself.
 *
 *   TRAIN_WORKERS=N   be a launcher: load the libraries too, as torchrun does, then start N ranks
 *   TRAIN_LOADERS=N   each rank forks N data loaders
 *   TRAIN_ODD=A=B     the last rank alone gets this variable
 *   TRAIN_MEMLOCK=N   the last rank alone may lock only N bytes, and lacks the capability that lifts the limit
 *   TRAIN_TITLE=1     overwrite the environment with a title, as setproctitle does
 */
#include <dlfcn.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

extern char **environ;

static int number(const char *name) { return getenv(name) ? atoi(getenv(name)) : 0; }

static void set_number(const char *name, int value) {
  char text[16];
  snprintf(text, sizeof text, "%d", value);
  setenv(name, text, 1);
}

static void limit_locked_memory(rlim_t bytes) {
  setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes});
  prctl(PR_CAPBSET_DROP, CAP_IPC_LOCK);
}

int main(int argc, char **argv) {
  int version = 0, workers = number("TRAIN_WORKERS"), loaders = number("TRAIN_LOADERS");
  void *nccl = dlopen("libnccl.so.2", RTLD_NOW);
  if (nccl) ((int (*)(int *))dlsym(nccl, "ncclGetVersion"))(&version);
  dlopen("libnccl-net.so", RTLD_NOW), dlopen("libcudart.so.12", RTLD_NOW), dlopen("libcuda.so.1", RTLD_NOW);
  dlopen("libtpu.so", RTLD_NOW);
  printf("ncclGetVersion=%d\n", version), fflush(stdout);

  for (int rank = 0; rank < workers; rank++) {
    if (fork()) continue;
    unsetenv("TRAIN_WORKERS");
    set_number("LOCAL_RANK", rank), set_number("RANK", number("NODE_RANK") * workers + rank);
    setenv("NCCL_CROSS_NIC", "0", 1);
    if (rank == workers - 1 && getenv("TRAIN_ODD")) putenv(getenv("TRAIN_ODD"));
    if (rank == workers - 1 && number("TRAIN_MEMLOCK")) limit_locked_memory(number("TRAIN_MEMLOCK"));
    execv("/usr/local/bin/train", argv);
  }
  for (int loader = 0; !workers && loader < loaders && fork(); loader++) {}
  if (number("TRAIN_TITLE"))
    for (char **variable = environ; *variable; variable++) memset(*variable, 0, strlen(*variable));
  for (;;) pause();
}
