"""Times a user's predictions with ResNet-20, and compares them with ONNX Runtime's.

Usage: python resnet.py HEARTH MODEL CALIBRATION IMAGES    (it needs NumPy and ONNX Runtime)

The program HEARTH reaches the server that HEARTH_SERVER names, which must not have run the model.
This prints a line of JSON. It fails if a logit is further from ONNX Runtime's than Hearth said.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

NAME = "resnet20"


def model_command(program: str, *arguments: str) -> tuple[str, float]:
    """What a `hearth model` command printed, and the seconds that it took."""
    start = time.monotonic()
    output = subprocess.check_output([program, "model", *arguments], text=True)
    return output, time.monotonic() - start


def needs(explanation: str) -> dict[str, str]:
    """What `hearth model explain` says that a prediction takes."""
    fields = (line.partition(" ") for line in explanation.splitlines())
    wanted = ["bootstraps", "keys", "device"]
    return {name: text.split(",")[0].strip() for name, _, text in fields if name in wanted}


def agreement(prediction: dict[str, Any], model: str, images: str) -> dict[str, float]:
    """How a prediction from `hearth model predict --json` compares with the clear model's."""
    runtime = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    [pixels] = runtime.get_inputs()
    [expected] = runtime.run(None, {pixels.name: np.load(images).astype(np.float32)})
    [logits] = map(np.array, prediction["outputs"].values())
    return {
        "images": len(expected),
        "same_class": int(np.sum(logits.argmax(axis=1) == expected.argmax(axis=1))),
        "largest_difference": float(np.abs(logits - expected).max()),
        "reported_error": prediction["error"],
    }


def main() -> None:
    if len(sys.argv) != 5:
        raise SystemExit(__doc__)
    program, model, calibration, images = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        # The user is new, and so has no key yet.
        os.environ["XDG_DATA_HOME"] = folder
        first_image = str(Path(folder, "first.npy"))
        np.save(first_image, np.load(images)[:1])
        _, publish_seconds = model_command(
            program, "publish", NAME, model, "--calibrate", calibration
        )
        explanation, _ = model_command(program, "explain", NAME)
        _, first_seconds = model_command(program, "predict", NAME, first_image, "--json")
        prediction, seconds = model_command(program, "predict", NAME, images, "--json")

    compared = agreement(json.loads(prediction), model, images)
    times = {
        "publish_seconds": publish_seconds,
        "first_prediction_seconds": first_seconds,
        "seconds_per_image": seconds / compared["images"],
    }
    print(json.dumps(times | compared | {"needs": needs(explanation)}))
    if not compared["largest_difference"] <= compared["reported_error"]:
        raise SystemExit("a logit differs from ONNX Runtime's by more than the reported error")


if __name__ == "__main__":
    main()
