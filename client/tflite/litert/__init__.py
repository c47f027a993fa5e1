"""Running a .tflite model, or a part of it, in LiteRT."""
