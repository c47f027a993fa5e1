// An external delegate for LiteRT, with float32 CONV_2D, ADD and RELU. See docs/runtimes.md.
//
//   cc -O2 -shared -fPIC examples/delegate/delegate.c -o example_delegate.so
//
// The option bug=channels plants a mistake that real drivers have made.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tflite_abi.h"

typedef struct {
  TfLiteDelegate base;
  bool has_bug;
} Delegate;

// One operator of the file. Its inputs and its output are tensor indexes.
typedef struct {
  int code, inputs[3], output, activation;
  TfLiteConvParams conv;
} Step;

// Operators that LiteRT handed over together. It allocates only the tensors at their edge.
typedef struct {
  const Delegate* delegate;
  float** inner;  // By tensor index: the memory of a tensor that stays inside, or NULL.
  size_t tensor_count;
  int step_count;
  Step steps[];
} Partition;

static size_t count_of(const TfLiteTensor* tensor) { return tensor->bytes / sizeof(float); }

static float activate(float x, int activation) {
  float low = activation == kTfLiteActNone ? -INFINITY : activation == kTfLiteActReluN1To1 ? -1 : 0;
  float high = activation == kTfLiteActRelu6 ? 6 : activation == kTfLiteActReluN1To1 ? 1 : INFINITY;
  return x < low ? low : x > high ? high : x;
}

// Returns the cells of padding before one axis. Of an odd total, the extra one goes after it.
static int padding_before(int size, int positions, int taps, int stride) {
  int total = (positions - 1) * stride + taps - size;
  return total < 0 ? 0 : total / 2;
}

// The dimensions are those of NHWC images, and of a filter of [outputs, height, width, inputs].
static void convolve(const Step* step, const int* in, const int* taps, const int* out,
                     const float* x, const float* filter, const float* bias, float* y,
                     bool has_bug) {
  const TfLiteConvParams* p = &step->conv;
  bool is_same = p->padding == kTfLitePaddingSame;
  int top = is_same ? padding_before(in[1], out[1], taps[1], p->stride_height) : 0;
  int left = is_same ? padding_before(in[2], out[2], taps[2], p->stride_width) : 0;
  // The planted bug: a loop over vectors of four channels that forgets the rest.
  int depth = has_bug ? in[3] / 4 * 4 : in[3];
  for (size_t batch = 0; batch < (size_t)out[0]; batch++)
    for (int row = 0; row < out[1]; row++)
      for (int column = 0; column < out[2]; column++)
        for (size_t channel = 0; channel < (size_t)out[3]; channel++) {
          float sum = bias[channel];
          for (int i = 0; i < taps[1]; i++)
            for (int j = 0; j < taps[2]; j++) {
              int r = row * p->stride_height + i - top, c = column * p->stride_width + j - left;
              if (r < 0 || r >= in[1] || c < 0 || c >= in[2]) continue;
              const float* pixel = x + ((batch * in[1] + r) * in[2] + c) * in[3];
              const float* weights = filter + ((channel * taps[1] + i) * taps[2] + j) * in[3];
              for (int k = 0; k < depth; k++) sum += pixel[k] * weights[k];
            }
          *y++ = activate(sum, step->activation);
        }
}

// Says whether the delegate takes an operator. nnhal reports the others as unsupported.
static bool takes(const TfLiteContext* context, const TfLiteNode* node, int code) {
  const TfLiteTensor* in[3];
  if (node->inputs->size > 3) return false;
  for (int i = 0; i < node->inputs->size; i++) {
    if (node->inputs->data[i] < 0) return false;
    in[i] = &context->tensors[node->inputs->data[i]];
    if (in[i]->type != kTfLiteFloat32) return false;
  }
  if (code == kTfLiteBuiltinConv2d) {  // Neither dilated nor grouped.
    const TfLiteConvParams* p = node->builtin_data;
    return node->inputs->size == 3 && in[0]->dims->data[3] == in[1]->dims->data[3] &&
           p->dilation_width_factor == 1 && p->dilation_height_factor == 1 &&
           p->activation <= kTfLiteActRelu6;
  }
  if (code == kTfLiteBuiltinAdd) {  // Without broadcasting.
    size_t bytes = context->tensors[node->outputs->data[0]].bytes;
    return in[0]->bytes == bytes && in[1]->bytes == bytes &&
           ((const TfLiteAddParams*)node->builtin_data)->activation <= kTfLiteActRelu6;
  }
  return code == kTfLiteBuiltinRelu;
}

static void free_partition(TfLiteContext* context, void* data) {
  Partition* partition = data;
  (void)context;
  for (size_t i = 0; partition && partition->inner && i < partition->tensor_count; i++)
    free(partition->inner[i]);
  if (partition) free(partition->inner);
  free(partition);
}

static bool contains(const TfLiteIntArray* array, int value) {
  for (int i = 0; i < array->size; i++)
    if (array->data[i] == value) return true;
  return false;
}

// Copies the operators, since LiteRT shows them only now. Returns NULL if memory runs out.
static void* make_partition(TfLiteContext* context, const char* buffer, size_t length) {
  const TfLiteDelegateParams* given = (const TfLiteDelegateParams*)buffer;
  int count = given->nodes_to_replace->size;
  Partition* partition = calloc(1, sizeof(Partition) + count * sizeof(Step));
  (void)length;
  if (!partition) return NULL;
  partition->delegate = given->delegate->data_;
  partition->step_count = count;
  partition->tensor_count = context->tensors_size;
  bool ok = (partition->inner = calloc(context->tensors_size, sizeof(float*))) != NULL;
  for (int i = 0; ok && i < count; i++) {
    TfLiteNode* node;
    TfLiteRegistration* kind;
    Step* step = &partition->steps[i];
    context->GetNodeAndRegistration(context, given->nodes_to_replace->data[i], &node, &kind);
    memcpy(step->inputs, node->inputs->data, node->inputs->size * sizeof(int));
    step->output = node->outputs->data[0];
    step->code = kind->builtin_code;
    if (step->code == kTfLiteBuiltinConv2d) {
      step->conv = *(const TfLiteConvParams*)node->builtin_data;
      step->activation = step->conv.activation;
    } else if (step->code == kTfLiteBuiltinAdd) {
      step->activation = ((const TfLiteAddParams*)node->builtin_data)->activation;
    } else {
      step->activation = kTfLiteActRelu;
    }
    if (!contains(given->output_tensors, step->output))
      ok = (partition->inner[step->output] = malloc(context->tensors[step->output].bytes)) != NULL;
  }
  if (ok) return partition;
  free_partition(context, partition);
  return NULL;
}

static TfLiteStatus check_partition(TfLiteContext* context, TfLiteNode* node) {
  (void)context;
  return node->user_data ? kTfLiteOk : kTfLiteError;
}

static float* data_of(const TfLiteContext* context, const Partition* partition, int tensor) {
  return partition->inner[tensor] ? partition->inner[tensor] : context->tensors[tensor].data;
}

static TfLiteStatus run_partition(TfLiteContext* context, TfLiteNode* node) {
  const Partition* partition = node->user_data;
  const TfLiteTensor* tensors = context->tensors;
  for (const Step* s = partition->steps; s < partition->steps + partition->step_count; s++) {
    const float* x = data_of(context, partition, s->inputs[0]);
    float* y = data_of(context, partition, s->output);
    if (s->code == kTfLiteBuiltinConv2d) {
      convolve(s, tensors[s->inputs[0]].dims->data, tensors[s->inputs[1]].dims->data,
               tensors[s->output].dims->data, x, data_of(context, partition, s->inputs[1]),
               data_of(context, partition, s->inputs[2]), y, partition->delegate->has_bug);
      continue;
    }
    const float* other =
        s->code == kTfLiteBuiltinAdd ? data_of(context, partition, s->inputs[1]) : NULL;
    for (size_t i = 0; i < count_of(&tensors[s->output]); i++)
      y[i] = activate(other ? x[i] + other[i] : x[i], s->activation);
  }
  return kTfLiteOk;
}

// LiteRT calls this once for a model, and the delegate claims the operators that it takes.
static TfLiteStatus claim_operators(TfLiteContext* context, TfLiteDelegate* delegate) {
  TfLiteIntArray* plan;
  if (context->GetExecutionPlan(context, &plan) != kTfLiteOk) return kTfLiteError;
  TfLiteIntArray* taken = calloc(1, sizeof(TfLiteIntArray) + plan->size * sizeof(int));
  if (!taken) return kTfLiteError;
  for (int i = 0; i < plan->size; i++) {
    TfLiteNode* node;
    TfLiteRegistration* kind;
    context->GetNodeAndRegistration(context, plan->data[i], &node, &kind);
    if (takes(context, node, kind->builtin_code)) taken->data[taken->size++] = plan->data[i];
  }
  TfLiteRegistration kernel = {.init = make_partition, .free = free_partition,
                               .prepare = check_partition, .invoke = run_partition,
                               .custom_name = "ExampleDelegate", .version = 1};
  TfLiteStatus status =
      context->ReplaceNodeSubsetsWithDelegateKernels(context, kernel, taken, delegate);
  free(taken);
  return status;
}

// These two functions are all that an external delegate exports.

TfLiteDelegate* tflite_plugin_create_delegate(const char* const* keys, const char* const* values,
                                              size_t count, void (*report_error)(const char*)) {
  for (size_t i = 0; i < count; i++)
    if (strcmp(keys[i], "bug") || strcmp(values[i], "channels")) {
      if (report_error) report_error("the only option is bug=channels");
      return NULL;
    }
  Delegate* delegate = calloc(1, sizeof(Delegate));
  if (!delegate) return NULL;
  delegate->base.data_ = delegate;
  delegate->base.Prepare = claim_operators;
  delegate->has_bug = count > 0;
  return &delegate->base;
}

void tflite_plugin_destroy_delegate(TfLiteDelegate* delegate) { free(delegate->data_); }
