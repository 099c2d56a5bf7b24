import pytest
import safetensors.torch
import timm
import torch


@pytest.fixture(scope="session")
def frozen_trunk(tmp_path_factory):
    """A file of tiny weights. Random features are enough to see a cartoon's red cells."""
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("trunk") / "trunk.safetensors"
    safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), path)
    return path
