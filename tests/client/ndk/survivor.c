/* Prints the result of a computation in a forked child, in its parent, and after a line of input.
 * It then exits with a computation pending, and frees nothing. */
#define main example
#include "../../../examples/ndk/add.c"
#undef main
#include <sys/wait.h>
#include <unistd.h>

static ANeuralNetworksCompilation *compilation;
static float x[] = {1, 2, 3, 4}, sum[4];

static int compute(const ANeuralNetworksEvent *after) {
  ANeuralNetworksExecution *execution;
  ANeuralNetworksEvent *event;
  int code = ANeuralNetworksExecution_create(compilation, &execution);
  if (code) return code;
  sum[3] = 0;
  MUST(ANeuralNetworksExecution_setInput(execution, 0, NULL, x, sizeof x));
  MUST(ANeuralNetworksExecution_setInput(execution, 1, NULL, x, sizeof x));
  MUST(ANeuralNetworksExecution_setOutput(execution, 0, NULL, sum, sizeof sum));
  MUST(ANeuralNetworksExecution_startComputeWithDependencies(execution, &after, !!after, 0, &event));
  if (after) return 0;
  code = ANeuralNetworksEvent_wait(event);
  return code || sum[3] == 8 ? code : -1;
}

int main(void) {
  const ANeuralNetworksDevice *device;
  setbuf(stdout, NULL);
  MUST(ANeuralNetworks_getDevice(0, (ANeuralNetworksDevice **)&device));
  MUST(ANeuralNetworksCompilation_createForDevices(sum_of_two(), &device, 1, &compilation));
  MUST(ANeuralNetworksCompilation_finish(compilation));
  for (int i = 0; i < 3; i++) MUST(compute(NULL));

  if (!fork()) {
    alarm(600);
    printf("%d ", compute(NULL));
    ANeuralNetworksCompilation_free(compilation);
    exit(0);
  }
  int status, fence[2];
  wait(&status);
  printf("%d %d\n", status, compute(NULL));
  getchar();
  printf("%d\n", compute(NULL));

  ANeuralNetworksEvent *never;
  MUST(pipe(fence));
  MUST(ANeuralNetworksEvent_createFromSyncFenceFd(fence[0], &never));
  return compute(never);
}
