import runpy
from pathlib import Path


def test_the_shelves_are_full_share_nothing_and_move_on_after_three_showings():
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples/front_page.py"))
    pages = [names["page"]]
    pages += [names["front_page"](names["rec"], "reader-007", "article-001") for _ in range(3)]
    for page in pages:
        assert len({item for shelf in page.values() for item in shelf}) == 6 + 4 * 4
    assert pages[0]["For you"] == pages[2]["For you"]
    assert set(pages[0]["For you"]).isdisjoint(pages[3]["For you"])
