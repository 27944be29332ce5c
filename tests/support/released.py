"""Release 0.1.0, from the repository's history."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

COMMIT = "3adcb47"
_FOLDERS = ("engine", "onnx_models", "schemas")


class Release:
    def __init__(self, folder):
        root = Path(__file__).parents[2]
        archive = subprocess.check_output(["git", "archive", COMMIT, *_FOLDERS], cwd=root)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        self.model = folder / "onnx_models/radsect_models/shipped"
        self.example = folder / "engine/radsect/examples/pe_service.py"
        #: With these variables, Python imports the release in place of this checkout.
        self.env = {"PYTHONPATH": os.pathsep.join(str(folder / name) for name in _FOLDERS)}

    def python(self, *arguments):
        """What the release prints."""
        return subprocess.check_output([sys.executable, *arguments], env=os.environ | self.env)
