"""Names that the examples in docstrings use without importing them."""

import pytest
import torch


@pytest.fixture(autouse=True)
def _docstring_names(doctest_namespace):
    doctest_namespace["torch"] = torch
