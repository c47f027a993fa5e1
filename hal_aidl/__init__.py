"""The Neural Networks AIDL HAL on the wire: one interface, in versions 1 to 4."""
