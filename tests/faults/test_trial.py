from contextlib import closing

import pytest

from tests.faults.ledger import Balance
from tests.faults.site import HASTY_BROKERS, HASTY_WORKERS, site
from tests.faults.trial import FAULTS, Trial
from tests.support import acls


@pytest.mark.timeout(900)
def test_no_fault_loses_doubles_or_reorders_a_report(tmp_path):
    with (
        site(3, HASTY_BROKERS | acls.ENFORCING) as ours,
        closing(Trial(ours, tmp_path, seed=1, per_second=30, env=HASTY_WORKERS)) as trial,
    ):
        for fault in trial.chance.sample(FAULTS, len(FAULTS)):
            print(f"{fault.__name__}: the longest wait was {trial.suffer(fault):.1f} s")
        assert trial.finish() == Balance(trial.feed.records)
