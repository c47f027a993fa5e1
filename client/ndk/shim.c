/* The native part of libneuralnetworks.so: it finds or starts Python, and passes each call on.
 * build.py writes functions.h, with BOOTSTRAP, PYTHON, LIBPYTHON and a line for each function. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "NeuralNetworks.h"

#define PY(result, name, ...) ((result(*)(__VA_ARGS__))dlsym(python, name))
#define UNANSWERED INT64_MIN

static void *python = RTLD_DEFAULT;
static int (*is_running)(void);
static atomic_bool is_bound;
static bool owns_python, is_cut_off;
static _Thread_local int state_at_fork;
static bool bind_functions(void);

/* Returns the result code with which every call fails now, or 0 if Python can take it. */
static int refusal(void) {
  if (is_cut_off) {
    fputs("libneuralnetworks: DEAD_OBJECT: a forked child cannot use the devices\n", stderr);
    return ANEURALNETWORKS_DEAD_OBJECT;
  }
  return (is_bound || bind_functions()) && is_running() ? 0 : ANEURALNETWORKS_OP_FAILED;
}

/* A callback of ctypes returns any value after an exception, so each answers through a pointer. */
static int64_t answer_or(int64_t answer, int64_t failure) {
  if (answer != UNANSWERED) return answer;
  PY(void, "PyErr_SetInterrupt", void)(); /* Only Ctrl-C leaves no answer. Its program gets it. */
  return failure;
}

#include "functions.h"

static void run_bootstrap(void) {
  char code[sizeof BOOTSTRAP + 64];
  snprintf(code, sizeof code, "exec(%s, {'table': %ju})", BOOTSTRAP, (uintmax_t)(uintptr_t)table);
  int state = PY(int, "PyGILState_Ensure", void)();
  if (PY(int, "PyRun_SimpleStringFlags", const char *, void *)(code, NULL) == 0) is_bound = true;
  PY(void, "PyGILState_Release", int)(state);
}

/* Starts Python, and leaves the program's locale and its handler of Ctrl-C as they were. */
static void start_python(void) {
  struct sigaction on_interrupt;
  sigaction(SIGINT, NULL, &on_interrupt);
  char *locale = strdup(setlocale(LC_CTYPE, NULL));
  wchar_t *program = PY(wchar_t *, "Py_DecodeLocale", const char *, size_t *)(PYTHON, NULL);
  PY(void, "Py_SetProgramName", const wchar_t *)(program);
  PY(void, "Py_InitializeEx", int)(0);
  PY(int, "PyRun_SimpleStringFlags", const char *, void *)("import signal", NULL);
  sigaction(SIGINT, &on_interrupt, NULL);
  setlocale(LC_CTYPE, locale);
  free(locale);
  PY(void *, "PyEval_SaveThread", void)();
  owns_python = true;
}

/* gRPC does not survive a fork, and a child must not touch the memory that its parent shares. */
static bool has_targets(void) {
  const char *targets = getenv("NNHAL_TARGETS");
  return targets && *targets;
}

/* A C program forks without Python's knowledge, so these do what os.fork does. */
static void before_fork(void) {
  if (!owns_python || has_targets()) return;
  state_at_fork = PY(int, "PyGILState_Ensure", void)();
  PY(void, "PyOS_BeforeFork", void)();
}

static void after_fork_in_parent(void) {
  if (!owns_python || has_targets()) return;
  PY(void, "PyOS_AfterFork_Parent", void)();
  PY(void, "PyGILState_Release", int)(state_at_fork);
}

static void after_fork_in_child(void) {
  if (has_targets()) is_cut_off = true, owns_python = false;
  if (!owns_python) return;
  PY(void, "PyOS_AfterFork_Child", void)();
  PY(void *, "PyEval_SaveThread", void)();
}

/* A thread that holds Python's lock here has called exit from a signal handler, inside Python. */
__attribute__((destructor)) static void stop_kernels(void) {
  if (!owns_python || !is_bound || PY(int, "PyGILState_Check", void)()) return;
  const char *code = "from nnhal.client.ndk.shutdown import KERNELS; KERNELS.stop()";
  int state = PY(int, "PyGILState_Ensure", void)();
  PY(int, "PyRun_SimpleStringFlags", const char *, void *)(code, NULL);
  PY(void, "PyGILState_Release", int)(state);
}

static void find_python(void) {
  if (!dlsym(python, "Py_IsInitialized") && !(python = dlopen(LIBPYTHON, RTLD_NOW | RTLD_GLOBAL))) {
    fprintf(stderr, "libneuralnetworks: a program needs Python's shared library: %s\n", dlerror());
    return;
  }
  is_running = PY(int, "Py_IsInitialized", void);
  if (!is_running()) start_python();
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* The import is outside pthread_once, in which a thread that holds Python's lock may be waiting. */
static bool bind_functions(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_python);
  if (is_running && is_running()) run_bootstrap();
  return is_bound;
}
