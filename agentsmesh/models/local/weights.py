"""Finding a model's files: on disk, in the hub's cache, or by a download of only what is needed."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from agentsmesh.core.errors import ModelUnavailable

Notify = Callable[[str], None]

TEXT_FILES = ("generation_config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_SIDE_FILES = ("config.json", "model.safetensors.index.json", *TEXT_FILES)
_GGUF_ORDER = ("q4_k_m", "q4_k", "q5_k", "q4_0", "q8_0", "")
_PART = re.compile(r"-\d{5}-of-(\d{5})(?=\.\w+$)")


def find_weights(name: str, notify: Notify) -> list[Path]:
    """Return the safetensors or GGUF files of a folder, a file, `OWNER/REPO` or `OWNER/REPO/FILE.gguf`."""
    path = Path(name).expanduser().absolute()
    if path.is_file():
        folder, wanted = path.parent, path.name
    elif path.is_dir():
        folder, wanted = path, ""
    else:
        *repo, wanted = [*name.split("/", 2), ""][:3]
        folder = _from_hub("/".join(repo).rstrip("/"), wanted, notify)
    if not (weights := _weights_in(folder, wanted)):
        raise ModelUnavailable(f"{folder} holds neither a GGUF file nor safetensors with config and tokenizer files.")
    return weights


def choose(names: Iterable[str], wanted: str = "") -> list[str]:
    """Pick one whole set of weights from a model's files: the wanted GGUF, else safetensors, else a 4-bit GGUF."""
    names = sorted(names)
    if not wanted and {"config.json", "tokenizer.json", "tokenizer_config.json"} <= set(names):
        wanted = "model.safetensors"
    if not (chosen := _parts(names, wanted)) and not wanted.endswith(".gguf"):
        ggufs = [name for name in names if name.endswith(".gguf") and "mmproj" not in name]
        chosen = _parts(names, next((name for kind in _GGUF_ORDER for name in ggufs if kind in name.lower()), ""))
    return chosen


def _parts(names: list[str], wanted: str) -> list[str]:
    """Return a file, or all the parts into which it is split. Nothing if a part is missing."""
    parts = [name for name in names if _PART.sub("", name) == _PART.sub("", wanted)]
    split = _PART.search(parts[0]) if parts else None
    return [] if split and len(parts) < int(split[1]) else parts


def _weights_in(folder: Path, wanted: str) -> list[Path]:
    names = (file.relative_to(folder).as_posix() for file in folder.glob("**/*" if "/" in wanted else "*"))
    return [folder / name for name in choose(names, wanted)]


def _from_hub(repo: str, wanted: str, notify: Notify) -> Path:
    try:
        import huggingface_hub as hub

        if (cached := _cached(repo)) and _weights_in(cached, wanted):
            return cached
        sizes = {file.rfilename: file.size or 0 for file in hub.model_info(repo, files_metadata=True).siblings or ()}
        if not (weights := choose(sizes, wanted)):
            raise ModelUnavailable(f"{repo} has no {wanted or 'safetensors or GGUF weights'}.")
        size_gb = sum(sizes[name] for name in weights) / 1e9
        needs = f" It is {size_gb:.1f} GB, and running it takes about {size_gb + 1:.0f} GB of memory."
        notify(
            f"Downloading {repo} from the Hugging Face hub, once, into {hub.constants.HF_HUB_CACHE}."
            f"{needs if size_gb else ''}"  # a mirror may list no sizes
        )
        if not weights[0].endswith(".gguf"):  # first, so that whole weights mean a whole download
            hub.snapshot_download(repo, allow_patterns=list(_SIDE_FILES))
        return Path(hub.snapshot_download(repo, allow_patterns=weights))
    except ModelUnavailable:
        raise
    except Exception as error:  # the hub's client raises those of whichever HTTP library its version uses
        raise ModelUnavailable(
            f"It is not a folder here, and the download failed: {' '.join(str(error).split())} "
            "Check the name and the network. A gated model needs HF_TOKEN."
        ) from error


def _cached(repo: str) -> Path | None:
    import huggingface_hub as hub

    try:
        return Path(hub.snapshot_download(repo, local_files_only=True, allow_patterns=[]))
    except OSError:
        return None
