import pytest

import qreverb as qr


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def resume(tmp_path):
    def sweep(case, grid, **options):
        settings = {"realizations": 3, "seed": 0, "workers": 1, "checkpoint": tmp_path / "kept"}
        return qr.sweep(case, grid, **settings | options)

    return sweep
