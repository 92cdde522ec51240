"""The embedding model's libraries, as they are used here."""

import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import FILLER, shop

from indirect_rec import Embedding, IndirectRecError, load

pytestmark = pytest.mark.skipif(not find_spec("onnxruntime"), reason="needs the embeddings extra")

FORK = """
import os, signal, sys
from indirect_rec import Embedding

texts = [f"lions at risk {number}" for number in range(70)]
expected = Embedding().embed(texts)
if not (child := os.fork()):
    signal.alarm(60)
    sys.exit(int(abs(Embedding().embed(texts) - expected).max() > 1e-6))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), os.environ["ORT_DISABLE_TELEMETRY"])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_embeds_and_exits_with_telemetry_off():
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", FORK], env=env).split() == [b"0", b"1"]


def test_padding_changes_nothing_and_long_texts_are_cut():
    short, long, longer = "lions", "orbit " * 300, "orbit " * 300 + "soup " * 600
    together = Embedding().embed([short, long, longer])
    assert_allclose(together[0], Embedding().embed([short])[0], atol=1e-5)
    assert_allclose(together[1], together[2], atol=1e-5)


# No two titles share a word, so only their meaning tells a topic.
MEANINGS = [
    "lion tiger zebra otter falcon badger heron lynx bison wolf fox bear deer moose rabbit eagle "
    "whale shark monkey horse giraffe elephant leopard camel",
    "soup bread curry pasta salad pickle waffle stew pizza burger cheese cake cookie sausage rice "
    "noodles omelette pancake sandwich pie taco sushi lasagna pudding",
    "comet orbit rocket nebula crater quasar eclipse lander galaxy asteroid planet moon star mars "
    "jupiter saturn telescope astronaut meteor satellite cosmos supernova neptune venus",
    "violin chorus tempo guitar ballad opera drummer sonata piano flute trumpet cello jazz melody "
    "symphony orchestra harp banjo saxophone singer concerto clarinet rhythm choir",
    "tennis sprint hockey goalie relay slalom rugby javelin soccer golf boxing cricket baseball "
    "basketball volleyball marathon swimming cycling wrestling skiing archery rowing judo softball",
]
TITLES = [MEANINGS[number % 5].split()[number // 5] for number in range(120)]


def one_word_titles():
    site = shop(200, 100, 20)
    notes = np.random.default_rng(0).choice(FILLER, (120, 6))
    items = site.items[["item_id"]].assign(title=TITLES, note=list(map(" ".join, notes)))
    return replace(site, items=items)


@pytest.fixture
def embedded(monkeypatch):
    """The texts that have gone through the model."""
    texts, embed = [], Embedding.embed
    monkeypatch.setattr(
        Embedding, "embed", lambda self, given: texts.extend(given) or embed(self, given)
    )
    return texts


@pytest.mark.filterwarnings("ignore:The items' content")
def test_an_embedding_is_kept_only_where_it_helps(embedded):
    site = one_word_titles()
    plain = site.wrap()
    assert not embedded and "embeddings=True" in repr(plain.summary())
    rec = site.wrap(embeddings=True)
    assert rec.summary().columns == {"note": "text", "title": "embedding"}
    assert not rec.summary().advice
    assert site.hit_rate(rec) > 0.9 and site.hit_rate(plain) < 0.7


@pytest.mark.parametrize("keep_settings", [False, True])
def test_a_text_is_embedded_once_through_a_load_and_a_rewrap(embedded, keep_settings, tmp_path):
    site = one_word_titles()
    rec = site.wrap(embeddings=Embedding().model)
    rec.save(tmp_path)
    again = load(tmp_path).rewrap(site.als, interactions=site.matrix, keep_settings=keep_settings)
    assert sorted(text for text in embedded if text in TITLES) == sorted(TITLES)
    ids = site.new.item_id
    assert_allclose(again.score_matrix([0, 1], ids), rec.score_matrix([0, 1], ids), atol=0.02)
    assert_allclose(
        rec.score(0, site.new.iloc[0].drop("item_id").to_dict()), rec.score(0, 100), 1e-4
    )


def test_a_bad_choice_of_embeddings_is_refused(tmp_path):
    for choice, cause in ((3, "embeddings is 3"), (tmp_path, r"tokenizer\.json")):
        with pytest.raises(IndirectRecError, match=cause):
            shop().wrap(embeddings=choice)
