import os

# Before NumPy loads: the tests run side by side, one core each.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import shutil

import pytest
from hypothesis import settings

from helpers import MINIATURE, Project

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def miniature(tmp_path_factory):
    """A whole study, run once through Snakemake, in a path with a space."""
    project = Project(tmp_path_factory.mktemp("miniature") / "my study")
    project.output = project.run(config=MINIATURE).stderr
    return project


@pytest.fixture
def finished(miniature, tmp_path):
    """A copy of it to spoil."""
    shutil.copytree(miniature.folder, tmp_path / "copy")
    return Project(tmp_path / "copy")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "work")
