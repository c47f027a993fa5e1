// As much of LiteRT's C interface as delegate.c needs, so that it builds with a compiler alone.
// A real delegate includes tflite/core/c/common.h and builtin_op_data.h instead.
//
// The fields are in LiteRT's order. A struct that is only reached by pointer stops at the last
// field that is used, and fields that are not used may have no names of their own.
#ifndef TFLITE_ABI_H
#define TFLITE_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { kTfLiteOk, kTfLiteError } TfLiteStatus;
enum { kTfLiteFloat32 = 1 };
enum { kTfLiteBuiltinAdd = 0, kTfLiteBuiltinConv2d = 3, kTfLiteBuiltinRelu = 19 };
enum { kTfLiteActNone, kTfLiteActRelu, kTfLiteActReluN1To1, kTfLiteActRelu6 };
enum { kTfLitePaddingSame = 1, kTfLitePaddingValid = 2 };

typedef struct { int activation; } TfLiteAddParams;

typedef struct {
  int padding, stride_width, stride_height, activation;
  int dilation_width_factor, dilation_height_factor;
} TfLiteConvParams;

typedef struct {
  int size;
  int data[];
} TfLiteIntArray;

typedef struct {
  int type;
  void* data;
  TfLiteIntArray* dims;
  struct { float scale; int32_t zero_point; } params;
  int allocation_type;
  size_t bytes;
  void* unused1[3];
  int unused2;
  bool unused3[2];
  struct { int type; void* params; } quantization;
  void* unused4[2];
} TfLiteTensor;

typedef struct {
  TfLiteIntArray *inputs, *outputs;
  void* unused[2];
  void *user_data, *builtin_data;
} TfLiteNode;

typedef struct TfLiteContext TfLiteContext;
typedef struct TfLiteDelegate TfLiteDelegate;

typedef struct {
  void* (*init)(TfLiteContext*, const char* buffer, size_t length);
  void (*free)(TfLiteContext*, void* user_data);
  TfLiteStatus (*prepare)(TfLiteContext*, TfLiteNode*);
  TfLiteStatus (*invoke)(TfLiteContext*, TfLiteNode*);
  void* unused1;
  int32_t builtin_code;
  const char* custom_name;
  int version;
  void* unused2[2];
  uint64_t unused3;
} TfLiteRegistration;

struct TfLiteContext {
  size_t tensors_size;
  TfLiteStatus (*GetExecutionPlan)(TfLiteContext*, TfLiteIntArray**);
  TfLiteTensor* tensors;
  void* unused1[4];
  TfLiteStatus (*GetNodeAndRegistration)(TfLiteContext*, int, TfLiteNode**, TfLiteRegistration**);
  TfLiteStatus (*ReplaceNodeSubsetsWithDelegateKernels)(TfLiteContext*, TfLiteRegistration,
                                                        const TfLiteIntArray*, TfLiteDelegate*);
};

struct TfLiteDelegate {
  void* data_;
  TfLiteStatus (*Prepare)(TfLiteContext*, TfLiteDelegate*);
  void* unused1[3];
  int64_t flags;
  void* unused2;
};

typedef struct {
  TfLiteDelegate* delegate;
  TfLiteIntArray *nodes_to_replace, *input_tensors, *output_tensors;
} TfLiteDelegateParams;

#endif
