"""A folder saved by an earlier release still opens, answers as it did, and takes changes."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from ranker import news
from storage.released import LIBRARIES, RECOMMENDERS, STREAMS, answers, opened, record

FORMAT_1 = Path(__file__).parent / "format_1"
PARTS_IN_FORMAT_1 = 60


@pytest.fixture
def folder(name, tmp_path):
    if name in LIBRARIES:
        pytest.importorskip(LIBRARIES[name])
    return shutil.copytree(FORMAT_1 / name, tmp_path / name)


def assert_answers_as_recorded(model, folder):
    found = answers(model, folder.name)
    for question, recorded in json.loads((folder / "answers.json").read_text()).items():
        if question in ("scores", "listed", "described"):
            np.testing.assert_allclose(found[question], recorded, rtol=1e-3, atol=1e-4)
        else:
            assert found[question] == recorded


@pytest.mark.parametrize("name", [*RECOMMENDERS, *STREAMS])
def test_each_folder_gives_its_recorded_answers_also_once_saved_anew(folder):
    assert_answers_as_recorded(opened(folder), folder)
    opened(folder).save(folder)
    assert_answers_as_recorded(opened(folder), folder)


@pytest.mark.parametrize("name", RECOMMENDERS)
def test_each_folder_can_be_changed_and_saved_again(folder):
    rec = opened(folder)
    rec.add_items({"later": record(1)})
    rec.save(folder)
    loaded = opened(folder)
    assert loaded.version == 2
    assert loaded.score(1, "later") == pytest.approx(loaded.score(1, ("shop", 1)), rel=1e-3)


@pytest.mark.filterwarnings("ignore:The items. content predicts")
@pytest.mark.parametrize("name", ["tuned"])
def test_lists_follow_the_score_until_a_rewrap_learns_a_ranker(folder):
    rec = opened(folder)
    assert rec.summary().ranking == "score" and "rewrap" in rec.summary().ranker["reason"]
    assert rec.recommend(0) == rec.recommend(0, ranking="score") == rec.recommend(0, ranking="auto")
    ids = [f"s{row}" for row in range(len(news.model().items))]
    rec.add_items({id_: record(row) for row, id_ in enumerate(ids)})
    past = news.SITE.between(news.START, news.NOW)
    events = past.assign(item_id=np.take(ids, past.item_id))
    assert rec.rewrap(news.model(), interactions=events, item_ids=ids).summary().ranking == "auto"


def test_the_folders_hold_every_part_of_the_format():
    saved = b"".join(file.read_bytes() for file in FORMAT_1.glob("*/*.data"))
    assert len(set(re.findall(rb'"type":"part","name":"(\w+)"', saved))) == PARTS_IN_FORMAT_1
