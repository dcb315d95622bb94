import pytest

from tests.unit.halrm.tools.rig import Rig


@pytest.fixture
async def rig(tmp_path):
    return await Rig(tmp_path).boot()
