"""Published matrices, against NumPy."""

from decimal import Decimal

import numpy as np
import pytest

import hearth

WHOLE = np.array([[1, -2, 3], [0, 4, 5]])


@pytest.mark.parametrize("scheme", ["bfv", "bgv", "ckks"])
def test_any_key_multiplies_by_the_current_version(client, scheme):
    name = f"weights-{scheme}"
    client.publish_matrix(name, WHOLE)
    matrix = client.matrix(name)
    assert (matrix.shape, matrix.version) == ((2, 3), 1)
    with client.session(hearth.SecretKey(scheme)) as session:
        x = session.encrypt([0.5, 2, -1])
        assert (matrix @ x + 1).decrypt() == pytest.approx(WHOLE @ [0.5, 2, -1] + 1, rel=1e-4)
        assert client.publish_matrix(name, 2.0 * WHOLE).version == 2
        assert (matrix @ x).decrypt() == pytest.approx(WHOLE @ [1, 4, -2], rel=1e-4)


def test_a_matrix_whose_shape_has_changed_must_be_opened_again(client):
    stale = client.publish_matrix("growing", WHOLE)
    client.publish_matrix("growing", np.eye(3))
    with client.session(hearth.SecretKey("bgv")) as session:
        x = session.encrypt([5, 1, 0])
        with pytest.raises(hearth.InvalidInputError, match="open it again"):
            (stale @ x).mean().decrypt()
        assert (client.matrix("growing") @ x).mean().decrypt() == 2


def test_fractions_need_ckks(client):
    matrix = client.publish_matrix("halves", [[Decimal("0.5"), 1]])
    with client.session(hearth.SecretKey("ckks")) as session:
        assert (matrix @ session.encrypt([4, 1])).decrypt() == pytest.approx([3], rel=1e-4)
    with client.session(hearth.SecretKey()) as session:
        for inexact in (matrix, client.publish_matrix("rounded", [[1e23, 1]])):
            with pytest.raises(hearth.InvalidInputError, match="only whole entries"):
                (inexact @ session.encrypt([4, 1])).decrypt()


@pytest.mark.parametrize(
    ("mistake", "error", "cause"),
    [
        (lambda c, m, x: c.matrix("absent"), hearth.NotFoundError, "no item"),
        (lambda c, m, x: c.publish_matrix("A b", WHOLE), hearth.InvalidInputError, "name"),
        (lambda c, m, x: c.publish_matrix("a", [1, 2]), hearth.InvalidInputError, "two axes"),
        (lambda c, m, x: c.publish_matrix("a", [[2**63]]), hearth.RangeError, "64 bits"),
        (lambda c, m, x: m @ x, hearth.InvalidInputError, r"\(2, 3\) and \(2,\)"),
        (lambda c, m, x: x @ m, hearth.UnsupportedError, "transpose"),
        (lambda c, m, x: m @ np.ones(3), hearth.InvalidInputError, "encrypted vector"),
    ],
)
def test_mistakes_raise_typed_errors(client, mistake, error, cause):
    matrix = client.publish_matrix("mistakes", WHOLE)
    with client.session(hearth.SecretKey("bgv")) as session, pytest.raises(error, match=cause):
        mistake(client, matrix, session.encrypt([1, 2]))
