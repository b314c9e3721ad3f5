"""Prints a line of JSON for each job, with Hearth's rate and its peer's. tests/peers/run calls it.

Hearth's rates count through gRPC, with the client on the same core, but for the last two jobs.
"""

import json
import math
import os
import re
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from typing import Any

import gmpy2
import numpy as np
import onnx
import phe
import seal
import tenseal
from onnx.helper import make_graph, make_model, make_node, make_tensor_value_info

import hearth

SECONDS = 3
DEGREE = 8192


def rate(job: Callable[[], object]) -> float:
    job()
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SECONDS:
        job()
        count += 1
    return count / elapsed


def run(*command: str) -> list[dict[str, Any]]:
    environment = {"PATH": os.environ["PATH"], "HEARTHD_DEVICE": "cpu", "HEARTHD_STORE": "memory"}
    output = subprocess.check_output(command, env=environment, text=True)
    return [json.loads(line) for line in output.splitlines()]


def load(options: str) -> dict[str, Any]:
    [report] = run(*f"hearth load --clients 1 --seconds {SECONDS} --json {options}".split())
    if report["errors"] or report["wrong"] or not report["checked"]:
        raise SystemExit(f"hearth load {options} failed: {report}")
    return report


def seal_multiply(scheme: str) -> float:
    parameters = seal.EncryptionParameters(getattr(seal.scheme_type, scheme))
    parameters.set_poly_modulus_degree(DEGREE)
    parameters.set_coeff_modulus(seal.CoeffModulus.BFVDefault(DEGREE))
    if scheme != "ckks":
        parameters.set_plain_modulus(65537)
    context = seal.SEALContext(parameters)
    keys, evaluator = seal.KeyGenerator(context), seal.Evaluator(context)
    encryptor = seal.Encryptor(context, keys.create_public_key())
    relinearization = keys.create_relin_keys()
    if scheme == "ckks":
        plaintext = seal.CKKSEncoder(context).encode(np.linspace(-1, 1, DEGREE // 2), 2.0**40)
    else:
        plaintext = seal.BatchEncoder(context).encode(np.arange(DEGREE) % 128)
    a, b = encryptor.encrypt(plaintext), encryptor.encrypt(plaintext)
    return rate(lambda: evaluator.relinearize_inplace(evaluator.multiply(a, b), relinearization))


def gmp_products_of_powers(bits: int, bases: int, exponent_bits: int) -> float:
    modulus = gmpy2.mpz(secrets.randbits(bits) | 1 << (bits - 1) | 1)
    terms = [
        (gmpy2.mpz(secrets.randbits(bits)), gmpy2.mpz(secrets.randbits(exponent_bits)))
        for _ in range(bases)
    ]

    def product() -> object:
        total = gmpy2.mpz(1)
        for base, exponent in terms:
            total = total * gmpy2.powmod(base, exponent, modulus) % modulus
        return total

    return rate(product)


def show(job: str, peer: str, ours: float, theirs: float) -> None:
    figures = {"hearth_per_second": ours, "peer_per_second": theirs, "ratio": ours / theirs}
    rounded = {name: round(x, 2 - math.floor(math.log10(x))) for name, x in figures.items()}
    print(json.dumps({"job": job, "peer": peer, **rounded}), flush=True)


def encrypted_products(client: hearth.Client) -> None:
    generator = np.random.default_rng(1)
    vector = generator.uniform(-1, 1, 3)
    matrix = generator.uniform(-1, 1, (3, 4000))
    table = generator.uniform(-1, 1, (1000, 10))
    weights = generator.uniform(-1, 1, 10)
    with client.session(hearth.SecretKey("ckks")) as session:
        short = session.encrypt(vector, bound=1)
        tall = session.encrypt(table, bound=1)
        np.testing.assert_allclose((short @ matrix).decrypt(), vector @ matrix, atol=1e-3)
        np.testing.assert_allclose((tall @ weights).decrypt(), table @ weights, atol=1e-3)
        ours = rate(lambda: (short @ matrix).evaluate())
        tables = rate(lambda: (tall @ weights).evaluate())

    # These are the sizes of the primes in Hearth's preset.
    context = tenseal.context(
        tenseal.SCHEME_TYPE.CKKS, DEGREE, coeff_mod_bit_sizes=[46, 40, 40, 40, 47], n_threads=1
    )
    context.global_scale = 2**40
    context.generate_galois_keys()
    encrypted = tenseal.ckks_vector(context, vector)
    plain = tenseal.plain_tensor(matrix)
    show("3 values times a 3 by 4000 matrix", "TenSEAL", ours, rate(lambda: encrypted.mm(plain)))
    print(json.dumps({"job": "1000 by 10 values times weights", "hearth_per_second": tables}))


def cnn_file(weights: dict[str, Any]) -> onnx.ModelProto:
    nodes = [
        make_node("Conv", ["image", "kernels"], ["convolved"], strides=[3, 3]),
        make_node("Mul", ["convolved", "convolved"], ["squared"]),
        make_node("Flatten", ["squared"], ["flat"]),
        make_node("MatMul", ["flat", "first"], ["hidden"]),
        make_node("Mul", ["hidden", "hidden"], ["active"]),
        make_node("MatMul", ["active", "second"], ["scores"]),
    ]
    image = make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["n", 1, 28, 28])
    scores = make_tensor_value_info("scores", onnx.TensorProto.FLOAT, ["n", 10])
    tensors = [onnx.numpy_helper.from_array(x.astype("f4"), name) for name, x in weights.items()]
    return make_model(make_graph(nodes, "cnn", [image], [scores], tensors))


def convolutional_network() -> None:
    """One image is encrypted, takes a 7 by 7 convolution and two dense layers, and is decrypted."""
    generator = np.random.default_rng(1)
    kernels = generator.normal(0, 1 / 7, (4, 1, 7, 7))
    first = generator.normal(0, 1 / 16, (256, 64))
    second = generator.normal(0, 1 / 8, (64, 10))
    images = generator.uniform(0, 1, (256, 1, 28, 28))
    file = cnn_file({"kernels": kernels, "first": first, "second": second})
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(file, f"{folder}/cnn.onnx")
        np.save(f"{folder}/images.npy", images)
        files = f"--model {folder}/cnn.onnx --calibrate {folder}/images.npy"
        ours = load(f"--workload model --batch 1 {files}")["ops_per_second"]

    context = tenseal.context(
        tenseal.SCHEME_TYPE.CKKS, DEGREE, coeff_mod_bit_sizes=[31, *[26] * 6, 31], n_threads=1
    )
    context.global_scale = 2**26
    context.generate_galois_keys()
    dense = [tenseal.plain_tensor(matrix) for matrix in (first, second)]

    def theirs() -> Any:
        image, windows = tenseal.im2col_encoding(context, images[0, 0].tolist(), 7, 7, 3)
        channels = [image.conv2d_im2col(kernel[0].tolist(), windows) for kernel in kernels]
        values = tenseal.CKKSVector.pack_vectors(channels)
        for matrix in dense:
            values = values.square().mm(matrix)
        return values.decrypt()

    windows = np.lib.stride_tricks.sliding_window_view(images[0, 0], (7, 7))[::3, ::3]
    convolved = np.einsum("yxij,cij->cyx", windows, kernels[:, 0]).ravel()
    clear = (convolved**2 @ first) ** 2 @ second
    np.testing.assert_allclose(theirs(), clear, rtol=0, atol=np.abs(clear).max() / 2)
    show("a CNN on one image", "TenSEAL", ours, rate(theirs))


def with_a_server(job: Callable[[hearth.Client], None]) -> None:
    options = ["--device=cpu", "--store=memory", "--listen=127.0.0.1:0", "--metrics-listen=off"]
    with subprocess.Popen(["hearthd", *options], stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r" address=(\S+)", line) for line in server.stderr or [])
            job(hearth.connect(next(match[1] for match in found if match)))
        finally:
            server.terminate()


def main() -> None:
    # Children inherit it, and size their thread pools by it.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    for scheme in ["bgv", "bfv", "ckks"]:
        ours = load(f"--workload multiply --preset {scheme}-{DEGREE}")["ops_per_second"]
        show(f"{scheme} multiply", "SEAL", ours, seal_multiply(scheme))

    with_a_server(encrypted_products)
    convolutional_network()

    blocks = load("--workload hash --bits 2048")["bytes_per_second"] / (512 * 32)
    show("hash a block", "GMP", blocks, gmp_products_of_powers(2048, 512, 256))
    ours = load("--workload multiexp --bits 4096")["ops_per_second"]
    show("multiexp", "GMP", ours, gmp_products_of_powers(4096, 16, 4096))

    [times] = run("matrix", shutil.which("ntl_matvec") or "ntl_matvec")
    show("matrix product", "NTL", 1000 / times["hearth_ms"], 1000 / times["ntl_ms"])

    public_key, _ = phe.generate_paillier_keypair(n_length=2048)
    theirs = rate(lambda: public_key.encrypt(1234.56))
    for report in run("paillier"):
        job = f"encrypt a decimal, with the {report['key']} key"
        show(job, "python-paillier", report["values_per_second"], theirs)


if __name__ == "__main__":
    main()
