"""Lookups against dicts, and searches against NumPy."""

import numpy as np
import pytest
from support import peer

import hearth


def test_every_kind_of_table_gives_the_same_records(client, tmp_path):
    pd = peer("pandas")
    columns = {"id": [7, 8, 7], "name": ["007", None, "é, \n"]}
    path = tmp_path / "people.csv"
    pd.DataFrame(columns).to_csv(path, index=False)
    listed = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for table in [columns, pd.DataFrame(columns), listed, path]:
        published = client.publish_lookup("people", table, key="id", public=table is path)
        assert published.get([7, "8", "07"]) == [
            [{"id": "7", "name": "007"}, {"id": "7", "name": "é, \n"}],
            [{"id": "8", "name": ""}],
            [],
        ]


def test_updates_are_seen_by_every_handle(client):
    table = client.publish_lookup("stock", {"item": ["nail", "bolt"]}, key="item")
    other = client.lookup("stock")
    assert table.update(delete=["nail"]) == table.version == 2
    table.update(put=[{"item": "nut"}])
    assert [item in other for item in ["nail", "bolt", "nut"]] == [False, True, True]


@pytest.mark.parametrize(
    ("table", "phrase"),
    [
        ({"id": [7.0]}, "7.0 is neither"),
        ({"id": [None]}, "None is neither"),
        ({"id": [1, 2], "name": ["a"]}, "differ in length"),
        ({"id": "abc"}, "a list for each column"),
        ([{"id": 1}, {"other": 1}], "record 1"),
        ({"name": ["a"]}, 'no column "id"'),
    ],
)
def test_a_table_that_could_be_misread_is_refused(client, table, phrase):
    with pytest.raises(hearth.InvalidInputError, match=phrase):
        client.publish_lookup("refused", table, key="id")


def test_one_key_is_not_taken_for_a_list_of_letters(client):
    table = client.publish_lookup("letters", {"key": ["a"]}, key="key")
    with pytest.raises(hearth.InvalidInputError, match="list of keys"):
        table.update(delete="abc")
    with pytest.raises(TypeError):
        list(table)
    assert "a" in table


def test_a_frames_cells_are_as_pandas_shows_them_and_a_frame_is_no_list(client):
    pd = peer("pandas")
    columns = {"zip": [90210, None], "rate": np.float32([0.1, 2]), "day": pd.Timestamp(2024, 1, 2)}
    frame = pd.DataFrame(columns, index=pd.Index([5, 6], name="id"))
    table = client.publish_lookup("frame", frame, key="id")
    assert table.get(frame.index) == [
        [{"id": "5", "zip": "90210", "rate": "0.1", "day": "2024-01-02"}],
        [{"id": "6", "zip": "", "rate": "2.0", "day": "2024-01-02"}],
    ]
    with pytest.raises(hearth.InvalidInputError, match="0.1 is neither"):
        client.publish_lookup("frame", frame, key="rate")
    with pytest.raises(hearth.InvalidInputError, match="not a table"):
        table.update(delete=frame)
    with pytest.raises(hearth.InvalidInputError, match="one column"):
        client.publish_search("vectors", np.eye(3), frame)


def test_scores_are_cosines(client):
    rng = np.random.default_rng(1)
    vectors = rng.normal(size=(300, 33)) * 10.0 ** rng.integers(-60, 60, (300, 1))
    index = client.publish_search("random", vectors[:200], [str(row) for row in range(200)])
    assert index.insert(vectors[200:], map(str, range(200, 300))) == range(200, 300)
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    for row, hits in zip([5, 299], index.query(vectors[[5, 299]], top=3), strict=True):
        assert [hit.index for hit in hits][0] == row
        for hit in hits:
            assert hit.payload == str(hit.index)
            assert hit.score == pytest.approx(units[row] @ units[hit.index], abs=0.01)
    with pytest.raises(hearth.InvalidInputError, match="vector 1, counting from 0, is all zeros"):
        index.query([vectors[0], vectors[0] * 0])


def test_a_frames_columns_are_matched_by_name(client):
    pandas = peer("pandas")
    compass = pandas.DataFrame({"x": [1.0, 0.0], "y": [0.0, 1.0]})
    index = client.publish_search("compass", compass, ["east", "north"])
    swapped = pandas.DataFrame({"y": [0.9], "x": [0.2]})
    array = pandas.DataFrame([[0.2, 0.9]])
    tables = [swapped, swapped.iloc[0], swapped.assign(note="up"), array, array.rename(columns=str)]
    for queries in [*tables, [0.2, 0.9]]:
        assert index.query(queries, top=1)[0][0].payload == "north"
    with pytest.raises(hearth.InvalidInputError, match='no column "x" among "y", "z"'):
        index.query(swapped.rename(columns={"x": "z"}))
    with pytest.raises(hearth.InvalidInputError, match='columns 1 and 3 are both named "x"'):
        index.query(swapped[["x", "y", "x"]])
    with pytest.raises(hearth.InvalidInputError, match='columns 1 and 2 are both named "x"'):
        client.publish_search("compass", swapped[["x", "x"]])


def test_a_frames_row_labels_are_neither_a_coordinate_nor_ignored(client):
    pd = peer("pandas")
    compass = pd.DataFrame({"x": [0.0, 1.0], "y": [1.0, 0.0]}, index=[10, 20])
    reread = compass.rename_axis("Unnamed: 0").reset_index()
    [hits] = client.publish_search("saved", reread, ["north", "east"]).query(reread[1:])
    assert [(hit.payload, round(hit.score, 1)) for hit in hits] == [("east", 1), ("north", 0)]
    with pytest.raises(hearth.InvalidInputError, match="different pandas indexes"):
        client.publish_search("saved", compass, pd.Series({20: "east", 10: "north"}))


def test_an_open_index_takes_what_suits_its_next_publication(client):
    pd = peer("pandas")
    index = client.publish_search("renamed", pd.DataFrame(np.eye(2), columns=["t", "y"]))
    client.publish_search("renamed", pd.DataFrame(np.eye(2), columns=["T", "y"]))
    index.insert(pd.DataFrame({"T": [3], "t": [0], "y": [4]}))
    [[best]] = index.query([3, 4], top=1)
    assert (best.index, best.score) == (2, pytest.approx(1, abs=0.01))
    client.publish_search("renamed", np.eye(3))
    assert index.query([0, 1, 0], top=1)[0][0].index == 1


def test_an_open_table_takes_the_columns_of_its_next_publication(client):
    pd = peer("pandas")
    table = client.publish_lookup("grown", {"id": [1], "a": [2]}, key="id")
    client.publish_lookup("grown", {"id": [1], "a": [2], "b": [3]}, key="id")
    table.update({"id": [1], "b": [5], "a": [4]})
    with pytest.raises(hearth.InvalidInputError, match="is a dict, and must be a list"):
        table.update(pd.DataFrame({"id": [8, 9], "a": 0, "b": 0}).to_dict())
    assert table[1] == [{"id": "1", "a": "4", "b": "5"}]


def test_a_cell_is_stored_whole_or_refused(client):
    pd = peer("pandas")
    gaps = [None, np.nan, pd.NA, pd.NaT]
    table = client.publish_lookup("gaps", {"id": [1] * 4, "note": gaps}, key="id")
    assert table[1] == [{"id": "1", "note": ""}] * 4
    with pytest.raises(hearth.InvalidInputError, match="'note' has an array in a cell"):
        table.update(pd.DataFrame({"id": [2], "note": [np.arange(2000)]}))


def test_the_text_search_example(example):
    peer("tokenizers")
    assert example("text_search") == {
        "put a list in random order": "random.shuffle",
        "is it a leap year": "calendar.isleap",
        "how full is my disk": "shutil.disk_usage",
    }
