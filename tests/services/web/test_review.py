from contextlib import closing

from kafka import TopicPartition
from kafka.admin import NewTopic

from radsect.formats import fhir
from radsect.kafka import clients, corrections
from radsect.sandbox import broker
from tests.faults.gauges import metrics
from tests.services.web.serving import EMBOLIC, UNSURE, Server, address, addresses, publish, report
from tests.support import mishaps, running

LIVER = "The liver is fatty."
LUNGS = "Both lungs are clear."
EMBOLUS = "An embolus fills the left pulmonary artery."
PASSWORD = "long enough to pass"


def test_the_queue_follows_the_topic_with_emboli_first(engine, topics, start):
    urgent = report(engine, {LUNGS: EMBOLIC, EMBOLUS: UNSURE}, accession="A1")
    draft = report(engine, {LIVER: UNSURE}, accession="A2", status="P")
    publish(topics, urgent, draft)
    topics.send([b"not a report"], topic=topics.settings.reports_topic)
    server = Server(start, env=topics.env)
    page = server.queue_with(waiting=3)
    assert addresses(page) == [address(urgent, 0), address(urgent, 1), address(draft, 0)]
    assert "could not be read: 1" in page

    shown = server.get(address(draft, 0)).text
    final = report(engine, {LUNGS: UNSURE, LIVER: UNSURE}, accession="A2")
    publish(topics, final)
    assert addresses(server.queue_with(waiting=4))[2:] == [address(final, 0), address(final, 1)]
    # A sentence in the same place is now another, so the form that was open must not file it.
    version = shown.split('name="version" value="')[1].split('"')[0]
    late = server.post(address(draft, 0), data={"version": version, "sections": "pleura"})
    assert late.status_code == 409
    assert corrections.read_all(topics.settings) == []

    with closing(clients.admin(topics.settings)) as admin:
        everything = {TopicPartition(topics.settings.reports_topic, n): -1 for n in range(3)}
        admin.delete_records(everything)
    assert addresses(server.queue_with(reports=0)) == []
    assert server.get(address(urgent, 0)).status_code == 404


def test_decisions_are_recorded_by_name_and_leave_the_report_alone(engine, topics, start):
    result = report(engine, {LUNGS: (), LIVER: UNSURE, EMBOLUS: ()}, accession="ACC777")
    publish(topics, result)
    sent = topics.read(topics.settings.reports_topic)
    env = topics.env | {"RADSECT_USERS": f"first:{PASSWORD}\nengine:{PASSWORD}"}
    server = Server(start, "--api-users", "engine", env=env, auth=("first", PASSWORD))
    server.queue_with(waiting=1)

    found = server.post("/find", data={"name": " ACC777 "}, follow_redirects=True)
    assert f'href="{address(result, 0)}"' in found.text
    assert server.post("/find", data={"name": "ACC"}).status_code == 404
    assert server.decide(address(result, 1), []).status_code == 400
    assert server.decide(address(result, 1), ["gizzard"]).status_code == 400
    robot = {"auth": ("engine", PASSWORD)}
    assert server.decide(address(result, 1), ["pleura"], **robot).status_code == 403
    assert server.get("/queue", **robot).status_code == 403
    assert server.post("/convert", content=LUNGS, **robot).status_code == 200

    assert server.decide(address(result, 1), ["upper-abdomen"]).status_code == 303
    assert server.decide(address(result, 0), ["pleura", "lungs-airways"]).status_code == 303
    confirmed, unflagged = corrections.read_all(topics.settings)
    assert (confirmed.before, confirmed.text, confirmed.after) == (LUNGS, LIVER, EMBOLUS)
    assert confirmed.confirms
    assert (unflagged.reviewer, unflagged.sections) == ("first", ("lungs-airways", "pleura"))
    server.queue_with(waiting=0, reviewed=2)
    assert topics.read(topics.settings.reports_topic) == sent

    opened = server.events("report_opened")[0]
    assert (opened["user"], opened["report_id"]) == ("first", result.report.id)
    assert not any(word in server.service.log() for word in ("ACC777", "P100", "liver", PASSWORD))

    topics.send([None], confirmed.key.encode(), topics.settings.corrections_topic)
    assert addresses(server.queue_with(reviewed=1)) == [address(result, 1)]


def test_a_topic_that_would_forget_corrections_stops_start_up(kafka):
    topics = running.Topics(kafka.address, create=False)
    names = (topics.settings.reports_topic, topics.settings.corrections_topic)
    with closing(clients.admin(topics.settings)) as admin:
        admin.create_topics([NewTopic(name, 1, 1) for name in names], wait_for_metadata=True)
    done = running.run("serve", "--port", 0, env=topics.env)
    assert (done.returncode, b"cleanup.policy=compact" in done.stderr) == (2, True)


def test_without_kafka_nothing_passes_for_saved_and_converting_goes_on(engine, start):
    with broker.cluster() as (local,):
        topics = running.Topics(local.address)
        result = report(engine, {LIVER: UNSURE})
        publish(topics, result)
        server = Server(start, env=topics.env)
        server.queue_with(waiting=1)
        local.kill()
        assert server.post(address(result, 0), data={"sections": "pleura"}).status_code == 503
        running.eventually(lambda: "Not connected" in server.get("/queue").text)
        assert server.post("/convert", content=LUNGS).status_code == 200
        assert server.service.get("/readyz").status_code == 200

        local.start()
        server.queue_with(waiting=1)
        assert server.decide(address(result, 0), ["pleura"]).status_code == 303
        assert server.service.stop() == 0


def test_the_queue_passes_over_foreign_records_and_follows_a_remade_topic(engine, kafka, start):
    topics = running.Topics(kafka.address, partitions=1)
    topic = topics.settings.reports_topic
    old = report(engine, {LIVER: UNSURE}, accession="OLD")
    unknown = fhir.diagnostic_report(old).replace(b"upper-abdomen", b"spleen")
    mishaps.send_as_one_batch(topics, [unknown, b"{", bytes(50 << 20)], topic=topic)
    publish(topics, old)
    server = Server(start, env=topics.env)
    assert "could not be read: 3" in server.queue_with(waiting=1)
    assert metrics(server.service)[("radsect_foreign_records_total",)] == 3

    mishaps.remake(topics, topic)
    new = [report(engine, {LIVER: UNSURE}, accession=f"NEW{number}") for number in range(6)]
    publish(topics, *new)
    assert set(addresses(server.queue_with(waiting=6))) == {address(one, 0) for one in new}
    assert ("remade", topic, None) in mishaps.gaps(server.service)
