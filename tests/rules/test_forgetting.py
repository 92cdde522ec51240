import gc
from types import FunctionType, ModuleType

import numpy as np
import pytest
from live import world
from live.world import ITEMS, START, USERS, clicks, record
from ranker import news

from indirect_rec import IndirectRecError, wrap

TRAINED, VISITOR, SHOWN, PROFILED = GONE = [f"gone-{name}" for name in "abcd"]
IDS = {"user_ids": [TRAINED, *USERS[1:]], "item_ids": ITEMS}
SECRET = "gone-secret"


def wrapped(kind="factors", **options):
    if kind == "factors":
        towns = {user: {"town": f"town {n % 6}"} for n, user in enumerate(IDS["user_ids"])}
        options["users"] = towns | {user: {"town": SECRET} for user in (TRAINED, PROFILED)}
        options["users"]["profile only"] = {"town": "town 2"}
    options |= {"interactions": clicks(), "clock": world.Clock(), **IDS}
    rec = wrap(world.train(kind, clicks()), world.records(), **options)
    rec.add_items({"new": record(1)})
    return rec


def visit(rec):
    rec.observe([(TRAINED, "new"), (VISITOR, "i2"), (VISITOR, "new"), ("stays", "i3")])
    rec.observe([{"user_id": SHOWN, "item_id": "new", "kind": "shown"}])


def forget(rec):
    rec.forget_users(GONE, on_unknown="skip")


def again(rec, kind="factors", **options):
    options = {"interactions": clicks(), "keep_settings": True, **IDS} | options
    return rec.rewrap(world.train(kind, clicks()), **options)


def traces_in_memory(rec):
    """The forgotten texts, and the trained user's vector, among all that the object refers to."""
    vector = world.factorise(clicks()).users[0].tobytes()
    found, met, waiting = set(), {}, [rec]
    while waiting:
        if id(each := waiting.pop()) in met or isinstance(each, type | ModuleType | FunctionType):
            continue
        met[id(each)] = each
        if isinstance(each, str):
            found |= {each} & {*GONE, SECRET}
        elif isinstance(each, np.ndarray):
            if each.dtype == object:
                waiting += each.ravel().tolist()
            elif vector in each.tobytes():
                found.add("vector")
        elif isinstance(each, dict):
            waiting += [*each, *each.values()]
        else:
            waiting += gc.get_referents(each)
    return found


def traces_in(folder):
    content = b"".join(file.read_bytes() for file in folder.iterdir())
    return b"gone-" in content or world.factorise(clicks()).users[0].tobytes() in content


@pytest.mark.parametrize("kind", world.KINDS)
def test_they_leave_memory_at_once_and_the_folder_at_the_next_save(kind, tmp_path):
    rec = wrapped(kind, warm_tail=12)
    for _ in range(2):
        visit(rec)
        rec.save(tmp_path)
    visit(rec)
    assert {TRAINED, VISITOR, SHOWN} <= traces_in_memory(rec) and traces_in(tmp_path)
    forget(rec)
    # A predict function keeps its own data.
    assert traces_in_memory(rec) <= ({"vector"} if kind == "predictor" else set())
    rec.save(tmp_path)
    assert not traces_in(tmp_path)
    for each in rec, world.opened(tmp_path, kind), again(rec, kind), again(again(rec, kind), kind):
        assert not any(map(each.has_user, GONE)) and each.has_user("stays")
        assert each.summary().users == len(USERS) - 1
        assert each.explain("u1", "new").source == "content"
        audience = each.recommend_users("new", 999, exclude_seen=False).ids
        assert set(audience) - {"profile only"} == {*USERS[1:], "stays"}
        assert len(each.recommend("u1", explore="linucb")) == 10
        with pytest.raises(IndirectRecError, match="Unknown user"):
            each.recommend(TRAINED)


@pytest.mark.parametrize("kind", world.KINDS)
def test_other_users_keep_their_scores_and_lists(kind):
    rec = wrapped(kind)
    scores, lists = rec.score_matrix(USERS[1:], [*ITEMS, "new"]), rec.recommend_many(USERS[1:])
    forget(rec)
    assert np.array_equal(rec.score_matrix(USERS[1:], [*ITEMS, "new"]), scores)
    assert list(rec.recommend_many(USERS[1:])) == list(lists)


def test_the_ranker_drops_their_histories_and_gives_them_to_no_one_else(tmp_path):
    rec = news.fresh()
    rec.observe([(VISITOR, 400), (VISITOR, 401), ("stays", 402), (7, 403)])
    rec.save(tmp_path)
    others = [0, 14, "stays"]
    before = news.lists(rec, others)
    rec.forget_users([VISITOR, 7])
    rec.save(tmp_path)
    assert news.lists(rec, others) == before and not (traces_in_memory(rec) or traces_in(tmp_path))
    retrained = rec.rewrap(news.model(), interactions=news.SITE.between(news.START, news.NOW))
    for each in rec, retrained:
        assert not each.has_user(7) and each.summary().ranking == "auto"
        each.observe([("newcomer", 404), (7, 404)])
        likes = each.state.ranker.latest_likes()
        assert [likes.items[likes.users == user].tolist() for user in ("newcomer", 7)] == [
            [404]
        ] * 2
        assert len(likes) < len(news.fresh().state.ranker.latest_likes())


def test_exports_and_profiles_leave_them_out():
    rec = wrapped()
    assert {PROFILED, "profile only"} <= set(rec.recommend_users(record(2), 999))
    forget(rec)
    assert rec.user_vectors().ids == USERS[1:]
    assert set(rec.representative_users(500)) == set(USERS[1:])
    assert set(map(world.topic_of, rec.recommend("profile only", 3, ranking="score"))) == {2}
    others = rec.with_users([TRAINED, "u1"], world.factorise(clicks()).users[:2])
    assert others.user_vectors().ids == ["u1"] and not traces_in_memory(others)
    towns = {user: {"town": f"town {n % 6}"} for n, user in enumerate([*IDS["user_ids"], PROFILED])}
    assert not traces_in_memory(again(rec, users=towns))


def test_another_writer_with_their_events_and_a_retrain_unsaved_drops_them(tmp_path):
    (rec := wrapped()).save(tmp_path)
    other = world.opened(tmp_path)
    visit(other)
    other = again(other)
    forget(rec)
    rec.save(tmp_path)
    assert other.refresh() and other.has_user("stays") and not traces_in_memory(other)
    other.save(tmp_path)
    assert not traces_in(tmp_path)


def test_forgetting_during_a_retrain_reaches_the_new_recommender(tmp_path):
    visit(rec := wrapped())
    rec.save(tmp_path)

    def user_ids():
        forget(rec)
        yield from IDS["user_ids"]

    new = again(rec, user_ids=user_ids())
    assert not traces_in_memory(new)
    new.save(tmp_path)
    assert not traces_in(tmp_path)


def test_events_that_the_old_recommender_passes_on_do_not_bring_them_back():
    new = again(old := wrapped())
    visit(old)
    forget(new)
    assert new.refresh() and new.has_user("stays") and not any(map(new.has_user, GONE))


def test_one_who_comes_back_is_new_until_a_model_learns_only_what_came_after():
    forget(rec := wrapped())
    rec.observe([(TRAINED, "i1")])
    assert set(rec.recommend(TRAINED, 999).ids) == {*ITEMS, "new"} - {"i1"}
    events = world.table_of(clicks(), IDS["user_ids"])
    assert (
        TRAINED not in again(rec, interactions=events.assign(timestamp=START - 9)).schema.user_ids
    )
    assert TRAINED in again(rec, interactions=events.assign(timestamp=START + 9)).schema.user_ids


def test_interactions_may_still_name_one_who_has_no_row():
    forget(rec := wrapped())
    events = world.table_of(clicks(), IDS["user_ids"])
    new = again(rec, interactions=events, user_ids=rec.schema.user_ids)
    assert new.user_vectors().ids == USERS[1:] and not traces_in_memory(new)


def test_an_integer_id_leaves_the_folder_too(tmp_path):
    ids = 987_654_321_000 + np.arange(len(USERS))
    options = {"interactions": clicks(), "user_ids": ids, "item_ids": ITEMS}
    rec = wrap(world.factorise(clicks()), world.records(), **options)
    rec.observe([(ids[0], "i1")])
    rec.save(tmp_path)
    rec.forget_users(ids[:1])
    rec.save(tmp_path)
    content = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert ids[1].tobytes() in content and ids[0].tobytes() not in content


def test_an_unknown_id_is_refused_unless_skipped_and_a_repeat_is_not():
    visit(rec := wrapped())
    with pytest.raises(IndirectRecError, match="Unknown user 'typo'"):
        rec.forget_users([TRAINED, "typo"])
    assert rec.has_user(TRAINED)
    for _ in range(2):
        rec.forget_users(GONE)


@pytest.mark.parametrize("kind", world.KINDS)
def test_everyone_can_be_forgotten(kind, tmp_path):
    (rec := wrapped(kind)).forget_users(IDS["user_ids"])
    rec = world.reloaded(rec, tmp_path, kind)
    assert len(rec.recommend(None, history=["i0"])) == 10 and not rec.recommend_users("i0").ids
