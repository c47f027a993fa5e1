"""libneuralnetworks.so: the NDK's C API, and the runtime behind it. See docs/ndk.md.

A call goes from shim.c through `boundary` to its entry in `api`, which names a method of a model,
compilation, execution, memory or event. A compilation's `program` runs on the `devices`.
"""
