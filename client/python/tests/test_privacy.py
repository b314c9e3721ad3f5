"""What the server and a key's holder learn, read with a plain gRPC client."""

import importlib
from fractions import Fraction

import numpy as np
import pytest
from support import generate_stubs, peer

import hearth


@pytest.fixture(scope="module")
def servers_view(url, tmp_path_factory):
    """Gives the ledger entry that the server has for an array, less its sealed bytes."""
    grpc = peer("grpc")
    folder = tmp_path_factory.mktemp("stubs")
    generate_stubs(folder)
    hearth.__path__.append(str(folder / "hearth"))
    objects = importlib.import_module("hearth.v1.object_pb2")
    service = importlib.import_module("hearth.v1.hearth_pb2_grpc")
    server = service.HearthStub(grpc.insecure_channel(url.removeprefix("http://")))

    def view(session, array):
        token = session.create_token("compute")
        metadata = [("hearth-session", session.id), ("authorization", f"Bearer {token}")]
        request = objects.DescribeRequest(handle=bytes.fromhex(array.keep().split(":")[0]))
        ledger = server.Describe(request, metadata=metadata).ledger
        ledger.sealed = bytes(len(ledger.sealed))
        return ledger

    return view


@pytest.fixture(scope="module")
def session(client):
    with client.session(hearth.SecretKey()) as session:
        yield session


def test_a_magnitude_shows_only_if_it_is_declared(session, servers_view):
    assert servers_view(session, session.encrypt([52_000], bound=65_536)).range == 65_536
    views = [servers_view(session, session.encrypt([value])) for value in (52_000, 3, 2**80)]
    assert views[0] == views[1] == views[2]


def test_a_bound_does_not_show_a_denominator(session, servers_view):
    # This is how the numerator of 3/7 would be declared.
    assert servers_view(session, session.encrypt([3], bound=700)).range / 100 == 7
    values = [Fraction(3, 7), Fraction(3, 11), 0.5, 0.125]
    arrays = [session.encrypt([value], bound=100) for value in values]
    assert all(servers_view(session, x) == servers_view(session, arrays[0]) for x in arrays)
    for x, value in zip(arrays, values, strict=True):
        reopened = session.open((x + 1).keep())
        assert reopened.decrypt_exact().tolist() == [value + 1]


def test_what_others_compute_on_must_be_declared(client):
    key = hearth.SecretKey()
    with client.session(key) as session:
        contributor = client.join(session.id, key.public_key())
        for values, options in [([52_000], {}), ([0.5], {"bound": 1})]:
            with pytest.raises(hearth.InvalidInputError, match="declare bound=, and decimals="):
                contributor.encrypt(values, **options)
        assert session.open(contributor.encrypt(0.5, bound=1, decimals=1).keep()).decrypt() == 0.5
        private = client.join(session.id).open(session.encrypt([1]).keep())
        with pytest.raises(hearth.InvalidInputError, match="declared bound"):
            (private + 1).evaluate()


@pytest.mark.parametrize("scheme", ["bfv", "bgv", "ckks", "paillier"])
def test_every_default_key_can_conceal_a_guests_weights(client, url, servers_view, scheme):
    with client.session(hearth.SecretKey(scheme)) as session:
        x = session.encrypt([2, 0], bound=10)
        (x @ [1, 1]).evaluate()
        guest = hearth.connect(url, token=session.create_token("compute"))
        for is_public in (True, False):
            opened = guest.join(session.id, public_operands=is_public).open(x.keep())
            results = [session.open((opened @ [3, weight]).keep()) for weight in (7, 12)]
            assert [result.decrypt() for result in results] == pytest.approx([6, 6], rel=1e-3)
            first, second = (servers_view(session, result) for result in results)
            assert (first != second) == is_public


def test_ckks_output_has_the_same_noise_on_every_repeat(client):
    with client.session(hearth.SecretKey("ckks")) as session:
        x = session.encrypt(np.linspace(-1, 1, 50), bound=10)
        assert (x.decrypt() == session.open(x.keep()).decrypt()).all()
        assert (x.decrypt() != x.decrypt_raw()).all()
