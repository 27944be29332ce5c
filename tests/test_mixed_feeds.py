"""One report, sent in every combination of the ways that feeds differ."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.oru.test_documents import A_PDF, HEAD, PDF, TEXT, cut, encoded
from tests.support.messages import escape, lines, message, msh, obr, obx, pid
from tests.support.reading import read

REPORT = (
    "FINDINGS:\nThe heart & aorta are normal.\nIVC\nA nodule of ~5 mm lies at 75°, image 3|4.\n\n"
    "IMPRESSION:\nLöfgren syndrome, 65 mm^3 in C:\\T\\2."
)
ESCAPED = escape(REPORT)
RTF = HEAD + REPORT.replace("\\", "\\\\").replace("\n", "\\par ") + "}"


def carriers(charset):
    breaks = ["~", "\\.br\\", "\\X0D0A\\", "\\X0A\\", "\\.sp\\", "\n"]
    return [
        *([obx(ESCAPED.replace("\n", mark), kind)] for mark in breaks for kind in ("FT", "")),
        lines(REPORT),
        lines(REPORT, kind="ST", code="71275&GDT"),
        [f"NTE|1||{line}" for line in ESCAPED.split("\n")],
        ["NTE|1|L|" + ESCAPED],
        [obx(escape(RTF), "FT")],
        [obx(piece) for piece in cut(escape(RTF), 80)],
        [obx(TEXT + encoded(REPORT, charset), "ED")],
        [obx(TEXT + piece, "ED") for piece in cut(encoded(RTF, charset), 76)],
    ]


BESIDE = [obx(PDF + A_PDF, "ED", "PDF"), obx("412", "NM", "DLP"), "ZDS|1.2.3", "DG1|1||I26"]


@settings(max_examples=600)
@given(st.data())
def test_report_is_read_whole_however_the_kinds_mix(data):
    def one_of(*choices):
        return data.draw(st.sampled_from(choices))

    declared, charset = one_of(("", "utf-8"), ("8859/1", "latin-1"), ("UNICODE UTF-8", "utf-8"))
    before, after = (data.draw(st.lists(st.sampled_from(BESIDE), max_size=2)) for _ in "ab")
    linked = one_of([], [obr(f3="A2")])
    body = []
    for segment in one_of(*carriers(charset)):
        width = one_of(10_000, 30, 47)
        body.append("\rADD|".join(cut(segment, width)))
    header = msh(f18=declared, f2=one_of("^~\\&", "^~\\&#"), f9=one_of("ORU^R01", "MDM^T02"))
    sent = message(header, pid(), *linked, obr(), *before, *body, *after, charset=charset)
    # Escaped RTF needs the escape character to be its backslash.
    delimiters = one_of("|^~\\&", "!@$\\%" if b"{" in sent else "!@*$%")
    sent = sent.translate(bytes.maketrans(b"|^~\\&", delimiters.encode()))
    end = one_of(b"\r", b"\n", b"\r\n")
    opening, closing = one_of(
        (b"", b""),
        (b"\xef\xbb\xbf\x0b", b"\r\x1c\r\x00"),
        (b"FHS|^~\\&\rBHS|^~\\&\r", b"\rBTS|1\rFTS|1\r"),
    )
    found = read(((opening + sent + closing) * 2).replace(b"\r", end))

    # Escapes stand for whichever delimiters the message declares. Base64 holds none.
    meant = REPORT.translate(str.maketrans("|^~\\&", delimiters))
    assert len(found) == 2 * (1 + len(linked))
    assert {getattr(one, "text", one) for one in found} <= {REPORT, meant}
