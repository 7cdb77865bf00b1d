"""Docstring examples run as a user's would: with qr and np at hand, in a folder of their own."""

import gc

import numpy as np
import pytest
from matplotlib import pyplot

import qreverb as qr

gc.set_threshold(100_000)  # Compiling leaves millions of objects, which are slow to search.


@pytest.fixture(autouse=True)
def _doctest_setting(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(qr=qr, np=np)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    yield
    pyplot.close("all")
