"""What each column of the networks' outputs stands for."""

from radsect.sections import FINE, Region
from radsect.sentence import Assertion, Role

ROLES = tuple(Role)
ASSERTIONS = tuple(Assertion)

# Of a piece.
ROLE = slice(0, len(ROLES))  # Its role, as a softmax.
FIRST = slice(ROLE.stop, ROLE.stop + len(FINE))  # Which section comes first, as a softmax.
MEMBER = slice(FIRST.stop, FIRST.stop + len(FINE))  # Whether it is in each section.
EMBOLISM = MEMBER.stop  # Whether it may state, deny or doubt an embolus.
UNFAMILIAR = EMBOLISM + 1  # Whether it is nonsense, or not English.
PIECE_COLUMNS = UNFAMILIAR + 1

# Of a report.
KINDS = ("ct", "chest-radiograph", "other-imaging", "not-imaging")
REGIONS = (Region.CHEST, Region.ABDOMEN, Region.HEAD)
KIND = slice(0, len(KINDS))  # What it is, as a softmax.
COVERS = slice(KIND.stop, KIND.stop + len(REGIONS))  # Whether its exam covers each region.
REPORT_COLUMNS = COVERS.stop
