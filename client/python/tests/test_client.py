"""Connections, keys, big numbers, threads and processes."""

import hashlib
import json
import random
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ROOT, python

import hearth


def test_multi_exp_agrees_with_pow(client):
    rng = random.Random(1)
    modulus = rng.getrandbits(2048) | 1
    a, b, e, f = (rng.getrandbits(2100) for _ in range(4))
    expected = pow(a, e, modulus) * pow(b, f, modulus) % modulus
    assert client.multi_exp(modulus, [a, b], [e, f]) == expected
    cases = [(23, [25], [3]), (19, [2000], [800]), (23, [], []), (9, [0], [2])]
    assert client.multi_exp_batch(cases) == [8, 4, 1, 0]
    for case in [(24, [1], [1]), (23, [-1], [1]), (23, [1, 2], [1])]:
        with pytest.raises(hearth.InvalidInputError):
            client.multi_exp(*case)


def test_hashes_are_the_known_answers(client):
    groups = json.loads((ROOT / "tests/vectors/hash.json").read_text())["groups"]
    group = min((g for g in groups if g["bits"] >= 2048), key=lambda g: g["bits"] * g["words"])
    options = {"bits": group["bits"], "words": group["words"], "seed": bytes.fromhex(group["seed"])}
    for known in group["inputs"]:
        data = hashlib.shake_256(b"hearth").digest(known["length"])
        assert client.hash(data, **options) == [int(value, 16) for value in known["hashes"]]
    with pytest.raises(hearth.InsecureError):
        client.hash(b"data", bits=1024)


def test_a_saved_key_is_private_and_decrypts(client, tmp_path):
    key, path = hearth.SecretKey("bgv"), tmp_path / "key"
    key.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert repr(key) == "SecretKey(bgv-8192)"
    with pytest.raises(FileExistsError):
        key.save(path)
    with pytest.raises(hearth.HearthError):
        hearth.PublicKey.load(path)
    with client.session(key) as session:
        reference = (session.encrypt([[1.5], [2]]) * 2).keep()
        rejoined = client.join(session.id, hearth.SecretKey.load(path))
        assert rejoined.open(reference).decrypt().tolist() == [[3], [4]]
        with pytest.raises(hearth.WrongKeyError):
            client.join(session.id, hearth.SecretKey("bgv"))
        with pytest.raises(hearth.WrongKeyError):
            client.join(session.id).open(reference).decrypt()
    with pytest.raises(hearth.NotFoundError) as closed:
        client.join(session.id)
    assert closed.value.reason == "UNKNOWN_SESSION"


def test_only_the_key_or_the_secret_makes_an_owner(client):
    key = hearth.SecretKey("bgv")
    keyed = client.session(key)
    keyless = client.session()
    for session in [keyed, keyless]:
        for visitor in [client.join(session.id), client.join(session.id, secret="0" * 64)]:
            with pytest.raises(hearth.AccessError, match="owner"):
                visitor.close()
            with pytest.raises(hearth.AccessError, match="owner"):
                visitor.create_token("upload")
    with pytest.raises(hearth.InvalidInputError, match="64 hexadecimal"):
        client.join(keyless.id, secret="password")
    client.join(keyed.id, key).close()
    client.join(keyless.id, secret=keyless.secret).close()
    for session in [keyed, keyless]:
        with pytest.raises(hearth.NotFoundError):
            client.join(session.id)


def test_a_token_is_sent_in_clear_only_on_request(url):
    # This name for the tests' own server is not a loopback address, though it leads to one.
    elsewhere = url.replace("127.0.0.1", "0.0.0.0")
    with pytest.raises(hearth.InsecureError, match="allow_plaintext"):
        hearth.connect(elsewhere, token="secret")
    client = hearth.connect(elsewhere, token="secret", allow_plaintext=True)
    assert client.multi_exp(11, [3], [2]) == 9


def test_an_upload_token_cannot_compute(client, url):
    key = hearth.SecretKey()
    with client.session(key) as session:
        guest = hearth.connect(url, token=session.create_token("upload"))
        uploaded = guest.join(session.id, key.public_key()).encrypt([1], bound=1)
        with pytest.raises(hearth.AccessError):
            (uploaded + 1).evaluate()


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"scheme": "rsa"}, hearth.InvalidInputError),
        ({"size": -1}, hearth.InvalidInputError),
        ({"size": 5000}, hearth.InvalidInputError),
        ({"plain_bits": 0}, hearth.InvalidInputError),
        ({"scheme": "paillier", "size": 1024}, hearth.InsecureError),
    ],
)
def test_bad_keys_are_refused(arguments, error):
    with pytest.raises(error):
        hearth.SecretKey(**arguments)


def test_threads_share_a_session(client):
    with client.session(hearth.SecretKey("bgv")) as session, ThreadPoolExecutor(8) as pool:
        squares = pool.map(lambda i: (session.encrypt(i) ** 2).decrypt(), range(24))
        assert list(squares) == [i * i for i in range(24)]


def test_python_runs_while_a_call_waits(silent_server):
    ticks, stop = [], threading.Event()

    def tick():
        while not stop.wait(0.002):
            ticks.append(None)

    waiting = hearth.connect(silent_server[1], timeout=1, retry_for=0)
    threading.Thread(target=tick).start()
    try:
        with pytest.raises(hearth.DeadlineError):
            waiting.device()
    finally:
        stop.set()
    # A call that held the lock would let in one tick for each of its ten looks for Ctrl-C.
    assert len(ticks) > 40


def test_python_runs_while_a_key_is_made():
    with ThreadPoolExecutor(1) as pool:
        making, ticks = pool.submit(hearth.SecretKey, "paillier", size=4096), 0
        while not making.done():
            time.sleep(0.001)
            ticks += 1
    making.result()
    assert ticks > 5


def test_ctrl_c_interrupts_a_call(silent_server):
    script = f"""
import os, signal, threading, hearth
signal.signal(signal.SIGINT, signal.default_int_handler)
client = hearth.connect({silent_server[1]!r})
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    client.device()
except KeyboardInterrupt:
    print("interrupted")
"""
    assert python("-c", script) == "interrupted\n"


def test_a_forked_child_is_refused_and_does_not_hang(url):
    script = f"""
import os, hearth
client = hearth.connect({url!r})
if os.fork() == 0:
    try:
        client.device()
    except hearth.UnsupportedError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    assert "spawn" in python("-c", script)


def test_a_server_that_is_gone_is_a_connection_error(silent_server):
    listener, url = silent_server
    waiting = hearth.connect(url, retry_for=0)
    listener.close()
    with pytest.raises(hearth.UnavailableError):
        waiting.device()
