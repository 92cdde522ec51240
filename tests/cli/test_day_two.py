"""`observe`, `remove`, `similar`, `info` and `retrain`."""

import io
import json
import shutil

import pandas as pd
import pytest
from planted import shop

from indirect_rec import load
from indirect_rec.cli import main
from indirect_rec.data.events import Events
from indirect_rec.demo import news_site

SITE = news_site()


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    SITE.clicks.to_csv(folder / "clicks.csv", index=False)
    pd.concat([SITE.articles, SITE.new_articles]).to_csv(folder / "articles.csv", index=False)
    (folder / "events.csv").write_text(
        "user,item,kind,timestamp\n"
        "reader-001,article-400,click,2026-03-01\n"
        "visitor,article-400,click,2026-03-02\n"
        "visitor,article-401,shown,2026-03-02\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["wrap", "articles.csv", "rec", "--interactions", "clicks.csv"]) == 0
    return folder


@pytest.fixture
def run(prepared, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "copy"))
    capsys.readouterr()

    def run(command, status=0):
        actual, printed = main(command.split()), capsys.readouterr()
        assert actual == status, printed.err
        return printed.err if status else printed.out

    return run


def test_observe_keeps_impressions_and_times(run):
    assert run("observe rec events.csv").startswith("Took 3 events.")
    events = Events.stack(load("rec").state.log.runs)
    assert events.shown.tolist() == [False, False, True]
    assert events.times[0] == pd.Timestamp("2026-03-01").timestamp()
    pd.DataFrame({"user_id": ["a"], "item_id": ["typo"]}).to_csv("typo.csv", index=False)
    assert "Unknown item 'typo'" in run("observe rec typo.csv", 1)
    assert "skipped 1" in run("observe rec typo.csv --on-unknown skip")
    SITE.clicks.head().assign(rating=1).to_csv("ratings.csv", index=False)
    assert "holds ratings" in run("observe rec ratings.csv", 1)


def test_similar_remove_and_info(run):
    expected = load("rec").similar_items("article-400", 3, user="reader-001").ids
    command = "similar rec article-400 -n 3 --user reader-001 --show title"
    assert pd.read_csv(io.StringIO(run(command)))["item_id"].tolist() == expected
    run(f"remove rec {expected[0]}")
    assert expected[0] not in run(command)
    assert run("info rec").startswith("version 2, wrapped 20")
    assert json.loads(run("info rec --json"))["users"] == 600


def test_retrain_learns_from_what_the_folder_holds(run):
    held = load("rec").get_interactions().merge(SITE.clicks, on=["user_id", "item_id"])
    assert len(held) == len(SITE.clicks)
    given = held["timestamp_y"].map(pd.Timestamp.timestamp)
    assert (held["timestamp_x"] - given).abs().quantile(0.999) < 1  # but for the last strays

    run("observe rec events.csv")
    run("remove rec article-007")
    run("forget rec reader-002")
    before = load("rec").summary()
    run("retrain rec")
    rec = load("rec")
    assert rec.explain("visitor", "article-400").source == "base"
    assert Events.stack(rec.state.log.runs).shown.tolist() == [True]
    assert not (rec.has_item("article-007") or rec.has_user("reader-002"))
    assert rec.summary().wrapped_at > before.wrapped_at
    assert rec.summary().ranker["tick_seconds"] == pytest.approx(before.ranker["tick_seconds"], 0.2)


def test_retrain_can_keep_to_the_latest_days(run):
    times = load("rec").get_interactions()["timestamp"]
    run("retrain rec --days 10 --keep-settings")
    n_recent = (times >= times.max() - 10 * 86_400).sum()
    assert len(load("rec").get_interactions()) == n_recent < len(times)


def test_retrain_takes_a_saved_model(run):
    (als := SITE.train_als()).save("als.npz")
    for role, ids in {"user_id": SITE.user_ids, "item_id": SITE.item_ids}.items():
        pd.DataFrame({role: ids}).to_csv(f"{role}s.csv", index=False)
    command = "retrain rec --model als.npz --user-ids user_ids.csv --item-ids item_ids.csv"
    assert "--interactions" in run(command, 1)
    run(f"{command} --interactions clicks.csv --trained-until 2026-02-28 --keep-settings")
    score = load("rec").score(SITE.user_ids[3], SITE.item_ids[5])
    assert score == pytest.approx(als.user_factors[3] @ als.item_factors[5], abs=1e-6)


def test_retrain_refuses_a_folder_with_nothing_to_train_on(run):
    shop().wrap(interactions=None, strategy="nearest").save("bare")
    assert "Pass --interactions" in run("retrain bare", 1)
