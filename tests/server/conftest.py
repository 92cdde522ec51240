import shutil

import pytest
from planted import shop


@pytest.fixture(scope="session")
def saved_shop(tmp_path_factory):
    """Users 0 to 199, known items 0 to 149, and new items 150 to 174."""
    folder = tmp_path_factory.mktemp("saved") / "shop"
    shop().wrap().save(folder)
    return folder


@pytest.fixture
def folder(saved_shop, tmp_path):
    return shutil.copytree(saved_shop, tmp_path / "shop")
