"""One service with two workers, as its clients see it."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from server.running import Service, event, eventually, holds_text, observed

from indirect_rec import Thompson, load
from indirect_rec.limits import MAX_BATCH, MAX_BODY_BYTES

LION = {"title": "lion zebra otter", "tags": "animals|guide", "price": 4.0}


@pytest.fixture(scope="module")
def service(saved_shop, tmp_path_factory):
    folder = shutil.copytree(saved_shop, tmp_path_factory.mktemp("routes") / "shop")
    with Service(folder, "--workers", 2, "--checkpoint-seconds", 3600) as service:
        yield service


def on_all_workers(condition):
    """Connections that come together are spread over the workers."""
    with ThreadPoolExecutor(8) as pool:
        eventually(lambda: all(pool.map(lambda _: condition(), range(24))))


@pytest.mark.parametrize(
    ("body", "differences"),
    [
        ({}, {}),
        ({"n": 150, "ranking": "score", "exclude_seen": False}, {}),
        ({"where": {"price": {"lt": 9}}, "max_per": {"tags": 3}, "diversity": 0.4}, {}),
        ({"candidates": [1, 2, 3, 160, 9999], "exclude": [2], "on_unknown": "skip"}, {}),
        ({"boost": [[{"tags": "space"}, 2]], "new_share": 0.3, "max_showings": 2}, {}),
        ({"explore": {"policy": "thompson", "slots": 2}}, {"explore": Thompson(slots=2)}),
        ({"explore": "ucb1"}, {}),
    ],
)
def test_lists_are_those_of_python(service, body, differences):
    rec, options = load(service.folder), body | differences
    assert service("/recommend", body | {"user_id": 3}) == rec.recommend(3, **options).to_dict()
    similar = rec.similar_items(7, user=3, **options).to_dict()
    assert service("/similar", body | {"item_id": 7, "user_id": 3}) == similar
    many = zip([0, 4], rec.recommend_many([0, 4], **options), strict=True)
    expected = [{"user_id": user, **listed.to_dict()} for user, listed in many]
    assert service("/recommend-many", body | {"user_ids": [0, 4]}) == expected


def test_the_other_reads_are_those_of_python(service):
    rec, weighted = load(service.folder), [{"item_id": 5, "weight": 3}]
    assert service("/recommend", {"history": [5]}) == rec.recommend(None, history=[5]).to_dict()
    scores = rec.score_matrix([1], [2, LION], history={5: 3})[0].tolist()
    body = {"user_id": 1, "items": [2, LION], "history": weighted}
    assert service("/score", body) == {"scores": scores}
    assert service("/explain", {"user_id": 1, "item": LION}) == rec.explain(1, LION).to_dict()
    assert service("/recommend-users", {"item_id": 160}) == rec.recommend_users(160).to_dict()
    assert service("/items/get", [2]) == [{"item_id": 2, **rec.get_items([2])[2]}]
    assert service("/info")["known_items"] == rec.summary().known_items
    assert service("/health") == {"status": "ok", "version": rec.version}


def test_an_items_life_shows_on_every_worker_and_in_the_folder(service):
    def listed():
        return service("/recommend", {"user_id": 0, "where": {"price": 4.5}})["ids"]

    assert service("/items", [{"item_id": "lion", **LION}]) == {"warnings": []}
    (warning,) = service("/items/update", [{"item_id": "lion", "price": 4.5, "titel": "x"}])[
        "warnings"
    ]
    assert "'title'" in warning
    on_all_workers(lambda: listed() == ["lion"])
    assert load(service.folder).get_items(["lion"])["lion"]["price"] == 4.5
    service("/items/remove", ["lion"])
    on_all_workers(lambda: listed() == [])
    assert not load(service.folder).has_item("lion")


def test_a_retry_changes_nothing(service):
    batch, key = [event("retrying"), event("retrying", 2)], {"Idempotency-Key": "batch-1"}
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: service.ask("/events", batch, key), range(6)))
    assert all(answer[:2] == (200, {"taken": 2, "skipped": 0}) for answer in answers)
    assert sum("Idempotent-Replayed" in answer.headers for answer in answers) == 5
    assert service.ask("/events", batch[:1], key).status == 409
    assert observed(load(service.folder))["retrying"] == 2


def test_times_may_be_numbers_or_text(service):
    times = [1_700_000_000, 1_700_000_000_000, "2023-11-14T22:13:20", "2023-11-14T23:13:20+01:00"]
    service("/events", [event("dated", timestamp=time, rating=2) for time in times])
    run = load(service.folder).state.log.runs[-1]
    assert run.times[-4:].tolist() == [1.7e9] * 4 and run.weights[-4:].tolist() == [2] * 4


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/recommend", {"user_id": "nobody"}, 404, "Unknown user 'nobody'"),
        ("/recommend", {"user_id": "3"}, 404, "ids keep their type"),
        ("/recommend", {"user_id": True}, 422, "user_id is True"),
        ("/recommend", {"user": 3}, 422, "user is not a field"),
        ("/recommend", {"n": 1001}, 422, "1000"),
        ("/recommend", {"where": {"colour": "red"}}, 422, "colour"),
        ("/recommend", {"explore": {"policy": "thompson", "alpha": 1}}, 422, "no alpha"),
        ("/recommend-many", {"user_ids": [1] * 101, "n": 1000}, 422, "100,000"),
        ("/similar", {}, 422, "item_id"),
        ("/events", [event("refused"), event("refused", 9999)], 404, "Unknown item 9999"),
        ("/events", [event("refused"), {"user_id": 1}], 422, "[1].item_id is missing"),
        ("/events", [event("refused", timestamp="noon")], 422, "ISO 8601"),
        ("/events", [event("refused", weight=1e300)], 422, "weight"),
        ("/events", [event("refused")] * (MAX_BATCH + 1), 422, "10000"),
        ("/events", event("refused"), 422, "list"),
        ("/events", b'[{"user_id": "refused", "item_id": 1, "weight": NaN}]', 400, "not JSON"),
        ("/events", b'[{"user_id": "\\ud800", "item_id": 1}]', 400, "not JSON"),
        ("/events", b"[" * 100_000, 400, "not JSON"),
        ("/items", [{"item_id": "refused", **LION}, LION], 422, "[1] has no item_id"),
        ("/items/remove", [1, 9999], 404, "9999"),
        ("/users/forget", [1, "nobody"], 404, "nobody"),
        ("/nowhere", {}, 404, "Not Found"),
    ],
    ids=lambda value: f"{value!s:.20}",
)
def test_bad_input_is_named_and_changes_nothing(service, path, body, status, cause):
    answer = service.ask(path, raw=body) if isinstance(body, bytes) else service.ask(path, body)
    assert answer.status == status and cause in answer.body["error"], answer.body
    rec = load(service.folder)
    assert not (rec.has_user("refused") or rec.has_item("refused"))
    assert rec.has_item(1) and rec.has_user(1)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_over_the_limit_is_refused(service, is_chunked):
    body = b" " * MAX_BODY_BYTES + b"[]"
    answer = service.ask("/events", raw=iter([body]) if is_chunked else body)
    assert (answer.status, answer.body["code"]) == (413, "too_large")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://site.example"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "site.example", "Origin": "http://site.example"}, 403),
        ({"Host": "127.0.0.1.site.example"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Content-Type": None}, 415),
    ],
)
def test_what_a_web_page_could_send_is_refused(service, headers, status):
    assert service.ask("/events", [event("page")], headers).status == status
    assert not load(service.folder).has_user("page")


def test_the_openapi_page_describes_every_route_and_may_call_them(service):
    counted = {name.split('"')[1] for name in service.metrics() if name.startswith("requests")}
    assert set(service("/openapi.json")["paths"]) == counted - {"other"}
    assert "/openapi.json" in service("/docs")
    service("/events", [], {"Origin": f"http://127.0.0.1:{service.port}"})


def test_metrics_add_up_over_workers_and_follow_a_list_to_its_click(service):
    before = service.metrics()
    with ThreadPoolExecutor(4) as pool:
        body = {"user_id": 77, "n": 4, "new_share": 0.5, "ranking": "score"}
        listed, *_ = pool.map(lambda _: service("/recommend", body), range(8))
    known = listed["ids"][listed["sources"].index("base")]
    service("/recommend", {"n": 3})
    service("/events", [event(77, known, kind="shown"), event(78, known)])
    service("/events", [event(77, known), event(77, known)])
    expected = {
        'requests_total{route="/recommend",status="2xx"}': 9,
        'request_seconds_count{route="/events"}': 2,
        'events_total{outcome="taken"}': 4,
        'listed_items_total{source="base"}': 8 * listed["sources"].count("base"),
        'listed_items_total{source="content"}': 8 * listed["sources"].count("content"),
        'listed_items_total{source="fallback"}': 3,
        'chosen_items_total{source="base"}': 1,
    }
    eventually(lambda: all(service.metrics()[k] - before[k] == v for k, v in expected.items()))
    assert before['catalogue_items{kind="known"}'] == 150
    assert 0 < before["model_age_seconds"] < 86_400


def test_a_forgotten_user_is_in_no_file_log_or_metric(service):
    service("/events", [event("private-person")], {"Idempotency-Key": "private-person-1"})
    service.ask("/private-person")
    service.ask("/events", [event("private-person", "absent")])
    service("/users/forget", ["private-person"])
    on_all_workers(lambda: service.ask("/recommend", {"user_id": "private-person"}).status == 404)
    eventually(lambda: not holds_text(service.folder, "private-person"))
    assert "private-person" not in service("/metrics") + service.log


def test_requests_generated_from_the_schema_cause_no_server_error(service, tmp_path):
    pytest.importorskip("schemathesis")
    url = f"http://127.0.0.1:{service.port}/openapi.json"
    options = "--checks not_a_server_error --phases fuzzing --max-examples 10 --seed 1"
    command = [sys.executable, "-m", "schemathesis.cli", "run", url, *options.split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + service.log
    assert not any(count for name, count in service.metrics().items() if "5xx" in name)
