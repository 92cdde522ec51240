import doctest
import importlib
import pkgutil

import pytest

import indirect_rec
from indirect_rec import demo, load, wrap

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
