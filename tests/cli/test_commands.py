import io
import json
import shutil
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

import indirect_rec
from indirect_rec.cli import main, serving, writing
from indirect_rec.demo import news_site

SITE = news_site()


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    for name in ("clicks", "articles", "new_articles"):
        getattr(SITE, name).to_csv(folder / f"{name}.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["wrap", "articles.csv", "rec", "--interactions", "clicks.csv"]) == 0
    return folder


@pytest.fixture
def run(prepared, tmp_path, monkeypatch, capsys):
    """Run a command in a fresh copy of the files and the saved folder; return what it printed."""
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "copy"))
    capsys.readouterr()

    def run(command, status=0):
        actual, printed = main(command.split()), capsys.readouterr()
        assert actual == status, printed.err
        return printed

    return run


def table(printed):
    return pd.read_csv(io.StringIO(printed.out))


def test_the_demo_sends_new_articles_to_readers_of_their_subject(run):
    printed = run("demo --files site").out
    assert "generated" in printed
    on_topic = [int(line.split()[3]) for line in printed.splitlines() if " clicks on " in line]
    assert len(on_topic) == 9
    assert min(on_topic) >= 8
    assert pd.read_csv("site/new_articles.csv").equals(pd.read_csv("new_articles.csv"))
    assert "exists already" in run("demo --files site", 1).err


def test_the_demos_story_rises_with_its_clicks_and_then_fades(run):
    lines = run("demo").out.partition("BREAKING")[2].splitlines()
    assert "popularity" in lines[3].split()
    rows = np.array([line.replace("%", "").split() for line in lines[4:13]], float)
    (_, clicks, reach, places, scores), parts = rows.T[:5], rows[:, 5:]
    assert clicks[0] == 0 < clicks[1] < clicks[-1]
    assert reach.max() > 1.5 * max(reach[0], reach[-1])
    assert 2 * places.min() < min(places[0], places[-1])
    assert parts.sum(axis=1) == pytest.approx(scores, abs=0.03)


def test_ranking_chooses_the_order_of_lists_when_wrapping_and_when_recommending(run):
    rec = indirect_rec.load("rec")
    ranked, scored = (rec.recommend("reader-001", ranking=r).ids for r in ("auto", "score"))
    assert ranked != scored
    run("wrap articles.csv plain --interactions clicks.csv --ranking score")
    for arguments, expected in {
        "rec": ranked,
        "rec --ranking score": scored,
        "plain": scored,
        "plain --ranking auto": ranked,
    }.items():
        assert table(run(f"recommend {arguments} reader-001"))["item_id"].tolist() == expected


def test_the_gate_fails_lists_that_lose_to_trending(run):
    printed = run("evaluate clicks.csv articles.csv --strategy nearest --ranking score --gate", 3)
    assert "lose to trending" in printed.out.splitlines()[0]


def test_evaluate_prints_the_same_for_the_same_data_and_times_it_elsewhere(run):
    first = run(
        "evaluate clicks.csv articles.csv --strategy weighted_average --gate --report r.html"
    )
    assert first.out.startswith("PASS")
    assert " s  training" in first.err
    with open("r.html", encoding="utf-8") as page:
        assert first.out.splitlines()[0] in page.read()
    untidy = SITE.clicks[::-1].rename(columns={"user_id": "userId", "timestamp": "Date"})
    untidy.to_csv("untidy.csv", sep=";", date_format="%d.%m.%Y %H:%M:%S", encoding="utf-8-sig")
    assert run("evaluate untidy.csv articles.csv --strategy weighted_average").out == first.out


def test_the_gate_fails_on_shuffled_content(run):
    ids = np.random.default_rng(0).permutation(SITE.item_ids)
    SITE.articles.assign(item_id=ids).to_csv("shuffled.csv", index=False)
    printed = run("evaluate clicks.csv shuffled.csv --strategy nearest --split random --gate", 3)
    assert printed.out.startswith("FAIL")


def test_records_score_the_same_before_and_after_add_and_as_in_the_library(run):
    before = table(run("score rec reader-001 --records new_articles.csv"))
    assert "Added or replaced 40 items" in run("add rec new_articles.csv").out
    after = table(run("score rec reader-001 " + " ".join(before["item_id"])))
    expected = indirect_rec.load("rec").score_matrix(["reader-001"], SITE.new_articles)[0]
    assert before["score"].tolist() == pytest.approx(expected, abs=1e-5)
    assert after["score"].tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_recommend_streams_the_library_s_lists(run, monkeypatch, suffix):
    monkeypatch.setattr(serving, "ROWS_AT_ONCE", 700)
    run("add rec new_articles.csv")
    run(f"recommend rec -n 4 --new-share 0.5 --show title -o lists.{suffix}")
    written = duckdb.sql(f"from 'lists.{suffix}'").df()
    expected = indirect_rec.load("rec").recommend_many(SITE.user_ids, 4, new_share=0.5).to_frame()
    for name in ("user_id", "rank", "item_id", "source", "reason"):
        assert written[name].tolist() == expected[name].tolist()
    titles = pd.concat([SITE.articles, SITE.new_articles]).set_index("item_id")["title"]
    assert written["title"].tolist() == titles[written["item_id"]].tolist()


def test_recommend_applies_its_filters_and_keeps_item_text_from_running(run):
    new = SITE.new_articles[:2].assign(title="=HYPERLINK(1) Lions")
    new.to_csv("two.csv", index=False)
    new[["item_id"]][:1].to_csv("one.csv", index=False)
    run("add rec two.csv")
    filters = "--candidates two.csv --exclude one.csv --show title --on-unknown"
    rows = table(run(f"recommend rec nobody reader-002 {filters} skip"))
    expected = [["reader-002", "article-401", "'=HYPERLINK(1) Lions"]]
    assert rows[["user_id", "item_id", "title"]].to_numpy().tolist() == expected
    assert table(run(f"recommend rec nobody {filters} fallback"))["source"][0] == "fallback"


def test_explain_names_donors_and_its_parts_add_up(run):
    run("add rec new_articles.csv")
    explanation = json.loads(run("explain rec reader-188 article-400 --json").out)
    assert sum(explanation["parts"].values()) == pytest.approx(explanation["score"])
    title = SITE.articles.set_index("item_id").loc[explanation["donors"][0]["id"], "title"]
    assert title in run("explain rec reader-188 article-400").out


def test_a_saved_implicit_model_keeps_its_scores_with_id_lists_or_row_numbers(run):
    als = SITE.train_als()
    als.save("als.npz")
    expected = pytest.approx(als.user_factors[7] @ als.item_factors[9], abs=1e-6)
    pd.DataFrame({"id": SITE.user_ids}).to_csv("users.csv", index=False)
    run("wrap articles.csv named --model als.npz --user-ids users.csv --item-ids articles.csv")
    assert table(run("score named reader-007 article-009"))["score"][0] == expected
    assert "--include-seen" in run("recommend named reader-007", 1).err
    assert "--item-ids" in run("wrap articles.csv lost --model als.npz", 1).err

    SITE.articles.assign(item_id=range(400)).to_csv("rows.csv", index=False)
    run("wrap rows.csv rows --model als.npz --strategy nearest")
    assert table(run("score rows 7 9"))["score"][0] == expected
    SITE.new_articles[:2].assign(item_id=["0999", "NA"]).to_csv("odd.csv", index=False)
    run("add rows odd.csv")
    run("recommend rows 7 --include-seen -n 500 -o all.parquet")
    assert {"9", "0999", "NA"} <= set(duckdb.sql("from 'all.parquet'").df()["item_id"])


def test_a_saved_spark_model_is_joined_by_its_own_ids(run, tmp_path):
    pytest.importorskip("pyarrow")
    als = SITE.train_als()
    for side, vectors in {"userFactors": als.user_factors, "itemFactors": als.item_factors}.items():
        (tmp_path / "copy/spark" / side).mkdir(parents=True)
        factors = pd.DataFrame({"id": np.arange(len(vectors)) * 10 + 5, "features": list(vectors)})
        factors.to_parquet(f"spark/{side}/part-0.parquet")
    SITE.articles.assign(item_id=np.arange(400) * 10 + 5).to_parquet("items.parquet")
    run("wrap items.parquet from-spark --model spark --strategy nearest")
    expected = als.user_factors[7] @ als.item_factors[9]
    assert table(run("score from-spark 75 95"))["score"][0] == pytest.approx(expected, abs=1e-6)


def test_a_second_writer_is_refused_while_the_first_is_between_load_and_save(run, monkeypatch):
    read_item_file, second = writing.read_item_file, []

    def interrupted(*arguments):
        command = [sys.executable, "-m", "indirect_rec.cli", "add", "rec", "articles.csv"]
        second.append(subprocess.run(command, capture_output=True, text=True))
        return read_item_file(*arguments)

    monkeypatch.setattr(writing, "read_item_file", interrupted)
    run("add rec new_articles.csv")
    assert second[0].returncode == 1
    assert second[0].stderr.startswith("error: Another command is changing rec.")
    assert indirect_rec.load("rec").has_item("article-400")


def test_wrap_replaces_a_saved_folder_only_when_told_and_when_it_is_free(run):
    run("add rec new_articles.csv")
    command = "wrap articles.csv rec --interactions clicks.csv --strategy nearest"
    assert "--replace" in run(command, 1).err
    with FileLock(f"rec/{writing.LOCK}"):
        assert "Another command" in run(f"{command} --replace", 1).err
    assert indirect_rec.load("rec").has_item("article-400")
    run(f"{command} --replace")
    assert not indirect_rec.load("rec").has_item("article-400")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("evaluate clicks.csv nowhere.csv", 2, "'nowhere.csv' does not exist"),
        ("evaluate articles.csv clicks.csv", 1, "--user-column"),
        ("evaluate clicks.csv new_articles.csv", 1, "same ids"),
        ("evaluate clicks.csv articles.csv --column title=poem", 2, "NAME=KIND"),
        ("evaluate clicks.csv articles.csv --column titel=ignore", 1, "no column 'titel'"),
        ("evaluate clicks.csv articles.csv --date-format %Q", 2, "bad directive"),
        ("evaluate clicks.csv articles.csv --encoding rot13", 2, "no text encoding"),
        ("evaluate clicks.csv articles.csv --report nowhere/r.html", 1, "folder that exists"),
        ("evaluate clicks.csv articles.csv --cutoff soon", 1, "'soon'"),
        ("wrap articles.csv other", 2, "--model"),
        ("wrap articles.csv other --model clicks.csv", 1, "no saved model"),
        ("add nowhere articles.csv", 1, "not a saved recommender"),
        ("score rec reader-001", 2, "--records"),
        ("score rec reader-001 nothing", 1, "Unknown item 'nothing'. Check the id."),
        ("recommend rec reader-001 nobody", 1, "Unknown user 'nobody'"),
        ("recommend rec --show price", 1, "'title'"),
        ("recommend rec -o lists.xlsx", 1, "--format"),
        ("recommend rec --format parquet", 1, "--output"),
    ],
)
def test_an_error_is_one_line_that_names_the_cause(run, command, status, message):
    printed = run(command, status)
    (line,) = [line for line in printed.err.splitlines() if " rows; " not in line]
    assert line.startswith("error: ")
    assert message in line
    assert not printed.out


def test_even_a_fault_of_ours_is_one_line(run, monkeypatch):
    monkeypatch.setattr(serving, "load", lambda folder: 1 / 0)
    assert run("explain rec a b", 1).err.startswith("error: Unexpected ZeroDivisionError")


def test_recommend_takes_the_rules_that_python_does(run):
    where, boost = {"category": {"not": "sport"}}, {"category": "nature"}
    given = [json.dumps(each, separators=(",", ":")) for each in (where, boost)]
    rules = "--where {} --boost {} -2 --max-per category=2 --diversity 0.3 --max-showings 1"
    listed = table(run(f"recommend rec reader-001 {rules.format(*given)}"))
    options = {"max_per": {"category": 2}, "diversity": 0.3, "boost": [(boost, -2)]}
    expected = indirect_rec.load("rec").recommend("reader-001", where=where, **options)
    assert listed.item_id.tolist() == expected.ids
    assert "not JSON" in run("recommend rec --where price<3", 2).err
    assert "COLUMN=N" in run("recommend rec --max-per category", 2).err
    refused = run('recommend rec --where {"categry":"sport"}', 1)
    assert "Did you mean 'category'" in refused.err and not refused.out


def test_update_and_forget_change_the_folder(run):
    pd.DataFrame({"item_id": ["article-001", "typo"], "Stock": [3, 1]}).to_csv("s.csv", index=False)
    assert "Unknown item 'typo'" in run("update rec s.csv", 1).err
    assert "Updated 1 items" in run("update rec s.csv --on-unknown skip").out
    run("forget rec reader-001")
    listed = table(run('recommend rec --include-seen --where {"stock":{"gt":0}} --show stock'))
    assert set(listed.user_id) == set(SITE.user_ids) - {"reader-001"}
    assert set(listed.item_id) == {"article-001"} and set(listed.stock) == {3}
