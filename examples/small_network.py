"""A small convolutional network: built, run on a reference device, and saved as a case if asked.

python examples/small_network.py [CASE_FILE]
"""

import sys

import numpy as np

from nnhal.client import ModelBuilder, connect

weights = np.random.default_rng(0).standard_normal

builder = ModelBuilder()
x = builder.input((None, 28, 28, 1))
x = builder.conv_2d(x, weights((8, 3, 3, 1)) / 3, np.zeros(8), padding="same", activation="relu")
x = builder.max_pool_2d(x, filter_width=2, filter_height=2, stride_width=2, stride_height=2)
x = builder.conv_2d(x, weights((16, 3, 3, 8)) / 8, np.zeros(16), activation="relu6")
x = builder.fully_connected(x, weights((10, 12 * 12 * 16)) / 48, np.zeros(10))
scores = builder.softmax(x)
model = builder.finish(scores)

images = weights((2, 28, 28, 1))
with connect() as device, device.prepare(model) as prepared:
    (probabilities,) = prepared.execute([images])

print(f"HAL {builder.version}, output shape {scores.shape}, classes {probabilities.argmax(1)}")
for path in sys.argv[1:]:
    builder.save_case(path, "small_network", [images])
