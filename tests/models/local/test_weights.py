import sys
from types import SimpleNamespace

import pytest

from agentsmesh.core.errors import ModelUnavailable
from agentsmesh.models.local.weights import choose, find_weights

SIDE = ["config.json", "tokenizer.json", "tokenizer_config.json"]
PARTS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]


class Hub:
    """The part of huggingface_hub that we use, over a folder."""

    constants = SimpleNamespace(HF_HUB_CACHE="the cache")
    size = 1.5e9

    def __init__(self, folder, names):
        self.folder, self.names, self.events = folder, names, []

    def model_info(self, repo, files_metadata):
        self.events.append("asked")
        if repo != "owner/model":
            raise RuntimeError("404")
        return SimpleNamespace(siblings=[SimpleNamespace(rfilename=name, size=self.size) for name in self.names])

    def snapshot_download(self, repo, allow_patterns, local_files_only=False):
        if not local_files_only:
            self.events.append("downloaded")
            self.folder.mkdir(exist_ok=True)
            for name in set(allow_patterns) & set(self.names):
                (self.folder / name).touch()
        if not self.folder.exists():
            raise FileNotFoundError
        return str(self.folder)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    fake = Hub(tmp_path / "snapshot", [*SIDE, *PARTS, "pytorch_model.bin", "model.onnx", "m-Q8_0.gguf"])
    monkeypatch.setitem(sys.modules, "huggingface_hub", fake)
    return fake


@pytest.mark.parametrize(
    ("names", "wanted", "chosen"),
    [
        ([*SIDE, "model.safetensors", "consolidated.safetensors", "m.gguf"], "", ["model.safetensors"]),
        ([*SIDE, *PARTS], "", PARTS),
        ([*SIDE, PARTS[0]], "", []),
        (["m-F16.gguf", "m-Q4_K_M.gguf", "m-Q8_0.gguf", "mmproj-Q4_K_M.gguf"], "", ["m-Q4_K_M.gguf"]),
        (["m-Q4_K_M.gguf", "m-Q8_0.gguf"], "m-Q8_0.gguf", ["m-Q8_0.gguf"]),
        (["m-Q4_K_M.gguf"], "m-Q8_0.gguf", []),
    ],
)
def test_one_whole_set_of_weights_is_chosen(names, wanted, chosen):
    assert choose(names, wanted) == chosen


def test_a_download_is_announced_takes_only_what_is_needed_and_happens_once(hub):
    weights = find_weights("owner/model", hub.events.append)
    assert [file.name for file in weights] == PARTS
    assert sorted(file.name for file in hub.folder.iterdir()) == sorted([*SIDE, *PARTS])
    assert "3.0 GB" in hub.events[1] and "downloaded" not in hub.events[:2]
    hub.events.clear()
    assert find_weights("owner/model", hub.events.append) == weights
    assert hub.events == []


def test_no_size_is_announced_when_the_hub_lists_none(hub):
    hub.size = None
    find_weights("owner/model", hub.events.append)
    assert hub.events[1] == "Downloading owner/model from the Hugging Face hub, once, into the cache."


def test_a_download_that_was_cut_short_goes_on(hub):
    find_weights("owner/model", hub.events.append)[1].unlink()
    assert all(file.exists() for file in find_weights("owner/model", hub.events.append))


def test_one_gguf_file_can_be_named(hub):
    find_weights("owner/model/m-Q8_0.gguf", hub.events.append)
    assert [file.name for file in hub.folder.iterdir()] == ["m-Q8_0.gguf"]


def test_an_unknown_name_says_what_to_check(hub):
    with pytest.raises(ModelUnavailable, match=r"404.*Check the name"):
        find_weights("owner/misspelt", hub.events.append)
