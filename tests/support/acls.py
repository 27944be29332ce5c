"""The rights that docs/deploying.md says each user needs, and a broker that enforces them."""

import re
from pathlib import Path

from kafka import admin

#: The test's own clients, which do not log in, may do anything.
ENFORCING = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}


def documented(users, rename=lambda name: name):
    page = (Path(__file__).parents[2] / "docs/deploying.md").read_text()
    rows = re.findall(rf"^\| ({'|'.join(users)}) \| ([a-z ]+) \| (.+) \| (.+) \|$", page, re.M)
    kinds = admin.ACLResourcePatternType
    for user, kind, names, operations in rows:
        for name in re.findall("`(.+?)`", names):
            resource = admin.ResourcePattern(
                admin.ResourceType[kind.upper().replace(" ", "_")],
                rename(name.removesuffix("*")),
                kinds.PREFIXED if name.endswith("*") else kinds.LITERAL,
            )
            for operation in operations.replace("Configs", "_Configs").upper().split(", "):
                allowed = admin.ACLOperation[operation], admin.ACLPermissionType.ALLOW
                yield admin.ACL(f"User:{user}", "*", *allowed, resource)
