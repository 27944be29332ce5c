"""Times one converter from HL7 bytes to FHIR bytes, in a process of its own.

Run as: python contender.py NAME WARM_UP_FILE TIMED_FILE. The peers' environment has no radsect.
"""

import json
import sys
import time
from pathlib import Path

SECONDS = 5
BATCH = 128


def report_text(message):
    """For peers that take text. They are not charged for reading HL7 properly."""
    segments = message.decode().split("\r")
    return "\n".join(line.split("|")[5] for line in segments if line.startswith("OBX"))


def each(convert):
    return lambda batch: [convert(message) for message in batch]


def radsect_batched():
    import radsect

    engine = radsect.Engine(timezone="UTC")
    return lambda batch: [engine.render(result) for result in engine.convert_many(batch)]


def radsect_singly():
    import radsect

    engine = radsect.Engine(timezone="UTC")
    return each(lambda message: engine.render(engine.convert(message)[0]))


def plain_stack():
    import spacy
    from fhir.resources.R4B.diagnosticreport import DiagnosticReport
    from hl7apy.parser import parse_message

    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")

    def convert(message):
        order = parse_message(message.decode()).oru_r01_patient_result.oru_r01_order_observation
        text = "\n".join(group.obx.obx_5.to_er7() for group in order.oru_r01_observation)
        fixed = {"status": "final", "code": {"text": "CT"}}
        parts = [{"code": {"text": "s"}, "valueString": s.text} for s in nlp(text).sents]
        observation = {"resourceType": "Observation", "component": parts, **fixed}
        report = DiagnosticReport.model_validate({"contained": [observation], **fixed})
        return report.model_dump_json().encode()

    return each(convert)


def bridge():
    from v2fhir.config import default_config_path, load_config
    from v2fhir.convert import convert
    from v2fhir.hl7.parser import parse_bytes

    config = load_config(default_config_path(), {})
    return each(lambda message: json.dumps(convert(parse_bytes(message), config).bundle).encode())


def radreport():
    from radreport import FHIRExporter, ReportParser

    parser, exporter = ReportParser(), FHIRExporter()

    def convert(message):
        report = parser.parse(report_text(message), modality="CT")
        return json.dumps(exporter.export(report, patient_id="p")).encode()

    return each(convert)


def medspacy():
    import medspacy
    from loguru import logger

    logger.remove()  # Its sentence splitter logs every token.
    nlp = medspacy.load(medspacy_enable=["medspacy_pyrush", "medspacy_sectionizer"])
    return lambda batch: [doc._.sections for doc in nlp.pipe(map(report_text, batch))]


def brightohir():
    from brightohir import v2_to_r5

    return each(lambda message: json.dumps(v2_to_r5(message.decode()), default=str).encode())


def batches(path, size):
    with Path(path).open("rb") as file:
        batch = []
        for line in file:
            batch.append(line.rstrip(b"\n"))
            if len(batch) == size:
                yield batch
                batch = []
        if batch:
            yield batch


def rate(convert, path, size, seconds):
    """Reports a second of CPU, over the whole file or as much of it as fits the time."""
    count, spent = 0, 0.0
    for batch in batches(path, size):
        started = time.process_time()
        converted = convert(batch)
        spent += time.process_time() - started
        assert len(converted) == len(batch) and all(converted)
        count += len(batch)
        if spent > seconds:
            break
    return count / spent


if __name__ == "__main__":
    name, warm_up, timed = sys.argv[1:]
    converter = globals()[name]()
    ours = name == "radsect_batched"
    rate(converter, warm_up, 10, 1)
    print(rate(converter, timed, BATCH if ours else 10, float("inf") if ours else SECONDS))
