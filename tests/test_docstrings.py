import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import indirect_rec
from indirect_rec import Recommender, demo, evaluate, load, wrap

ROOT_FOLDER = indirect_rec.__path__[0]


def examples():
    for found in pkgutil.walk_packages([ROOT_FOLDER], "indirect_rec."):
        source = found.module_finder.find_spec(found.name).loader.get_source(found.name)
        if ">>>" in source:  # Other modules may need a library that isn't installed.
            tests = doctest.DocTestFinder().find(importlib.import_module(found.name))
            yield from (test for test in tests if test.examples)


@pytest.fixture(scope="module")
def after_the_example_of_wrap():
    site = demo.news_site()
    ids = {"user_ids": site.user_ids, "item_ids": site.item_ids}
    rec = wrap(site.train_als(), site.articles, interactions=site.clicks, **ids)
    rec.add_items(site.new_articles)
    return {"site": site, "ids": ids, "rec": rec, "load": load, "wrap": wrap}


@pytest.mark.parametrize("test", list(examples()), ids=lambda test: test.name)
def test_each_example_prints_what_it_shows(test, after_the_example_of_wrap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = after_the_example_of_wrap
    test.globs = given | {"rec": given["rec"].copy()} | test.globs
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed


METHODS = [each for name, each in vars(Recommender).items() if name[0] != "_" and callable(each)]


@pytest.mark.parametrize("call", [wrap, load, evaluate, *METHODS], ids=lambda call: call.__name__)
def test_every_parameter_is_typed_and_described(call):
    text = inspect.getdoc(call)
    if "those of `recommend`" in text:
        text += inspect.getdoc(Recommender.recommend)
    for name, parameter in inspect.signature(call).parameters.items():
        if name != "self":
            assert re.search(rf"^    \**{name}: ", text, re.MULTILINE), name
            assert parameter.annotation != "Any" or parameter.kind == parameter.VAR_KEYWORD, name


def test_the_reference_lists_every_public_name():
    page = (Path(__file__).parent.parent / "docs/reference.md").read_text()
    listed = set(re.findall(r"^::: indirect_rec\.(\w+)$", page, re.MULTILINE))
    assert "errors" in listed
    assert listed | set(vars(indirect_rec.errors)) >= set(indirect_rec.__all__)
