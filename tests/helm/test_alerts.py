"""promtool runs the rendered rules over made-up series, with a sample each minute."""

import re
import subprocess

import pytest
import yaml

from tests.helm.chart import EVERYTHING, ROOT, changed, dashboard_queries, render, rules

OURS = {"namespace": "imaging", "job": "radsect-metrics"}
MESSAGES = 'radsect_outcomes_total{component="worker", outcome="skipped"}'
CHEST_CTS = 'radsect_outcomes_total{component="worker", outcome="sectioned"}'
REJECTED = 'radsect_outcomes_total{component="worker", outcome="rejected", reason="pdf-only"}'
FLAGGED = 'radsect_flagged_sentences_total{component="worker"}'
SENTENCES = 'radsect_sentences_total{component="worker"}'
WORKER, SINK = {"component": "worker"}, {"component": "sink"}
OTHERS_UP = {
    f'up{{component="{name}"}}': "1x60" for name in ("gateway", "sink", "forward", "serve")
}
DAY = 24 * 60


def by_serve(series):
    return series.replace("worker", "serve")


#: The alert, its series, the minutes at which it is quiet, the minute it fires, and its labels.
CASES = {
    "the last worker goes": (
        "RadsectDown",
        OTHERS_UP
        | {
            'up{component="worker", pod="a"}': "0x60",
            'up{component="worker", pod="b"}': "1x20 stale",
        },
        [20, 24],
        27,
        WORKER,
    ),
    "a pod restarts three times": (
        "RadsectRestarting",
        {'process_start_time_seconds{component="worker"}': "1x4 2x4 3x4 4x60"},
        [12, 60],
        16,
        WORKER,
    ),
    "one reconnect is followed by an outage": (
        "RadsectKafkaFailing",
        {'radsect_reconnects_total{component="sink"}': "0x4 1x24 1+4x30"},
        [8, 11, 33],
        38,
        SINK,
    ),
    "a burst is followed by a backlog": (
        "RadsectLag",
        {
            'radsect_lag_records{component="worker", partition="0"}': "5000x5 0x13 600x30",
            'radsect_lag_records{component="worker", partition="1"}': "600x60",
            'radsect_lag_records{component="serve", partition="0"}': "9000x60",
        },
        [5, 15, 29],
        31,
        WORKER,
    ),
    "retention deletes unread records": (
        "RadsectRecordsLost",
        {'radsect_lost_records_total{component="sink", cause="expired"}': "0x69 40x120"},
        [69, 135],
        80,
        SINK | {"cause": "expired"},
    ),
    "a topic is made again": (
        "RadsectTopicReplaced",
        {
            'radsect_topic_gaps_total{component="worker", cause="remade"}': "0x9 1x120",
            'radsect_topic_gaps_total{component="worker", cause="expired"}': "0+1x120",
        },
        [9, 75],
        10,
        WORKER | {"cause": "remade"},
    ),
    "the feed stops for a while": (
        "RadsectFeedSilent",
        {MESSAGES: "0+1x30 30x90 31+1x30", CHEST_CTS: "0x150", by_serve(MESSAGES): "0+1x150"},
        [30, 85, 125],
        100,
        {},
    ),
    "messages come but no chest CT": (
        "RadsectNoChestCt",
        {MESSAGES: f"0+1x{2 * DAY}", CHEST_CTS: f"0+1x60 60x{2 * DAY}"},
        [DAY],
        DAY + 90,
        {},
    ),
    "one message is rejected": (
        "RadsectDeadLetters",
        {REJECTED: "0x9 1x120", by_serve(REJECTED): "0+1x120"},
        [9, 75],
        10,
        {"reason": "pdf-only"},
    ),
    "a new pod rejects a message before its first scrape": (
        "RadsectDeadLetters",
        {REJECTED: "_x10 1x120"},
        [9, 75],
        10,
        {"reason": "pdf-only"},
    ),
    "the flagged share rises fourfold": (
        "RadsectModelDrift",
        {SENTENCES: f"0+20x{3 * DAY}", FLAGGED: f"0+1x{2 * DAY} {2 * DAY + 4}+4x{DAY}"},
        [2 * DAY],
        3 * DAY,
        {},
    ),
    "the share is high from the start, once there are enough sentences": (
        "RadsectModelDrift",
        {SENTENCES: "0+2x400", FLAGGED: "0+1x400"},
        [240],
        320,
        {},
    ),
    "a small facility drifts, and a large one does not": (
        "RadsectModelDrift",
        {
            SENTENCES.replace("}", ', facility="NORTH"}'): "0+2x400",
            FLAGGED.replace("}", ', facility="NORTH"}'): "0+1x400",
            SENTENCES.replace("}", ', facility="SOUTH"}'): "0+200x400",
            FLAGGED.replace("}", ', facility="SOUTH"}'): "0+2x400",
        },
        [240],
        320,
        {"facility": "NORTH"},
    ),
    "a short rebuild is followed by a partition that stays behind": (
        "RadsectMergeBehind",
        {'radsect_merge_behind{component="worker"}': "3x5 0x13 1x30"},
        [5, 29],
        31,
        {},
    ),
    "a rollout sticks": (
        "RadsectModelsDiffer",
        {
            'radsect_model_info{component="worker", sha256="a"}': "1x60",
            'radsect_model_info{component="worker", sha256="b"}': "_x10 1x50",
        },
        [35],
        41,
        {},
    ),
    "a frame is too large": (
        "RadsectFramesRefused",
        {'radsect_mllp_frames_total{result="too-large"}': "0x9 1x120"},
        [9, 75],
        10,
        {"result": "too-large"},
    ),
    "senders keep being asked to resend": (
        "RadsectGatewayNotStoring",
        {'radsect_mllp_frames_total{result="unavailable"}': "0x4 1x24 1+4x30"},
        [8, 11, 33],
        38,
        {"result": "unavailable"},
    ),
    "the FHIR server blinks and then stays away": (
        "RadsectSinkWaiting",
        {"radsect_sink_waiting{}": "1x5 0x13 1x30"},
        [5, 29],
        31,
        {},
    ),
    "the receiver blinks and then stays away": (
        "RadsectForwardWaiting",
        {"radsect_forward_waiting{}": "1x5 0x13 1x30"},
        [5, 29],
        31,
        {},
    ),
    "the receiver refuses a report": (
        "RadsectForwardRefused",
        {'radsect_forward_messages_total{outcome="dead-letter"}': "0x9 1x120"},
        [9, 75],
        10,
        {"outcome": "dead-letter"},
    ),
    "the FHIR server refuses a report": (
        "RadsectSinkSetAside",
        {'radsect_sink_set_aside_total{reason="refused"}': "0x9 1x120"},
        [9, 75],
        10,
        {"reason": "refused"},
    ),
}


@pytest.fixture(scope="module")
def objects():
    return render(EVERYTHING)


def promtool(folder, verb, rule_list, **unit_tests):
    """`verb` is "check" or "test", and names the file that it reads."""
    (folder / "check").write_text(yaml.safe_dump({"groups": [{"name": "a", "rules": rule_list}]}))
    (folder / "test").write_text(yaml.safe_dump({"rule_files": ["check"], **unit_tests}))
    line = ["promtool", verb, "rules", verb]
    done = subprocess.run(line, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.returncode, done.stdout.decode()


def scraped(series, job):
    return series.replace("{", f'{{namespace="imaging", job="{job}", ')


@pytest.mark.parametrize("case", CASES)
def test_alert_fires_when_it_should_and_only_then(case, objects, tmp_path):
    name, series, quiet, firing, labels = CASES[case]
    own = [rule for rule in rules(objects) if rule["alert"] == name]
    rule = next(
        rule
        for rule in own
        if "component" not in rule["labels"] or rule["labels"].items() >= labels.items()
    )
    # Only RadsectRecordsLost quotes its value.
    said = {key: re.sub("{{.*}}", "40", text) for key, text in rule["annotations"].items()}
    alert = {"exp_labels": rule["labels"] | OURS | labels, "exp_annotations": said}
    inputs = [{"series": scraped(s, OURS["job"]), "values": v} for s, v in series.items()]
    # Another release's series must neither raise an alert nor hide one.
    inputs += [{"series": scraped(s, "other"), "values": f"1+7x{firing}"} for s in series]
    checks = [
        {"alertname": name, "eval_time": f"{minute}m", "exp_alerts": [alert] * (minute == firing)}
        for minute in [*quiet, firing]
    ]
    test = {"interval": "1m", "input_series": inputs, "alert_rule_test": checks}
    every = f"{max(1, firing // 200)}m"
    status, output = promtool(tmp_path, "test", own, tests=[test], evaluation_interval=every)
    assert status == 0, output


def test_every_alert_has_a_case_and_a_runbook_entry(objects):
    names = {rule["alert"] for rule in rules(objects)}
    assert {case[0] for case in CASES.values()} == names
    assert (
        set(re.findall(r"^### (Radsect\w+)", (ROOT / "docs/runbook.md").read_text(), re.M)) == names
    )


def test_absent_components_raise_no_alerts():
    off = {"enabled": False}
    found = rules(render(changed(EVERYTHING, gateway=off, sink=off, forward=off, serve=off)))
    assert not re.search(
        r'_mllp_|_sink_|_forward_|component="(gateway|sink|forward|serve)"', str(found)
    )


def test_rules_and_dashboard_queries_are_valid_promql(objects, tmp_path):
    queries = [query.replace("$__rate_interval", "5m") for query in dashboard_queries(objects)]
    recorded = [{"record": f"panel:{n}", "expr": query} for n, query in enumerate(queries)]
    status, output = promtool(tmp_path, "check", [*rules(objects), *recorded])
    assert status == 0, output
