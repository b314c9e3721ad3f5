"""Hearth's programs, and the libraries that it is compared with."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
EXAMPLES = ROOT / "client/python/examples"
PROGRAMS = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"

# No setting of the caller's may send a test to a server that it did not start.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith("HEARTH") and not name.lower().endswith("_proxy")
} | {"HEARTHD_DEVICE": "cpu", "HEARTHD_STORE": "memory", "HF_HUB_DISABLE_TELEMETRY": "1"}


def peer(module):
    try:
        return importlib.import_module(module)
    except ImportError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {module}: {error}")


def run(*command, cwd=None, **variables):
    return subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=ENVIRONMENT | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )


def python(*arguments, **options):
    """What a Python program prints. It must succeed."""
    outcome = run(sys.executable, *arguments, **options)
    assert outcome.returncode == 0, outcome.stderr
    return outcome.stdout


def generate_stubs(folder):
    """Compiles the .proto files into that folder."""
    peer("grpc_tools")
    files = (ROOT / "proto/hearth/v1").glob("*.proto")
    outputs = ["--python_out=.", "--grpc_python_out=."]
    python("-m", "grpc_tools.protoc", "-I", ROOT / "proto", *outputs, *files, cwd=folder)
