"""The review pages over HTTP, against a real broker."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from kafka.admin import ConfigResource, ConfigResourceType

from radsect.formats import fhir
from radsect.kafka import clients, corrections
from radsect.report import Review
from tests.faults.gauges import metrics
from tests.services.web.serving import (
    EMBOLUS,
    HEART,
    LIVER,
    LUNGS,
    PASSWORD,
    UNSURE,
    Server,
    address,
    addresses,
    publish,
    report,
)
from tests.support import mishaps, running
from tests.support.histories import CLOT, NEGATIVE, NO_CLOT, sent, whole


def live(site, result):
    found = corrections.read_all(site.topics.settings)
    return [(one.text, one.sections) for one in found if one.report_id == result.report.id]


def test_decisions_are_recorded_by_name_and_leave_the_report_alone(site, engine, facility):
    result = report(engine, {LUNGS: (), LIVER: UNSURE, EMBOLUS: ()}, facility, f3="ACC777")
    publish(site.topics, result)
    site.queue_with(facility, waiting=1)
    published = sorted(site.topics.read(site.topics.settings.current_topic), key=str)

    assert site.post("/find", data={"name": " ACC777 "}).headers["location"] == address(result)
    for sections in ([], ["gizzard"], ["brain"]):
        assert site.decide(address(result, 1), sections).status_code == 400
    for fields in ({"embolism": "likely"}, {"embolism": "absent", "evidence": "9-99999"}):
        assert (
            site.post(address(result), data=site.form(address(result)) | fields).status_code == 400
        )
    robot = {"auth": ("engine", PASSWORD)}
    assert site.decide(address(result, 1), ["pleura"], **robot).status_code == 403
    for path in ("/queue", "/queue/next", "/found", "/overview", address(result)):
        assert site.get(path, **robot).status_code == 403
    assert site.post("/convert", content=LUNGS, **robot).status_code == 200

    assert site.decide(address(result, 1), ["upper-abdomen"]).status_code == 303
    assert site.decide(address(result, 0), ["pleura", "lungs-airways"]).status_code == 303
    *_, confirmed, unflagged = corrections.read_all(site.topics.settings)
    assert (confirmed.before, confirmed.text, confirmed.after) == (LUNGS, LIVER, EMBOLUS)
    assert confirmed.confirms
    assert (unflagged.reviewer, unflagged.sections) == ("first", ("lungs-airways", "pleura"))
    site.queue_with(facility, waiting=0)
    assert sorted(site.topics.read(site.topics.settings.current_topic), key=str) == published
    assert "50.0% of 2" in site.get("/overview", params={"facility": facility}).text

    opened = site.events("report_opened")[-1]
    assert (opened["user"], opened["report_id"]) == ("first", result.report.id)
    assert not any(word in site.service.log() for word in ("ACC777", "P100", "liver", PASSWORD))
    assert site.events("passwords_not_hashed")

    site.topics.send([None], confirmed.key.encode(), site.topics.settings.corrections_topic)
    assert addresses(site.queue_with(facility, waiting=1)) == [address(result, 1)]


def test_of_saves_at_one_moment_one_stands_and_may_be_sent_again(site, engine, facility):
    result = report(engine, [LIVER], facility)
    publish(site.topics, result)
    site.queue_with(facility, waiting=1)
    form, slugs = site.form(address(result, 0)), ["pleura", "other", "lines-tubes"]

    def save(slug):
        return site.post(address(result, 0), data=form | {"sections": slug}).status_code

    with ThreadPoolExecutor(3) as pool:
        statuses = list(pool.map(save, slugs))
    assert sorted(statuses) == [303, 409, 409]
    assert save(slugs[statuses.index(303)]) == 303
    assert live(site, result) == [(LIVER, (slugs[statuses.index(303)],))]


def test_a_form_files_nothing_that_its_reviewer_has_not_read(site, engine, facility):
    first, second = "The left rib is broken.", "The last rib is broken."
    before = report(engine, [first], facility, review=(Review.CUT_OFF,))
    publish(site.topics, before)
    site.queue_with(facility, waiting=2)
    assert site.decide(address(before, 0), ["pleura"]).status_code == 303
    sentence_form, status_form = site.form(address(before, 0)), site.form(address(before))

    publish(site.topics, report(engine, [second], facility))
    site.page_with(address(before), second)
    assert (
        site.post(address(before, 0), data=sentence_form | {"sections": "other"}).status_code == 409
    )
    refused = site.post(address(before), data=status_form | {"embolism": "chronic"})
    assert refused.status_code == 409
    assert re.search(r'value="chronic"[^>]* checked', refused.text)

    # The other sentence stands in the same place, and must not take the first one's record.
    assert site.decide(address(before, 0), ["other"]).status_code == 303
    assert live(site, before) == [(first, ("pleura",)), (second, ("other",))]


def test_a_save_finds_the_right_one_of_two_like_sentences_that_have_moved(site, engine, facility):
    sentences = [HEART, "It is unchanged.", LIVER, "It is unchanged.", LUNGS]
    before = report(engine, sentences, facility)
    publish(site.topics, before)
    site.queue_with(facility, waiting=5)
    form = site.form(address(before, 3))
    publish(site.topics, report(engine, [EMBOLUS, *sentences], facility))
    site.queue_with(facility, waiting=6)
    assert site.post(address(before, 3), data=form | {"sections": "other"}).status_code == 303
    assert corrections.read_all(site.topics.settings)[-1].before == LIVER


def test_released_records_show_and_a_save_leaves_none_that_disagree(
    site, engine, released, facility
):
    text = f"FINDINGS:\n{LUNGS}\nNo evidence of:\n- Pleural effusion.\n- Pneumothorax."
    program = (
        "import sys, radsect; from radsect.edges import corrections\n"
        "for message, slug in zip(sys.argv[1:], ['other', 'lines-tubes']):\n"
        "    (result,) = radsect.convert(message)\n"
        "    one = corrections.of(result, len(result.sentences) - 1, (slug,), 'former')\n"
        "    print(one.key, one.model_dump_json())"
    )
    messages = [sent(1, "F", x, facility=facility) for x in (text, text.replace("Both", "The"))]
    for line in released.python("-c", program, *messages).splitlines():
        key, value = line.split(b" ", 1)
        site.topics.send([value], key, site.topics.settings.corrections_topic)
    (result,) = engine.convert(messages[1])
    publish(site.topics, result)
    assert len(live(site, result)) == 2
    site.page_with(address(result), "Corrected to Lines/tubes by former")

    assert site.decide(address(result, -1), ["pleura"]).status_code == 303
    assert live(site, result) == [(result.sentences[-1].text, ("pleura",))]


def test_history_and_erasure_outlast_restarts(engine, topics, start, tmp_path):
    kafka, folder = topics.settings, tmp_path / "cache"
    draft = whole(NO_CLOT, HEART)
    history = [sent(1, "P", draft), sent(2, "F", NEGATIVE), sent(3, "A", f"ADDENDUM: {CLOT}")]
    topics.send([*history, sent(1, "F", NEGATIVE, "GONE77^^^GENERAL^MR", f3="A2")], b"k")
    start("run", env=topics.env)
    server = Server(start, "--cache-dir", folder, env=topics.env)
    topics.wait_for(kafka.current_topic, 4)
    server.queue_with(reports=2)
    kept, gone = (
        server.post("/find", data={"name": name}).headers["location"] for name in ("A100", "A2")
    )
    now, past = server.page_with(kept, "3. Added an addendum").split('id="history"')
    assert ("The lungs are clear." in now, CLOT in now) == (True, True)
    assert re.findall(r'class="embolism (\w+)|<(?:del|ins)>(.*?)<', past) == [
        ("present", ""),
        ("", CLOT),
        ("absent", ""),
        ("", HEART),
        ("absent", ""),
    ]
    assert server.service.stop() == 0

    topics.send([None], gone.rpartition("/")[2].encode(), kafka.current_topic)
    assert b"GONE77" in (folder / "review.sqlite").read_bytes()
    server = Server(start, "--cache-dir", folder, env=topics.env)
    server.queue_with(reports=1)
    assert not server.events("review_cache_started")
    assert (server.get(gone).status_code, "3. Added" in server.get(kept).text) == (404, True)
    running.eventually(
        lambda: all(b"gone77" not in x.read_bytes().lower() for x in folder.iterdir())
    )
    assert server.service.stop() == 0

    # By now Kafka could have forgotten a deletion that the cache has never seen.
    with closing(clients.admin(kafka)) as admin:
        brief = {"delete.retention.ms": "1"}
        admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, kafka.current_topic, brief)])
    server = Server(start, "--cache-dir", folder, env=topics.env)
    server.queue_with(reports=1)
    assert [event["cause"] for event in server.events("review_cache_started")] == ["too-old"]


def test_a_topic_that_would_forget_corrections_stops_start_up(topics):
    mishaps.remake(topics, topics.settings.corrections_topic)
    done = running.run("serve", "--port", 0, env=topics.env)
    assert (done.returncode, b"cleanup.policy=compact" in done.stderr) == (2, True)


def test_the_queue_passes_over_foreign_records(site, engine, facility):
    topic, result = site.topics.settings.current_topic, report(engine, [LIVER], facility)
    unknown = fhir.diagnostic_report(result).replace(b"upper-abdomen", b"gizzard")
    mishaps.send_as_one_batch(site.topics, [unknown, b"{", bytes(50 << 20)], topic=topic)
    publish(site.topics, result)
    site.queue_with(facility, waiting=1)
    site.page_with("/queue", "could not be read: 3")
    assert metrics(site.service)[("radsect_foreign_records_total",)] == 3
