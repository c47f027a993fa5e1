"""The .tflite format, as far as the client and the xnnpack driver share it."""
