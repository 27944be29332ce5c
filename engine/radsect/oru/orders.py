"""Groups a message's segments by exam, and gives linked exams the text that they share."""

from dataclasses import dataclass, field
from itertools import chain

from radsect import hl7, limits
from radsect.errors import Reason, Rejection
from radsect.oru import obx
from radsect.text import headings


@dataclass(slots=True)
class Order:
    """An OBR, the segments that it inherits, and the OBX and NTE under it."""

    pid: hl7.Segment
    pv1: hl7.Segment
    orc: hl7.Segment
    obr: hl7.Segment
    lines: list[hl7.Segment] = field(default_factory=list)
    #: Its timing and its study: TQ1, ZDS and IPC.
    others: list[hl7.Segment] = field(default_factory=list)


def has_heading(content: obx.Content) -> bool:
    return bool(headings.main_parts(content.text))


def group(message: hl7.Message) -> tuple[list[Order], hl7.Segment]:
    """The message's orders, and its TXA if it has one."""
    orders: list[Order] = []
    pid: hl7.Segment = []
    pv1: hl7.Segment = []
    orc: hl7.Segment = []
    others: list[hl7.Segment] = []  # They stand between an ORC and its OBR.
    txa: hl7.Segment = []
    lines: list[hl7.Segment] = []
    unplaced = [lines]  # Lines that no OBR stands over.
    for segment in message.segments[1:]:
        name = segment[0]
        if name == "OBX" or name == "NTE":
            if orc and orders and lines is orders[-1].lines and not orders[-1].orc:
                orders[-1].orc, orc = orc, []  # Some senders put ORC after its OBR.
            lines.append(segment)
        elif name == "OBR":
            orders.append(Order(pid, pv1, orc, segment, others=others))
            lines, orc, others = orders[-1].lines, [], []
        elif name == "ORC" or name == "PID":
            if name == "PID" or (orders and lines):
                unplaced.append(lines := [])
            if name == "PID":
                pid, pv1 = segment, []
            else:
                orc = segment
        elif name == "PV1":
            pv1 = segment
        elif name in ("TQ1", "ZDS", "IPC"):
            is_under_obr = orders and lines is orders[-1].lines
            (orders[-1].others if is_under_obr else others).append(segment)
        elif name == "TXA":
            txa = segment
        elif name == "DSC" and any(segment[1:2]):
            raise Rejection(Reason.INCOMPLETE, "the message ends in DSC: its rest is missing")
        elif name == "MSH":
            raise Rejection(Reason.BAD_HEADER, "a second MSH stands inside the message")
    if len(orders) > limits.EXAMS:
        raise limits.too_large("OBR segments in a message", limits.EXAMS)
    if message.syntax.first(message.segments[0], 14) and not _starts_at_its_beginning(orders):
        raise Rejection(Reason.INCOMPLETE, "MSH-14 marks a fragment whose start is missing")
    if not orders and txa:
        orders = [Order(pid, pv1, orc, _order_of_document(txa, orc), unplaced.pop(), others)]
    if not orders:
        raise Rejection(Reason.NO_ORDER, "the message has no OBR segment")
    is_bare = not any(order.lines for order in orders)
    for line in chain.from_iterable(unplaced):
        if line[0] == "OBX" and (_may_be_report(line) or (is_bare and hl7.field(line, 2) == "ED")):
            raise Rejection(Reason.NO_ORDER, "an OBX with text or a document has no OBR above it")
    return orders, txa


def placed(message: hl7.Message) -> list[Order]:
    """The orders of an order message, in which an ORC needs no OBR."""
    orders: list[Order] = []
    pid: hl7.Segment = []
    for segment in message.segments:
        if segment[0] == "PID":
            pid = segment
        elif segment[0] == "ORC":
            orders.append(Order(pid, [], segment, ["OBR"]))
        elif segment[0] == "OBR" and orders:
            orders[-1].obr = segment
    if len(orders) > limits.EXAMS:
        raise limits.too_large("ORC segments in a message", limits.EXAMS)
    return orders


def _starts_at_its_beginning(orders: list[Order]) -> bool:
    first = next((line for order in orders for line in order.lines if line[0] == "OBX"), [])
    return bool(orders) and hl7.field(first, 1) in ("", "0", "1")


def _may_be_report(line: hl7.Segment) -> bool:
    """Unlike a patient's weight or pregnancy status, which may stand before the orders."""
    value_type, value = hl7.field(line, 2).upper(), hl7.field(line, 5)
    if value_type in ("TX", "FT"):
        return bool(value)
    return value_type in ("ST", "") and value.count(" ") > 2


def _order_of_document(txa: hl7.Segment, orc: hl7.Segment) -> hl7.Segment:
    """An MDM needs no OBR. Its TXA has the same facts in other places."""
    obr = ["OBR"] + [""] * 25
    obr[2] = hl7.field(txa, 14)
    obr[3] = hl7.field(txa, 15) or hl7.field(orc, 3) or hl7.field(txa, 12)
    obr[4] = hl7.field(txa, 25) or hl7.field(txa, 2)
    obr[7] = hl7.field(txa, 4)
    obr[22] = hl7.field(txa, 8)
    return obr


def share_text(orders: list[Order], contents: list[obx.Content], linkable: list[int]) -> None:
    """Linked exams are read together, and one OBR carries the text for all of them.

    `linkable` lists the orders that are radiology exams and have been carried out.
    """
    carriers = [index for index in linkable if _carries_report(contents[index])]
    carriers = carriers or [index for index in linkable if contents[index].text]
    size = sum(len(content.text) for content in contents)
    for index in linkable:
        order = orders[index]
        others = [other for other in carriers if orders[other].pid[2:4] == order.pid[2:4]]
        following = [other for other in others if other > index]
        if index not in carriers and (following or len(others) == 1):
            carrier = (following or others)[0]
            size += len(contents[carrier].text)
            contents[index] = obx.joined(contents[index], contents[carrier])
        if size > limits.TEXT_CHARACTERS:
            raise limits.too_large("characters of text", limits.TEXT_CHARACTERS)


def _carries_report(content: obx.Content) -> bool:
    """Unlike an exam with only a technologist's note or a dose."""
    return bool(
        content.has_prose or content.attachment or content.rejection or has_heading(content)
    )
