/* Adds two tensors through the NDK's C API, on the first device. See docs/ndk.md.
 *
 *   NDK=$(dirname "$(hal-client ndk-path)")
 *   cc add.c -I"$NDK" -L"$NDK" -lneuralnetworks -o add
 *   hal-client exec -- ./add
 */
#include <NeuralNetworks.h>
#include <stdio.h>
#include <stdlib.h>

#define MUST(call)                                     \
  do {                                                 \
    int code = (call);                                 \
    if (code != ANEURALNETWORKS_NO_ERROR) {            \
      fprintf(stderr, "%s gave %d\n", #call, code);    \
      exit(1);                                         \
    }                                                  \
  } while (0)

static ANeuralNetworksModel *sum_of_two(void) {
  const uint32_t shape[] = {4};
  const ANeuralNetworksOperandType tensor = {ANEURALNETWORKS_TENSOR_FLOAT32, 1, shape, 0, 0};
  const ANeuralNetworksOperandType scalar = {ANEURALNETWORKS_INT32, 0, NULL, 0, 0};
  const int32_t activation = ANEURALNETWORKS_FUSED_NONE;
  const uint32_t x_y_activation[] = {0, 1, 2}, sum[] = {3};

  ANeuralNetworksModel *model;
  MUST(ANeuralNetworksModel_create(&model));
  MUST(ANeuralNetworksModel_addOperand(model, &tensor));
  MUST(ANeuralNetworksModel_addOperand(model, &tensor));
  MUST(ANeuralNetworksModel_addOperand(model, &scalar));
  MUST(ANeuralNetworksModel_addOperand(model, &tensor));
  MUST(ANeuralNetworksModel_setOperandValue(model, 2, &activation, sizeof activation));
  MUST(ANeuralNetworksModel_addOperation(model, ANEURALNETWORKS_ADD, 3, x_y_activation, 1, sum));
  MUST(ANeuralNetworksModel_identifyInputsAndOutputs(model, 2, x_y_activation, 1, sum));
  MUST(ANeuralNetworksModel_finish(model));
  return model;
}

int main(void) {
  ANeuralNetworksDevice *device;
  const char *name;
  MUST(ANeuralNetworks_getDevice(0, &device));
  MUST(ANeuralNetworksDevice_getName(device, &name));

  ANeuralNetworksModel *model = sum_of_two();
  ANeuralNetworksCompilation *compilation;
  const ANeuralNetworksDevice *devices[] = {device};
  MUST(ANeuralNetworksCompilation_createForDevices(model, devices, 1, &compilation));
  MUST(ANeuralNetworksCompilation_finish(compilation));

  const float x[] = {1, 2, 3, 4}, y[] = {10, 20, 30, 40};
  float sum[4];
  ANeuralNetworksExecution *execution;
  MUST(ANeuralNetworksExecution_create(compilation, &execution));
  MUST(ANeuralNetworksExecution_setInput(execution, 0, NULL, x, sizeof x));
  MUST(ANeuralNetworksExecution_setInput(execution, 1, NULL, y, sizeof y));
  MUST(ANeuralNetworksExecution_setOutput(execution, 0, NULL, sum, sizeof sum));
  MUST(ANeuralNetworksExecution_compute(execution));
  printf("%s: %g %g %g %g\n", name, sum[0], sum[1], sum[2], sum[3]);

  ANeuralNetworksExecution_free(execution);
  ANeuralNetworksCompilation_free(compilation);
  ANeuralNetworksModel_free(model);
  return 0;
}
