import pytest

from tests.formats.comparing import Paddle


@pytest.fixture(scope="module")
def paddle():
    running = Paddle()
    yield running
    running.close()
