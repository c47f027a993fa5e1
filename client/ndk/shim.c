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
static bool bind_functions(void);

/* A callback of ctypes returns any value after an exception, so each answers through a pointer. */
static bool is_ready(void) { return (is_bound || bind_functions()) && is_running(); }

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
}

static void find_python(void) {
  if (!dlsym(python, "Py_IsInitialized") && !(python = dlopen(LIBPYTHON, RTLD_NOW | RTLD_GLOBAL))) {
    fprintf(stderr, "libneuralnetworks: a program needs Python's shared library: %s\n", dlerror());
    return;
  }
  is_running = PY(int, "Py_IsInitialized", void);
  if (!is_running()) start_python();
}

/* The import is outside pthread_once, in which a thread that holds Python's lock may be waiting. */
static bool bind_functions(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_python);
  if (is_running && is_running()) run_bootstrap();
  return is_bound;
}
