"""Models as their exporters write them, against ONNX Runtime."""

import functools
import json

import numpy as np
import pytest
from support import PROGRAMS, ROOT, peer, run

import hearth


@functools.cache
def data(name):
    """Training features and targets, and features that were held out."""
    features, targets = getattr(peer("sklearn.datasets"), f"load_{name}")(return_X_y=True)
    split = peer("sklearn.model_selection").train_test_split
    training, others, known, _ = split(
        features.astype(np.float32), targets, test_size=8, random_state=0
    )
    return training, known, others


def scaled(estimator):
    scaler = peer("sklearn.preprocessing").StandardScaler()
    return peer("sklearn.pipeline").make_pipeline(scaler, estimator)


TREES = {"n_estimators": 8, "max_depth": 3, "random_state": 0}
KINDS = {
    "logistic": (
        "breast_cancer",
        lambda: scaled(peer("sklearn.linear_model").LogisticRegression()),
    ),
    "mlp": (
        "wine",
        lambda: scaled(
            peer("sklearn.neural_network").MLPClassifier((16,), max_iter=2000, random_state=0)
        ),
    ),
    "forest": ("wine", lambda: peer("sklearn.ensemble").RandomForestClassifier(**TREES)),
    "boosted": (
        "breast_cancer",
        lambda: peer("sklearn.ensemble").GradientBoostingClassifier(**TREES),
    ),
    "cnn": ("digits", None),
}


def exported(kind, opset, folder):
    name, estimator = KINDS[kind]
    if estimator is None:
        return ROOT / f"tests/models/torch-cnn-{opset}.onnx"
    training, known, _ = data(name)
    model = peer("skl2onnx").to_onnx(
        estimator().fit(training, known), training[:1], target_opset=opset
    )
    path = folder / f"{kind}.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def expected(path, examples):
    runtime = peer("onnxruntime")
    runtime.disable_telemetry_events()
    session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (only,) = session.get_inputs()
    outputs = session.run(None, {only.name: examples.reshape(-1, *only.shape[1:])})
    # A classifier's probabilities are a dictionary for each example.
    tensors = [[list(row.values()) for row in x] if isinstance(x, list) else x for x in outputs]
    return dict(zip([x.name for x in session.get_outputs()], map(np.array, tensors), strict=True))


def assert_agrees(outputs, error, close_calls, wanted):
    assert list(outputs) == list(wanted)
    for name, values in wanted.items():
        found = np.array(outputs[name])
        assert found.shape == values.shape
        if values.dtype.kind == "f":
            assert np.abs(found - values).max() <= error
        else:
            assert set(np.flatnonzero(found != values)) <= set(close_calls)


@pytest.fixture(scope="module")
def command(url, tmp_path_factory):
    home = tmp_path_factory.mktemp("data")
    return lambda *words: run(
        PROGRAMS / "hearth", "model", *words, HEARTH_SERVER=url, XDG_DATA_HOME=str(home)
    )


@pytest.mark.parametrize("opset", [13, 20])
@pytest.mark.parametrize("kind", KINDS)
def test_two_commands_give_the_runtimes_outputs(command, tmp_path, kind, opset):
    path = exported(kind, opset, tmp_path)
    training, _, others = data(KINDS[kind][0])
    np.save(tmp_path / "training.npy", training)
    published = command("publish", kind, path, "--calibrate", tmp_path / "training.npy")
    assert f"simulated on {len(training)} calibration examples" in published.stdout, (
        published.stderr
    )

    def predict(examples):
        np.save(tmp_path / "examples.npy", examples)
        outcome = command("predict", kind, tmp_path / "examples.npy", "--json")
        if outcome.returncode:
            assert "outside the range" in outcome.stderr and not outcome.stdout
            return None
        answer = json.loads(outcome.stdout)
        assert_agrees(**answer, wanted=expected(path, examples))
        return answer

    factors = np.array([[-1], [3], [1e3], [1e30]] if opset == 13 else [[-30]], np.float32)
    far = others[: len(factors)] * factors
    if kind in ("forest", "boosted"):
        # Trees take any input.
        assert predict(np.concatenate([others, far]))["error"] < 0.02
    else:
        assert predict(others)["error"] < (0.2 if kind == "cnn" else 0.02)
        answers = [predict(example[None]) for example in far]
        assert answers[-1] is None


def test_a_table_is_read_by_its_columns_names(client):
    pandas = peer("pandas")
    table = pandas.DataFrame({"age": [20, 35, 50, 80], "dose": [1, 4, 2, 3]}, dtype=np.float32)
    joined = peer("sklearn.compose").ColumnTransformer([("all", "passthrough", ["age", "dose"])])
    regression = peer("sklearn.linear_model").LinearRegression()
    pipeline = peer("sklearn.pipeline").make_pipeline(joined, regression)
    pipeline.fit(table, 2 * table.age - 10 * table.dose)
    model = client.publish_model("doses", peer("skl2onnx").to_onnx(pipeline, table), table)
    prediction = model.predict(pandas.DataFrame({"name": ["Ada"], "dose": [2], "age": [40]}))
    assert np.array(prediction).item() == pytest.approx(60, abs=prediction.error)
    assert prediction.error < 0.2 and "The server learns the weights" in model.explain()
    with pytest.raises(hearth.InvalidInputError, match='no column "dose" among "age"'):
        model.predict(table[["age"]])
    with pytest.raises(hearth.RangeError, match="example 2: outside the range"):
        model.predict([[40, 2], [4e6, 2]])


def test_a_model_keeps_the_names_of_its_calibration_table(client, command, tmp_path):
    table = peer("pandas").DataFrame({"age (y)": [20, 35, 50], "dose": [1, 4, 2]}, dtype=np.float32)
    fitted = (
        peer("sklearn.linear_model").LinearRegression().fit(table.values, table.values @ [2, -10])
    )
    model = client.publish_model("named", peer("skl2onnx").to_onnx(fitted, table.values), table)
    for swapped in (table.iloc[:1, ::-1], table.iloc[0, ::-1]):
        assert np.array(model.predict(swapped)).item() == pytest.approx(30, abs=0.2)
    (tmp_path / "x.csv").write_text("name,dose,age (y)\nAda,1,20\n")
    printed = command("predict", "named", tmp_path / "x.csv").stdout
    assert float(printed.split()[1]) == pytest.approx(30, abs=0.2)
    (tmp_path / "x.csv").write_text("dose,age (y)\n1,2000\n")
    refusal = command("predict", "named", tmp_path / "x.csv").stderr
    assert 'feature "age (y)" of example 1 is 2000' in refusal


def difference_of(names):
    """A model of the first feature minus ten times the second, and a table with these `names`."""
    values = np.float32([[20, 1], [35, 4], [50, 2], [3, 60]])
    fitted = peer("sklearn.linear_model").LinearRegression().fit(values, values @ [1, -10])
    return peer("skl2onnx").to_onnx(fitted, values), peer("pandas").DataFrame(values, columns=names)


def test_an_open_model_follows_the_columns_of_its_next_version(client):
    model = client.publish_model("reordered", *difference_of(["a", "b"]))
    example = peer("pandas").DataFrame({"A": [30], "B": [2]})
    assert np.array(model.predict(example)).item() == pytest.approx(10, abs=0.5)
    client.publish_model("reordered", *difference_of(["b", "a"]))
    assert np.array(model.predict(example)).item() == pytest.approx(-298, abs=0.5)
    client.publish_model("reordered", *difference_of(["b", "c"]))
    assert np.array(model.predict(example.assign(c=1))).item() == pytest.approx(-8, abs=0.5)


def test_an_open_model_takes_the_shape_of_its_next_version(client):
    model = client.publish_model("narrowed", *difference_of(["a", "b"]))
    values = np.float32([[0], [9]])
    fitted = peer("sklearn.linear_model").LinearRegression().fit(values, [0, 18])
    client.publish_model("narrowed", peer("skl2onnx").to_onnx(fitted, values), values)
    assert np.array(model.predict([[4]])).item() == pytest.approx(8, abs=0.5)


@pytest.mark.parametrize("names", [[2020, 2021], ["age", 2020], [("f", "a"), ("f", "b")]])
def test_labels_that_are_not_text_are_names_too(client, names):
    network, table = difference_of(names)
    model = client.publish_model("labelled", network, table)
    for swapped in (table.iloc[:1, ::-1], table.iloc[0, ::-1]):
        assert np.array(model.predict(swapped)).item() == pytest.approx(10, abs=0.5)


def test_a_series_is_a_row_or_a_column_of_a_lone_feature(client):
    pd = peer("pandas")
    table = pd.DataFrame({2020: np.float32([0, 9, 4])}, index=["ann", "bob", "cy"])
    fitted = peer("sklearn.linear_model").LinearRegression().fit(table, [0, 18, 8])
    model = client.publish_model("lone", peer("skl2onnx").to_onnx(fitted, table.values), table)
    for series, expected in [
        (pd.Series({2019: 1, 2020: 2, 2021: 3}), [4]),
        (pd.Series([1, 2, 3]), [2, 4, 6]),
        (table[2020], [0, 18, 8]),
    ]:
        assert np.ravel(model.predict(series)) == pytest.approx(expected, abs=0.5)


def test_no_value_decides_whether_the_server_is_asked(client):
    model = client.publish_model("unasked", *difference_of(["a", "b"]))
    client.publish_model("unasked", *difference_of(["a", "b"]))
    opened = model.version
    with pytest.raises(hearth.InvalidInputError, match="a model cannot take"):
        model.predict([[1e39, 1]])
    assert model.version == opened


def test_names_that_would_be_lost_are_refused(client):
    network, table = difference_of([0, 1])
    model = client.publish_model("numbered", network, table)
    named = table.set_axis(["a", "b"], axis=1)
    assert np.array(model.predict(named[:1])).item() == pytest.approx(10, abs=0.5)
    for examples, cause in [
        (table[[1, 0]], "out of order"),
        (table.iloc[0, ::-1], "out of order"),
        (table.iloc[0].to_frame(), "these 2 have the shape"),
        (list(np.ma.masked_equal(table.to_numpy(), 4)), "masked values"),
        ([named.iloc[0]], "these values have names"),
        (list(named.itertuples(index=False)), "these values have names"),
        (named.convert_dtypes().mask(named == 4), "column 'b' is empty in the row 1"),
    ]:
        with pytest.raises(hearth.InvalidInputError, match=cause):
            model.predict(examples)


def test_a_column_that_is_in_doubt_is_refused(client, command, tmp_path):
    with pytest.raises(hearth.InvalidInputError, match='1 and 2 are both named "t"'):
        client.publish_model("cases", *difference_of(["t", "t"]))
    network, table = difference_of(["T", "t"])
    model = client.publish_model("cases", network, table)
    with pytest.raises(hearth.InvalidInputError, match='2 and 3 are both named "t"'):
        model.predict(table[["T", "t", "t"]])
    (tmp_path / "x.csv").write_text("t,other\n3,1\n")
    refusal = command("predict", "cases", tmp_path / "x.csv").stderr
    assert '"T" and "t" each need a column' in refusal


@pytest.mark.parametrize("calibration", ["table.csv", "array.npy"])
def test_a_file_may_have_the_names_that_the_exporter_respelled(command, tmp_path, calibration):
    _, table = difference_of(["age (y)", "2020 dose"])
    joined = peer("sklearn.compose").ColumnTransformer([("all", "passthrough", [0, 1])])
    regression = peer("sklearn.linear_model").LinearRegression()
    pipeline = peer("sklearn.pipeline").make_pipeline(joined, regression)
    network = peer("skl2onnx").to_onnx(pipeline.fit(table, table.values @ [1, -10]), table)
    (tmp_path / "model.onnx").write_bytes(network.SerializeToString())
    table.to_csv(tmp_path / "table.csv")
    np.save(tmp_path / "array.npy", table.values)
    command("publish", calibration, tmp_path / "model.onnx", "--calibrate", tmp_path / calibration)
    (tmp_path / "x.csv").write_text("2020 dose,name,age (y)\n2,Ada,30\n")
    printed = command("predict", calibration, tmp_path / "x.csv").stdout
    assert float(printed.split()[1]) == pytest.approx(10, abs=0.5)


def test_a_score_that_would_wrap_round_the_modulus_is_refused(client):
    first = np.linspace(0, 100, 50)
    training = np.column_stack([first, first + np.cos(first)]).astype(np.float32)
    fitted = peer("sklearn.linear_model").LinearRegression().fit(training, training @ [1, -1])
    model = client.publish_model("gap", peer("skl2onnx").to_onnx(fitted, training), training)
    assert np.array(model.predict([[50, 49]])).item() == pytest.approx(1, abs=0.01)
    for value in range(8, 140, 8):
        for count in (1, 4096):
            with pytest.raises(hearth.RangeError):
                model.predict([[value, 0]] * count)


def test_what_cannot_be_published_is_named(client):
    training, known, _ = data("wine")
    neighbours = peer("sklearn.neighbors").KNeighborsClassifier().fit(training, known)
    model = peer("skl2onnx").to_onnx(neighbours, training[:1])
    with pytest.raises(hearth.UnsupportedError, match="Scan"):
        client.publish_model("refused", model, training)
    with pytest.raises(hearth.InvalidInputError, match="ONNX"):
        client.publish_model("refused", model.SerializeToString()[:999], training)
    with pytest.raises(hearth.InvalidInputError, match="export the KNeighborsClassifier"):
        client.publish_model("refused", neighbours, training)
    with pytest.raises(hearth.NotFoundError):
        client.model("refused")


ONE_SCORE = """y, chances = ai.onnx.ml.TreeEnsembleClassifier <
    nodes_treeids=[0], nodes_nodeids=[0], nodes_featureids=[0], nodes_modes=["LEAF"],
    nodes_values=[0.0], nodes_truenodeids=[0], nodes_falsenodeids=[0], classlabels_int64s=[0, 1],
    class_treeids=[0], class_nodeids=[0], class_ids=[1], class_weights=[0.2]> (x)"""


@pytest.mark.parametrize(
    ("kind", "nodes", "cause"),
    [
        ("int64", "two = Constant <value = int64 {2}> () y = Div(x, two)", "divides integers"),
        ("float", ONE_SCORE, "one score for two classes"),
    ],
)
def test_what_would_differ_from_the_runtime_is_refused(client, kind, nodes, cause):
    header = '<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 3]>'
    text = f"{header} model ({kind}[n, 2] x) => (int64[n, 2] y) {{ {nodes} }}"
    with pytest.raises(hearth.UnsupportedError, match=cause):
        client.publish_model("refused", peer("onnx.parser").parse_model(text), [[7, 9], [2, 4]])


@pytest.fixture
def example(example):
    peer("skl2onnx")
    return example


def test_the_pipeline_example(example):
    assert example("scikit_learn_pipeline")["as scikit-learn has it"] == "143 of 143"


def test_the_trees_example(example):
    printed = example("boosted_trees")
    assert float(printed["largest difference"]) <= float(printed["reported error"]) < 1


def test_the_cnn_example(example):
    printed = example("cnn")
    assert printed["read"] == printed["written"] == "5 4 8 8 4 9 0 8 9 8"[4:]
