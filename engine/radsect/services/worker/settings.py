"""What `radsect run` can be told."""

import uuid
from pathlib import Path

from pydantic import Field

from radsect.kafka.settings import GroupSettings, OutboundSettings
from radsect.process.settings import ModelSettings, ServiceSettings, Validating


class WorkerSettings(Validating, ServiceSettings, GroupSettings, OutboundSettings, ModelSettings):
    instance: str = Field(
        default_factory=lambda: uuid.uuid4().hex,
        description="A name that no other running worker has. If it outlasts a restart, the "
        "transaction that a crash left open is aborted at once, not at its time-out.",
    )
    cache_dir: Path | None = Field(
        None,
        description="A folder, for this worker alone, that keeps its copy of the merge's state "
        "across restarts. It holds patient data, and can be deleted.",
    )
    batch_records: int = Field(500, ge=1, description="The most records in one transaction.")
    transaction_timeout_seconds: float = Field(
        20, gt=0, le=900, description="How long an open transaction may hold up its readers."
    )
