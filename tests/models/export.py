"""Makes this folder's files: networks for handwritten digits, as PyTorch and Keras export them.

`export.py torch` needs torch, onnx and onnxscript, and `export.py keras` tensorflow and tf2onnx.
`export.py expected` then needs onnxruntime, and records its outputs. All need scikit-learn, whose
digits are those of Alpaydin and Kaynak.
"""

import json
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

FOLDER = Path(__file__).parent
PIXELS, LABELS = load_digits(return_X_y=True)
IMAGES = PIXELS.astype(np.float32).reshape(-1, 1, 8, 8)
TRAINING = slice(0, 1500)
RECORDED = slice(1500, 1564)


def export_torch():
    import torch
    from torch import nn
    from torch.nn import functional

    class Residual(nn.Module):
        """Most of what a convolutional network may have."""

        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU6())
            self.grouped = nn.Conv2d(4, 8, 3, stride=2, padding=2, dilation=2, groups=2)
            self.inner = nn.Conv2d(8, 8, 3, padding=1, bias=False)
            self.last = nn.Linear(40, 10)

        def forward(self, x):
            x = self.stem((x - 5) / 6)
            y = self.inner(functional.gelu(self.grouped(x)))
            x = functional.leaky_relu(y + functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 2, 2)))
            pooled = functional.max_pool2d(x, 2).view(x.size(0), -1)
            return self.last(torch.cat([pooled, x.mean((2, 3))], 1)).log_softmax(1)

    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.AvgPool2d(2)]
    cnn = nn.Sequential(*layers, nn.Flatten(), nn.Linear(128, 10))
    images, labels = torch.tensor(IMAGES[TRAINING]), torch.tensor(LABELS[TRAINING])
    for name, network in [("cnn", cnn), ("residual", Residual())]:
        optimiser = torch.optim.Adam(network.parameters(), 0.01, weight_decay=1e-3)
        for _ in range(150):
            optimiser.zero_grad()
            functional.cross_entropy(network(images), labels).backward()
            optimiser.step()
        network.eval()
        names = {"input_names": ["images"], "output_names": ["scores"]}
        old = {"dynamo": False, "opset_version": 13, "dynamic_axes": {"images": {0: "n"}}}
        new = {"dynamo": True, "opset_version": 20, "dynamic_shapes": [{0: "n"}]}
        for options in [old, new]:
            path = FOLDER / f"torch-{name}-{options['opset_version']}.onnx"
            torch.onnx.export(network, (images[:2],), path, **names, **options)
        remove_stack_traces(FOLDER / f"torch-{name}-20.onnx")


def remove_stack_traces(path):
    """The exporter notes each node's source, with the paths of the machine that it ran on."""
    import onnx

    model = onnx.load(path, load_external_data=False)
    for node in model.graph.node:
        del node.metadata_props[:]
    path.write_bytes(model.SerializeToString())


def export_keras():
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    network = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            layers.Rescaling(1 / 16),
            layers.Conv2D(4, 3, strides=2, padding="same", activation="tanh"),
            layers.BatchNormalization(),
            layers.DepthwiseConv2D(2, activation="swish"),
            layers.AveragePooling2D(2, strides=1, padding="same"),
            layers.Flatten(),
            layers.Dropout(0.1),
            layers.Dense(10, activation="softmax"),
        ]
    )
    network.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    network.fit(IMAGES[TRAINING].reshape(-1, 8, 8, 1), LABELS[TRAINING], epochs=10, verbose=0)
    for opset in [13, 17]:
        network.export(FOLDER / f"keras-cnn-{opset}.onnx", format="onnx", opset_version=opset)


def record_expected():
    import onnxruntime

    outputs = {}
    for path in sorted(FOLDER.glob("*.onnx")):
        runtime = onnxruntime.InferenceSession(path)
        (only,) = runtime.get_inputs()
        (scores,) = runtime.run(None, {only.name: IMAGES[RECORDED].reshape(-1, *only.shape[1:])})
        outputs[path.name] = [float(str(score)) for score in scores.ravel()]
    recorded = {"pixels": PIXELS[RECORDED].astype(int).ravel().tolist(), "outputs": outputs}
    (FOLDER / "expected.json").write_text(json.dumps(recorded, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    {"torch": export_torch, "keras": export_keras, "expected": record_expected}[sys.argv[1]]()
